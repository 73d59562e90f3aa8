"""A program as Python: the `fn` and `inputs()` of a case file."""

import math
import textwrap
from typing import Any

import torch

from kitlib.diagnose.shrinker.inputs import stored
from kitlib.diagnose.shrinker.program import Name, Program, Step, Value
from kitlib.errors import KitError

MOST_LITERALS = 1_000_000  # elements of one input that a script will spell out
_INFIX = {"add": "+", "sub": "-", "mul": "*", "matmul": "@", "remainder": "%", "gt": ">", "lt": "<"}


def function(program: Program) -> str:
    names = _short_names(program)
    body = [_statement(step, names) for step in program.steps]
    outputs = ", ".join(names[name] for name in program.outputs)
    body.append(f"return {outputs or None}")
    return _definition(f"fn({', '.join(names[name] for name in program.inputs)})", body)


def inputs(program: Program) -> str:
    names = _short_names(program)
    body: list[str] = []
    for name in stored(program):
        names.setdefault(name, f"buffer{len(body)}")
        body.append(f"{names[name]} = {_data(program.values[name])}")
    for name in program.inputs:
        value = program.values[name]
        if value.view_of:
            body.append(f"{names[name]} = {names[value.view_of[0]]}.as_strided{value.view_of[1]}")
        if value.requires_grad:
            body.append(f"{names[name]}.requires_grad_()")
    body.append(f"return {_literal(tuple(map(Name, program.inputs)), names)}")
    return _definition("inputs()", body)


def _definition(signature: str, body: list[str]) -> str:
    return f"def {signature}:\n" + textwrap.indent("\n".join(body), "    ")


def _short_names(program: Program) -> dict[str, str]:
    used = {*program.outputs, *(name for step in program.steps for name in step.reads)}
    made = [name for step in program.steps for name in step.results]
    return {
        **dict.fromkeys(made, "_"),
        **{name: f"x{index}" for index, name in enumerate(program.inputs)},
        **{name: f"t{index}" for index, name in enumerate(n for n in made if n in used)},
    }


def _statement(step: Step, names: dict[str, str]) -> str:
    targets = ", ".join(names[name] for name in step.results)
    if step.unpacks and len(step.results) == 1:
        targets = f"({targets},)"
    return f"{targets} = {_expression(step, names)}" if targets else _expression(step, names)


def _expression(step: Step, names: dict[str, str]) -> str:
    args = [_literal(arg, names) for arg in step.args]
    keywords = [f"{key}={_literal(value, names)}" for key, value in step.kwargs.items()]
    method = step.function.removeprefix("torch.Tensor.")
    if method == step.function:
        return f"{step.function}({', '.join(args + keywords)})"
    if method.endswith(".__get__"):
        return f"{args[0]}.{method.removesuffix('.__get__')}"
    if method in ("__getitem__", "__setitem__"):
        return " = ".join([f"{args[0]}[{_subscript(step.args[1], names)}]", *args[2:]])
    if method in _INFIX and len(args) == 2 and not keywords:
        return f"{args[0]} {_INFIX[method]} {args[1]}"
    return f"{args[0]}.{method}({', '.join(args[1:] + keywords)})"


def _subscript(index: Any, names: dict[str, str]) -> str:
    if isinstance(index, tuple) and len(index) > 1:
        return ", ".join(
            (_literal if isinstance(part, tuple) else _subscript)(part, names) for part in index
        )
    if isinstance(index, slice):
        parts = (index.start, index.stop, index.step)
        return ":".join("" if x is None else _literal(x, names) for x in parts).removesuffix(":")
    return _literal(index, names)


def _literal(value: Any, names: dict[str, str]) -> str:
    match value:
        case Name(text):
            return names[text]
        case list():
            return f"[{', '.join(_literal(item, names) for item in value)}]"
        case tuple():
            items = ", ".join(_literal(item, names) for item in value)
            return f"({items}{',' * (len(value) == 1)})"
        case slice():
            return f"slice{_literal((value.start, value.stop, value.step), names)}"
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case complex():
            return f"complex{_literal((value.real, value.imag), names)}"
        case torch.device():
            return f'torch.device("{value}")'
    return "..." if value is ... else repr(value)


def _data(value: Value) -> str:
    tensor = value.tensor
    device = "" if tensor.is_cpu else f'.to("{tensor.device}")'
    if value.recipe:
        return value.recipe + device
    if tensor.numel() > MOST_LITERALS:
        raise KitError(
            f"The failure needs the exact values of an input of {tensor.numel():,} elements, "
            f"and a script spells out at most {MOST_LITERALS:,}."
        )
    if not tensor.numel():
        return f"torch.zeros({tuple(tensor.shape)}, dtype={tensor.dtype}){device}"
    usual = tensor.dtype in (torch.float32, torch.int64, torch.bool)
    dtype = "" if usual else f", dtype={tensor.dtype}"
    elements = textwrap.fill(
        _literal(tensor.tolist(), {}), 80, subsequent_indent="    ", break_on_hyphens=False
    )
    return f"torch.tensor({elements}{dtype}){device}"
