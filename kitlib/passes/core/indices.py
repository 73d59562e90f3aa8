"""The integer indices of a call, and what can be known of them without their data."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from kitlib.passes.core.editing import Emitter, set_argument
from kitlib.passes.core.nodes import arguments, aten, is_call, is_mask, is_tensor, value

CHECKED = "kitlib_checked"  # in the meta of an index whose negative entries have been dealt with
SCATTERS = (aten.scatter, aten.scatter_add, aten.scatter_reduce)
_EXPANDS = (aten.expand, aten.expand_as)
# Each element of the result is an element of the first operand.
_SELECTIONS = (
    *(aten.view.default, aten.reshape, aten._unsafe_view, aten.flatten, aten.squeeze),
    *(aten.unsqueeze, aten.permute, aten.transpose, aten.t, aten.slice, aten.select),
    *(aten.clone, aten.contiguous, aten.alias, aten.detach, aten.flip, aten.roll),
    *(*_EXPANDS, aten.repeat, aten.index.Tensor, aten.index_select, aten.gather),
)
_PIECES = (aten.unbind, aten.split, aten.split_with_sizes, aten.chunk)
_POSITIONS = (aten.argmax, aten.argmin, aten.argsort, aten.nonzero, aten.randperm)
_VALUES_AND_POSITIONS = (aten.sort, aten.topk, aten.max.dim, aten.min.dim)


def positions(node: fx.Node) -> list[tuple[int, fx.Node]]:
    """Each index of a call, with the dim that it indexes. Empty if one of them is a mask."""
    given = arguments(node)
    if is_call(node, aten.embedding):
        return [(0, given["indices"])]
    if "indices" not in given:
        return [(given["dim"], given["index"])]
    found = [(dim, index) for dim, index in enumerate(given["indices"]) if index is not None]
    return [] if any(is_mask(index) for _, index in found) else found


def are_adjacent(dims: Sequence[int]) -> bool:
    return bool(dims) and list(dims) == list(range(dims[0], dims[-1] + 1))


def set_index(node: fx.Node, dim: int, index: fx.Node) -> None:
    if is_call(node, aten.embedding):
        set_argument(node, "indices", index)
    elif (indices := arguments(node).get("indices")) is None:
        set_argument(node, "index", index)
    else:
        set_argument(node, "indices", [*indices[:dim], index, *indices[dim + 1 :]])


def before_expansion(emit: Emitter, index: fx.Node, check: Callable[[fx.Node], fx.Node]) -> fx.Node:
    """`check(index)`. An expanded index, as a gather's often is, is checked while it is small."""
    if not is_call(index, *_EXPANDS):
        return check(index)
    small, *shape = index.args
    assert isinstance(small, fx.Node)
    checked = before_expansion(emit, small, check)
    return index if checked is small else emit(index.target, checked, *shape)


def is_backward(node: fx.Node) -> bool:
    """Whether it belongs to a backward graph, whose indices the forward graph has seen."""
    return node.meta.get("partitioner_tag") == "is_backward"


def is_never_negative(index: Any) -> bool:
    """Whether the operators that made this index, such as arange or topk, prove it."""
    if not is_tensor(index):
        return isinstance(value(index), int) and value(index) >= 0
    if CHECKED in index.meta:
        return True
    if is_call(index, *_SELECTIONS):
        return is_never_negative(index.args[0])
    if is_call(index, operator.getitem):
        source, which = index.args
        if is_call(source, *_PIECES):
            return is_never_negative(source.args[0])
        return is_call(source, aten.nonzero_numpy, aten.where.default) or (
            is_call(source, *_VALUES_AND_POSITIONS) and which == 1
        )
    if is_call(index, aten.arange):
        given = arguments(index)
        return is_never_negative(given.get("start", 0)) and is_never_negative(given.get("step", 1))
    if is_call(index, aten.remainder):
        return is_never_negative(index.args[1])
    if is_call(index, aten.clamp, aten.clamp_min):
        given = arguments(index)
        return is_never_negative(given["min"]) and is_never_negative(given.get("max") or 0)
    return is_call(index, *_POSITIONS)
