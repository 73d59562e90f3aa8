"""The calls that each exporter gets right by itself, and that a pass therefore leaves to it.

A pass's own form is sound for every call, but often larger and slower than the exporter's. Each
test here errs towards "rewrite it", and takes any call that the pass of that name would rewrite.
"""

import math
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from kitlib.internals.graphs import is_contiguous_or_false
from kitlib.passes.core.aliasing import first_operand
from kitlib.passes.core.indices import are_adjacent, positions
from kitlib.passes.core.nodes import (
    INDEX_PUTS,
    LEFT_ALONE,
    arguments,
    aten,
    calls,
    has_an_empty_operand,
    is_call,
    is_tensor,
    surely_equal,
    value,
)
from kitlib.passes.core.operator_names import bounds
from kitlib.passes.core.rewrite import Pass, Rewrite
from kitlib.passes.onnx.add_in_batches import MAX_TABLE
from kitlib.passes.onnx.torchscript_only.keep_integers_exact import BOUNDED, needs_no_float

Tests = Mapping[str, tuple[tuple[object, ...], Callable[[fx.Node], bool]]]

_SUMMABLE = (torch.float32, torch.float64, torch.int32, torch.int64)
_SELECTABLE = (*_SUMMABLE, torch.float16, torch.uint8)
_ALONG_A_DIM = (aten.index_add, aten.index_copy, aten.index_fill)
_CLAMPS = (aten.clamp, aten.clip, aten.clamp_min, aten.clamp_max)
_ORDERINGS = (aten.amin, aten.amax, aten.argmin, aten.argmax, aten.min, aten.max)
_OF_A_SHAPE_ALONE = ("_like.", ".new_", "sym_")  # in the names of operators that read no value


def run_where_needed(passes: Iterable[Pass], module: fx.GraphModule, right: Tests) -> list[Rewrite]:
    rewrites = []
    graphs = [part.graph for part in module.modules() if isinstance(part, fx.GraphModule)]
    for each in passes:
        targets, is_right = right.get(each.__name__, ((), _always))
        spared = [
            node
            for graph in graphs
            for node in calls(graph, *targets)
            if not has_an_empty_operand(node) and is_right(node)
        ]
        for node in spared:
            node.meta[LEFT_ALONE] = True
        rewrites += each(module)
        for node in spared:
            del node.meta[LEFT_ALONE]
    return rewrites


def _always(node: fx.Node) -> bool:
    return True


def _orders_bytes(node: fx.Node) -> bool:
    return value(first_operand(node)).dtype in (torch.uint8, torch.int8)


def _has_a_kernel(node: fx.Node) -> bool:
    if is_call(node, aten.sum):  # both exporters cast the terms of a sum to int64
        return value(node).dtype == torch.int64 and arguments(node)["dtype"] is None
    operands = [value(each) for each in node.all_input_nodes if is_tensor(each)]
    return value(node).dtype == torch.uint8 and all(
        each.dtype in (torch.uint8, torch.bool) for each in operands
    )


def _clamps_without_clip(node: fx.Node) -> bool:
    """Bounds that have dims become Max and Min, which keep a NaN."""
    return value(node).dtype in _SELECTABLE and all(
        is_tensor(bound) and value(bound).ndim for *_, bound in bounds(node)
    )


def _scatters_ordinary_rows(node: fx.Node) -> bool:
    x, indices = value(first_operand(node)), [value(index) for _, index in positions(node)]
    given = arguments(node)
    source = given.get("values", given.get("source"))
    if not (x.ndim and indices and all(index.ndim for index in indices)):
        return False
    if source is not None and (value(source).dtype != x.dtype or value(source).ndim > _rank(node)):
        return False
    if is_call(node, aten.index_add) or given.get("accumulate"):
        return x.dtype in _SUMMABLE and not statically_known_true(x.numel() > MAX_TABLE)
    return x.dtype in (_SUMMABLE if is_call(node, aten.index_fill) else (*_SELECTABLE, torch.bool))


def _rank(node: fx.Node) -> int:
    """How many dims the written part has."""
    indices = [value(index).ndim for _, index in positions(node)]
    return value(node).ndim - len(indices) + max(indices)


