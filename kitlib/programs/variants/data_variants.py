"""Vary a case's tensors: their dtypes, shapes, layouts and values."""

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from kitlib.programs.variants.annotated import Annotated
from kitlib.programs.variants.tensor_changes import (
    DTYPES,
    LAYOUTS,
    RANKS,
    SIZES,
    dtype_name,
    equal_axes,
    in_layout,
)

_ORDINARY = {
    "float": "[1.0, 0.1, -3.0, 0.3, 6.0, -0.2, 2.5, -0.5]",
    "int": "[1, -1, 2, -3, 7, 100, -128, 127]",
}
_EDGES = {
    "float": "[0.0, torch.inf, -torch.inf, torch.nan, -0.0, 1.0, -2.0, 1e4]",
    "int": "[0, 1, -2, 128, 255, 256, 2**24 + 1, 2**53 + 1]",
}
_EDGE_COUNT = 8


class Variant(NamedTuple):
    family: str  # one of each family is tried before a second of any
    change: str
    source: str


def dtypes(case: Annotated, names: Sequence[str] = DTYPES) -> Iterator[Variant]:
    groups = _by_dtype(case)
    for old, nodes in list(groups.items())[:1]:
        for new in (each for each in names if each != old):
            yield Variant(new, f"{new} for {old}", _cast(case, nodes, new))
    for node in case.code:
        if isinstance(node, ast.Attribute) and isinstance(case.values.get(node), torch.dtype):
            for new in names:
                source = case.edited({node: f"torch.{new}"})
                yield Variant(f"named {new}", f"torch.{new} for {case.text(node)}", source)


def mixed_dtypes(case: Annotated) -> Iterator[Variant]:
    if len(case.origins) < 2:
        return
    for number, node in enumerate(case.origins, 1):
        for new in DTYPES:
            yield Variant(str(number), f"tensor {number} as {new}", _cast(case, [node], new))


def ranks(case: Annotated) -> Iterator[Variant]:
    yield from _ending_in(case, RANKS)
    if len(case.inputs) > 1:
        for number, wide in enumerate(case.inputs, 1):
            texts = {node: f"{case.operand(node)}[..., None]" for node in case.inputs}
            texts[wide] += ".repeat_interleave(2, -1)"
            change = f"input {number} with one more dim, along which the others broadcast"
            yield Variant(f"broadcast to {number}", change, case.edited(texts))


def sizes(case: Annotated) -> Iterator[Variant]:
    yield from _ending_in(case, SIZES)
    for size, axes in _groups_of_axes(case):
        for length in (1, size + 1):
            if length != size:
                yield _resized(case, axes, length)._replace(family=f"{size} to {length}")
    constants: dict[int, list[ast.AST]] = {}
    for node in (each for origin in case.inputs for each in ast.walk(origin)):
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value > 1:
            constants.setdefault(node.value, []).append(node)
    for old, nodes in constants.items():
        for new in (old + 1, 2 * old):
            source = case.edited(dict.fromkeys(nodes, str(new)))
            yield Variant("constants", f"{new} for each {old} in the inputs", source)


def of_length(case: Annotated, length: int) -> Iterator[Variant]:
    """Each group of axes, made this long."""
    return (_resized(case, axes, length) for _, axes in _groups_of_axes(case))


def layouts(case: Annotated) -> Iterator[Variant]:
    for layout, ending in LAYOUTS.items():
        for whose, nodes in _targets(case):
            moved = [node for node in nodes if in_layout(case.values[node], layout) is not None]
            source = case.edited({node: case.operand(node) + ending for node in moved})
            yield Variant(layout, f"{whose} with {layout}", source)


def numbers(case: Annotated) -> Iterator[Variant]:
    """A Python number takes another way through the compiler than a tensor does."""
    for number, node in reversed(list(enumerate(case.inputs, 1))):
        elements = case.values[node].detach().flatten()[:3].tolist()
        for text in dict.fromkeys(f"{x:.7g}" if isinstance(x, float) else str(x) for x in elements):
            if isinstance(elements[0], float) and text.lstrip("-").isdigit():
                text += ".0"
            source = case.edited({node: f"({text})" if text[0] == "-" else text})
            yield Variant(f"{number} {text}", f"the number {text} for input {number}", source)


def values(case: Annotated) -> Iterator[Variant]:
    for whose, nodes in _targets(case):
        flipped = {
            x: ("~" if _category(case, x) == "bool" else "-") + case.operand(x) for x in nodes
        }
        source = case.edited({node: f"({text})" for node, text in flipped.items()})
        yield Variant(f"sign {whose}", f"{whose} negated", source)
        for fill in ("zeros", "ones"):
            source = case.edited({x: f"torch.{fill}_like({case.text(x)})" for x in nodes})
            yield Variant("fill", f"{whose} all {fill}", source)
    yield from _filled(case, "other values", _ORDINARY)


