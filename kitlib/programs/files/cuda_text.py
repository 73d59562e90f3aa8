"""Rewrite a program for CUDA so that it runs on the CPU.

Patching torch instead would change what Dynamo traces, and so the program that is checked.
"""

import ast
import re
from collections.abc import Iterator

import torch

_DEVICE = re.compile(r"cuda(:\d*)?")
_NEEDS_A_GPU = re.compile(r"get_device_\w+|\w*memory\w*|is_bf16_supported")


def for_this_machine(text: str) -> str:
    return on_cpu(text) if "cuda" in text and not torch.cuda.is_available() else text


def on_cpu(text: str) -> str:
    """Each line stays where it is, and nothing else in it changes."""
    lines = text.encode().split(b"\n")  # the columns of a node count bytes
    changes = sorted(_changes(ast.parse(text)), key=lambda x: (x[0].lineno, x[0].col_offset))
    for node, old, new in reversed(changes):
        row = node.end_lineno or node.lineno
        line, end = lines[row - 1], node.end_col_offset
        before, found, after = line[:end].rpartition(old.encode())
        if found:
            lines[row - 1] = before + new.encode() + after + line[end:]
    return b"\n".join(lines).decode()


def _changes(tree: ast.AST) -> Iterator[tuple[ast.expr, str, str]]:
    """A node, the last piece of its text that is to change, and what that becomes."""
    # A program that asks which device it has should hear the truth.
    compared = {
        x for node in ast.walk(tree) if isinstance(node, ast.Compare) for x in ast.walk(node)
    }
    demands = {x for test in _demands(tree) for x in ast.walk(test)}
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(value)) if _DEVICE.fullmatch(value) and node not in compared:
                yield node, value, "cpu:" if value.endswith(":") else "cpu"
            case ast.Call(ast.Attribute(_, "cuda") as method, args, keywords):
                if args or keywords:  # such as non_blocking=True
                    yield method, "cuda", "to"
                    yield from ((x, ast.unparse(x), '"cpu"') for x in args[:1])
                else:
                    yield method, "cuda", "cpu"
            case ast.Attribute(ast.Attribute(ast.Name("torch"), "cuda") as module, name):
                if _NEEDS_A_GPU.fullmatch(name):
                    yield node, f"torch.cuda.{name}", "(lambda *_, **__: 0)"
                elif hasattr(torch.cpu, name) and (name != "is_available" or node in demands):
                    yield module, "cuda", "cpu"


def _demands(tree: ast.AST) -> Iterator[ast.expr]:
    """The conditions that a program has no other way around."""
    for node in ast.walk(tree):
        match node:
            case ast.Assert(test) | ast.UnaryOp(ast.Not(), test) | ast.If(test, _, []):
                yield test
