"""Write PyTorch calls as source: those of a graph, and those that the shrinker records."""

import math
import operator
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from kitlib.errors import KitError
from kitlib.passes.core.public_api import as_plain_pytorch

Names = Mapping[Any, str]  # the variable for each object that stands for a tensor
_INFIX = {"add": "+", "sub": "-", "mul": "*", "matmul": "@", "remainder": "%", "gt": ">", "lt": "<"}


def plain_source(module: fx.GraphModule, name: str = "forward") -> str:
    """The source of a function in plain PyTorch, the same whichever torch traced it."""
    plain = as_plain_pytorch(module)
    inputs = plain.graph.find_nodes(op="placeholder")
    names = {node: node.name.removesuffix("_1") for node in inputs}
    made: Counter[str] = Counter()
    body = []
    for node in plain.graph.nodes:
        if node.op == "output":
            body.append(f"return {literal(node.args[0], names)}")
        elif node.op == "get_attr":
            names[node] = tensor_literal(operator.attrgetter(node.target)(plain))
        elif node.op != "placeholder":
            called = getattr(node.target, "__name__", node.target).partition(".")[0]
            made[called] += 1
            while f"{called}_{made[called]}" in map(names.get, inputs):
                made[called] += 1
            names[node] = f"{called}_{made[called]}"
            body.append(f"{names[node]} = {call(_path(node), node.args, node.kwargs, names)}")
    modules = {"torch", *(_path(n).partition(".")[0] for n in names if n.op == "call_function")}
    imports = "".join(f"import {module}\n" for module in sorted(modules))
    return f"{imports}\n{definition(name, [names[node] for node in inputs], body)}\n"


def definition(name: str, parameters: Sequence[str], body: Sequence[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(body), "    ")


def call(function: str, args: Sequence[Any], kwargs: Mapping[str, Any], names: Names) -> str:
    """A call of `function`, such as "torch.cat" or "torch.Tensor.T.__get__"."""
    given = [literal(arg, names) for arg in args]
    keywords = [f"{key}={literal(value, names)}" for key, value in kwargs.items()]
    method = function.removeprefix("torch.Tensor.")
    if method == function:
        return f"{function}({', '.join(given + keywords)})"
    if method.endswith(".__get__"):
        return f"{given[0]}.{method.removesuffix('.__get__')}"
    if method in ("__getitem__", "__setitem__"):
        return " = ".join([f"{given[0]}[{_subscript(args[1], names)}]", *given[2:]])
    if method in _INFIX and len(args) == 2 and not keywords:
        return f"{given[0]} {_INFIX[method]} {given[1]}"
    return f"{given[0]}.{method}({', '.join(given[1:] + keywords)})"


def literal(value: Any, names: Names) -> str:
    match value:
        case list():
            return f"[{', '.join(literal(item, names) for item in value)}]"
        case tuple():
            items = ", ".join(literal(item, names) for item in value)
            return f"({items},)" if len(value) == 1 else f"({items})"
        case dict():
            return "{" + ", ".join(f"{k!r}: {literal(v, names)}" for k, v in value.items()) + "}"
        case slice():
            return f"slice{literal((value.start, value.stop, value.step), names)}"
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case complex():
            return f"complex{literal((value.real, value.imag), names)}"
        case torch.device():
            return f'torch.device("{value}")'
    return names.get(value) or ("..." if value is ... else repr(value))


def tensor_literal(tensor: torch.Tensor) -> str:
    if not isinstance(tensor, torch.Tensor):
        raise KitError("A graph with branches or loops of its own cannot be printed.")
    device = "" if tensor.is_cpu else f'.to("{tensor.device}")'
    if not tensor.numel():
        return f"torch.zeros({tuple(tensor.shape)}, dtype={tensor.dtype}){device}"
    usual = tensor.dtype in (torch.float32, torch.int64, torch.bool)
    elements = textwrap.fill(
        literal(tensor.tolist(), {}), 80, subsequent_indent="    ", break_on_hyphens=False
    )
    return f"torch.tensor({elements}{'' if usual else f', dtype={tensor.dtype}'}){device}"


def _subscript(index: Any, names: Names) -> str:
    if isinstance(index, tuple) and len(index) > 1:
        parts = [(literal if isinstance(x, tuple) else _subscript)(x, names) for x in index]
        return ", ".join(parts)
    if isinstance(index, slice):
        edges = (index.start, index.stop, index.step)
        return ":".join("" if x is None else literal(x, names) for x in edges).removesuffix(":")
    return literal(index, names)


def _path(node: fx.Node) -> str:
    """The dotted name of what a node calls."""
    target: Any = node.target
    if node.op == "call_method" or target is operator.getitem:
        return f"torch.Tensor.{target if isinstance(target, str) else '__getitem__'}"
    if hasattr(target, "overloadpacket"):
        return f"torch.ops.{target}"
    name, module = target.__name__, target.__module__.removeprefix("_")  # as in `_operator`
    return f"{'torch' if getattr(torch, name, None) is target else module}.{name}"