def _dynamo_scatters(node: fx.Node) -> bool:
    """index_fill's decomposition restores other strides by a call that ONNX has no function for."""
    is_plain = not is_call(node, aten.index_fill) or is_contiguous_or_false(value(node))
    return is_plain and _scatters_ordinary_rows(node) and not _may_add_to_every_row(node)


def _may_add_to_every_row(node: fx.Node) -> bool:
    """If the index is the constant 0, 1, 2..., the exporter's optimizer keeps only the values."""
    adds = is_call(node, aten.index_add) or arguments(node).get("accumulate", False)
    return adds and any(
        surely_equal(value(index).shape, [value(node).shape[dim]]) and not _reads_an_input(index)
        for dim, index in positions(node)
    )


def _reads_an_input(node: fx.Node) -> bool:
    """torch.export's names for parameters, buffers and constants begin with p_, b_ and c_."""
    while node.all_input_nodes and not any(word in str(node.target) for word in _OF_A_SHAPE_ALONE):
        node = node.all_input_nodes[0]
    return node.op == "placeholder" and not node.name.startswith(("p_", "b_", "c_"))


def _tracer_scatters(node: fx.Node) -> bool:
    """`spell_out_index_put` hands these over. Dims before the indices take 1-dim indices only."""
    if not _scatters_ordinary_rows(node) or is_call(node, aten.index_add):
        return False
    if not is_call(node, *INDEX_PUTS):
        return True
    dims, indices = zip(*positions(node), strict=True)
    return are_adjacent(dims) and (
        dims[0] == 0
        or (not arguments(node)["accumulate"] and all(value(each).ndim == 1 for each in indices))
    )


def _has_one_leading_mask(node: fx.Node) -> bool:
    x, indices, values, accumulate = arguments(node).values()
    if len(indices) != 1 or indices[0] is None or value(indices[0]).dtype != torch.bool:
        return False
    dtypes = _SUMMABLE if accumulate else _SELECTABLE
    rank = value(x).ndim - value(indices[0]).ndim + 1
    fits = value(indices[0]).ndim > 0 and value(values).ndim <= rank
    return fits and value(values).dtype == value(x).dtype and value(x).dtype in dtypes


def _tracer_masks(node: fx.Node) -> bool:
    """One number under a mask of every dim, or as many values as a read under that mask has."""
    x, (mask, *_), values, accumulate = arguments(node).values()
    if accumulate or not _has_one_leading_mask(node):
        return False
    row, shape = value(x).shape[value(mask).ndim :], value(values).shape
    if not shape:
        return not row
    reads = [user for user in mask.users if is_call(user, aten.index) and user.args[1] == [mask]]
    counted = any(surely_equal(shape[0], value(read).shape[0]) for read in reads)
    return surely_equal(shape[1:], row) and counted


def _tracer_clamps(node: fx.Node) -> bool:
    numbers = [bound for *_, bound in bounds(node)]
    ordinary = all(isinstance(each, int | float) and not math.isnan(each) for each in numbers)
    floats = value(node).dtype == value(first_operand(node)).dtype == torch.float32
    return (ordinary and floats and len(numbers) == 2) or _clamps_without_clip(node)


_IN_BOTH: Tests = {
    "widen_reductions": (_ORDERINGS, _orders_bytes),
    "widen_index": ((aten.gather, aten.scatter, aten.scatter_add, aten.index_select), _always),
    "widen_for_runtime": ((aten.sum, aten.where, aten.masked_fill), _has_a_kernel),
}
IN_DYNAMO: Tests = {
    **_IN_BOTH,
    "lower_clamp": (_CLAMPS, _clamps_without_clip),
    "lower_bool_index": (INDEX_PUTS, _has_one_leading_mask),
    "lower_index_add": ((aten.index_add,), lambda node: value(node).ndim > 1),
    "lower_int_index": ((*INDEX_PUTS, *_ALONG_A_DIM), _dynamo_scatters),
}


def in_torchscript(opset: int) -> Tests:
    return {
        **_IN_BOTH,
        "lower_clamp": (_CLAMPS, _tracer_clamps),
        "allow_empty_selection": ((aten.any,), _always),
        "lower_bool_index": (INDEX_PUTS, _tracer_masks),
        "lower_int_index": ((*INDEX_PUTS, *_ALONG_A_DIM), _tracer_scatters),
        "keep_integers_exact": (BOUNDED, lambda node: needs_no_float(node, opset)),
    }
