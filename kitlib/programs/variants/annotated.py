"""A case's syntax tree, with the value that each expression had in eager, and edits to its text."""

import ast
import builtins
import contextlib
import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import torch

from kitlib.errors import KitError
from kitlib.process.timer import time_limit
from kitlib.programs.files import cases
from kitlib.programs.outcomes import observe

_NOTED = (ast.Call, ast.Name, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare)
_ATOMS = (ast.Call, ast.Name, ast.Attribute, ast.Subscript)
_SETUP = ("inputs", "calls")


class Annotated:
    """What the makers of variants read. Making one runs the case once, in eager."""

    def __init__(self, source: str, filename: str) -> None:
        self.source, self.tree = source, ast.parse(source)
        self.values = _values_in(self.tree, filename)
        self._bytes = source.encode()  # the tree counts its columns in these
        self._starts = [0, *itertools.accumulate(map(len, self._bytes.splitlines(keepends=True)))]
        # The expressions that make a tensor or a module from nothing, those of the inputs first.
        self.origins: list[ast.expr] = []
        self.setup: list[ast.AST] = []  # the rest of `inputs()` and `calls()`
        self.code: list[ast.AST] = []  # and the rest of the file
        self.inputs: list[ast.expr] = []  # the origins that are tensors in the setup
        self._sort(self.tree, in_setup=False)
        self.origins.sort(key=lambda node: node not in self.inputs)

    def is_tensor(self, node: ast.AST) -> bool:
        return isinstance(self.values.get(node), torch.Tensor)

    def text(self, node: ast.AST) -> str:
        start, end = self._span(node)
        return self._bytes[start:end].decode()

    def operand(self, node: ast.AST) -> str:
        """Its text, in a form that a method call can follow."""
        return self.text(node) if isinstance(node, _ATOMS) else f"({self.text(node)})"

    def edited(self, texts: Mapping[Any, str]) -> str:
        """The source with these texts in place of these nodes, which must not overlap."""
        result = self._bytes
        for node in sorted(texts, key=self._span, reverse=True):
            start, end = self._span(node)
            result = result[:start] + texts[node].encode() + result[end:]
        return result.decode()

    def _span(self, node: Any) -> tuple[int, int]:
        start = self._starts[node.lineno - 1] + node.col_offset
        return start, self._starts[node.end_lineno - 1] + node.end_col_offset

    def _sort(self, node: ast.AST, in_setup: bool) -> None:
        if isinstance(node, ast.expr) and self._is_origin(node):
            self.origins.append(node)
            if in_setup and self.is_tensor(node):
                self.inputs.append(node)
        elif not isinstance(node, ast.JoinedStr) and getattr(node, "name", "") != "expected":
            in_setup |= isinstance(node, ast.FunctionDef) and node.name in _SETUP
            (self.setup if in_setup else self.code).append(node)
            for child in ast.iter_child_nodes(node):
                self._sort(child, in_setup)

    def _is_origin(self, node: ast.expr) -> bool:
        def holds_data(each: ast.AST) -> bool:
            return isinstance(self.values.get(each), torch.Tensor | torch.nn.Module)

        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        is_made_here = isinstance(node, ast.Call) or any(map(holds_data, _inside(node)))
        return holds_data(node) and is_made_here and all(self._is_plain(each) for each in names)

    def _is_plain(self, name: ast.Name) -> bool:
        """A module, a class, a number or a shape: nothing that could carry a tensor in."""
        value = self.values.get(name)
        parts = value if isinstance(value, tuple | list) else [value]
        return all(isinstance(x, int | float | str | type | type(ast) | torch.dtype) for x in parts)


def _inside(node: ast.AST) -> Iterator[ast.AST]:
    return itertools.islice(ast.walk(node), 1, None)


def _values_in(tree: ast.Module, filename: str) -> dict[ast.AST, Any]:
    """Run a copy of the case in which each expression reports its first value."""
    nodes, noting = list(ast.walk(tree)), copy.deepcopy(tree)
    numbers = {node: number for number, node in enumerate(ast.walk(noting))}
    values: dict[ast.AST, Any] = {}

    def noted(number: int, value: Any) -> Any:
        values.setdefault(nodes[number], value)
        return value

    class Noting(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.pattern | ast.JoinedStr):  # neither may hold just any call
                return node
            self.generic_visit(node)
            if isinstance(node, _NOTED) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
                return ast.Call(ast.Name("kitlib_noted"), [ast.Constant(numbers[node]), node], [])
            return node

    with (
        mock.patch.object(builtins, "kitlib_noted", noted, create=True),
        contextlib.suppress(KitError),  # what was noted before it failed is still of use
        time_limit(),
        torch.compiler.set_stance("force_eager"),
    ):
        observe(cases.evaluate(ast.unparse(Noting().visit(noting)), filename).call)
    return values
