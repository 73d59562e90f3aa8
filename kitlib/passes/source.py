"""Print a graph of today's ATen operators as code that an old release can run."""

import operator
from collections import Counter
from typing import Any

import torch
from torch import fx

from kitlib.errors import KitError
from kitlib.passes.plain import as_plain_pytorch


def plain_source(module: fx.GraphModule, name: str = "forward") -> str:
    """The source of a function in plain PyTorch, spelled the same whichever torch traced it."""
    plain = as_plain_pytorch(module)
    names: dict[fx.Node, str] = {}
    made: Counter[str] = Counter()
    lines = []

    def spell(value: Any) -> str:
        if isinstance(value, fx.Node):
            return names[value]
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(spell, value))}]"
        return (
            repr(value)
            if not isinstance(value, float) or value - value == 0
            else f"float('{value}')"
        )

    for node in plain.graph.nodes:
        if node.op == "placeholder":
            names[node] = node.name.removesuffix("_1")
        elif node.op == "output":
            lines.append(f"return {spell(node.args[0])}")
        elif node.op == "get_attr":
            tensor = getattr(plain, node.target)
            names[node] = f"torch.tensor({spell(tensor.tolist())}, dtype={tensor.dtype})"
        else:
            given = [*map(spell, node.args), *(f"{k}={spell(v)}" for k, v in node.kwargs.items())]
            called = getattr(node.target, "__name__", node.target)
            made[called] += 1
            names[node] = f"{called}_{made[called]}"
            lines.append(f"{names[node]} = {_call(node, called, given)}")
    inputs = ", ".join(names[node] for node in plain.graph.find_nodes(op="placeholder"))
    return f"import torch\n\ndef {name}({inputs}):\n" + "".join(f"    {line}\n" for line in lines)


def _call(node: fx.Node, called: str, given: list[str]) -> str:
    if node.op == "call_method":
        return f"{given[0]}.{called}({', '.join(given[1:])})"
    if node.target is operator.getitem:
        return f"{given[0]}[{given[1]}]"
    if getattr(torch, called, None) is not node.target:
        raise KitError(f"{node.target} has no spelling in plain PyTorch.")
    return f"torch.{called}({', '.join(given)})"