def edges(case: Annotated) -> Iterator[Variant]:
    return _filled(case, "edge values", _EDGES)


def _ending_in(case: Annotated, endings: Mapping[str, str]) -> Iterator[Variant]:
    for change, ending in endings.items():
        for whose, nodes in _targets(case):
            source = case.edited({node: case.operand(node) + ending for node in nodes})
            yield Variant(change, f"{whose} with {change}", source)


def _groups_of_axes(case: Annotated) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """A size, and axes that have it: all of them, some, and each alone. Inputs count from 1."""
    shapes = {number: case.values[node].shape for number, node in enumerate(case.inputs, 1)}
    for size, groups in equal_axes(shapes):
        alone = [[axis] for axis in groups[0] if [axis] not in groups]
        if size:
            yield from ((size, axes) for axes in groups + alone)


def _resized(case: Annotated, axes: list[tuple[int, int]], length: int) -> Variant:
    texts: dict[ast.expr, str] = {}
    for number, dim in axes:
        node = case.inputs[number - 1]
        size, text = case.values[node].shape[dim], texts.get(node, case.operand(node))
        repeats = math.ceil(length / size)
        if repeats > 1:
            text += f".repeat_interleave({repeats}, {dim})"
        if repeats * size != length:
            text += f".narrow({dim}, 0, {length}).contiguous()"
        texts[node] = text
    which = " and ".join(f"dim {dim} of input {number}" for number, dim in axes)
    return Variant(which, f"a size of {length} for {which}", case.edited(texts))


def _filled(case: Annotated, change: str, lists: dict[str, str]) -> Iterator[Variant]:
    """Every pair of the values in two flat tensors, or else as many as fit the shapes."""
    for old, group in _by_dtype(case).items():
        nodes: list[Any] = [node for node in group if node in case.inputs]
        if not nodes or not (listed := lists.get(_category(case, nodes[0]))):
            continue
        made = f"torch.tensor({listed}, dtype=torch.{old})"
        if old == "int64":
            made = f"torch.tensor({listed})"
        elif _category(case, nodes[0]) == "int":  # a cast wraps the values that the dtype lacks
            made = f"torch.tensor({listed}).to(torch.{old})"
        if len(nodes) > 1:
            ways = [f"{made}.repeat_interleave({_EDGE_COUNT})", f"{made}.repeat({_EDGE_COUNT})"]
            source = case.edited({node: ways[at % 2] for at, node in enumerate(nodes)})
            yield Variant(change, f"every pair of {change} in {old}", source)
        for start in (0, _EDGE_COUNT // 2):
            texts = {}
            for at, node in enumerate(nodes):
                tensor = case.values[node]
                picks = f"(torch.arange({tensor.numel()}) + {start + at}) % {_EDGE_COUNT}"
                texts[node] = f"{made}[{picks}].reshape({tuple(tensor.shape)})"
            yield Variant(change, f"{change} in {old}, from number {start + 1}", case.edited(texts))


def _targets(case: Annotated) -> list[tuple[str, list[ast.expr]]]:
    """All of the inputs together, and then each alone, the last first."""
    each = [(f"input {number}", [node]) for number, node in enumerate(case.inputs, 1)]
    if len(each) < 2:
        return each
    return [("each input", case.inputs), *reversed(each)]


def _by_dtype(case: Annotated) -> dict[str, list[ast.expr]]:
    groups: dict[str, list[ast.expr]] = {}
    for node in case.origins:
        value = case.values[node]
        for tensor in [value] if case.is_tensor(node) else list(value.parameters())[:1]:
            groups.setdefault(dtype_name(tensor.dtype), []).append(node)
    return groups


def _category(case: Annotated, node: ast.expr) -> str:
    dtype = case.values[node].dtype
    if dtype == torch.bool:
        return "bool"
    return "float" if dtype.is_floating_point or dtype.is_complex else "int"


def _cast(case: Annotated, nodes: list[ast.expr], dtype: str) -> str:
    texts = {}
    for node in nodes:
        # Widened from float32, 0.1 would be another number than 0.1 in float64 is.
        literal = re.fullmatch(r"(torch\.tensor\([^()=]*?)(, dtype=[\w.]+)?\)", case.text(node))
        if literal and "float" in dtype:
            texts[node] = f"{literal[1]}, dtype=torch.{dtype})"
        else:
            texts[node] = f"{case.operand(node)}.to(torch.{dtype})"
    return case.edited(texts)
