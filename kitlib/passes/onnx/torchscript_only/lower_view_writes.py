"""Writes through views, for the TorchScript exporter.

That exporter follows a write back to its base only in `y[a:b, c] = v`, and has no rule for the
functional forms that replace such writes. So each becomes that assignment, on a copy. For any other
view, the same view of the base's positions tells where each written element goes, which is sound
if it does not overlap itself.
"""

from typing import Any

import torch
from torch import fx

from kitlib.passes.core.aliasing import VIEW_SCATTERS, first_operand, is_written_view
from kitlib.passes.core.editing import Emitter, replace
from kitlib.passes.core.nodes import arguments, aten, calls, is_call, is_empty, value
from kitlib.passes.core.rewrite import Changes, graph_pass
from kitlib.passes.core.scatter_rows import put_rows

_SUBSCRIPTS = (aten.slice_scatter, aten.select_scatter)


@graph_pass
def lower_view_writes(graph: fx.Graph) -> Changes:
    """Rewrite slice_scatter, select_scatter and their kin as assignments or scatters."""
    for node in calls(graph, *VIEW_SCATTERS):
        source = node.args[1]
        if is_written_view(_before_broadcast(source), node) or is_empty(source):
            replace(node, first_operand(node))
            yield node, "changes nothing"
    for node in reversed(calls(graph, *VIEW_SCATTERS)):  # an outer write takes in its inner ones
        emit = Emitter(node)
        x, source, *view = arguments(node).values()
        if not node.users:
            graph.erase_node(node)
        elif is_call(node, *_SUBSCRIPTS):
            replace(node, emit(assigned, x, *_subscript(node)))
            yield node, "became an assignment"
        else:
            shape = emit.shape(x)
            size = emit.product(shape)
            take = aten.diagonal if is_call(node, aten.diagonal_scatter) else aten.as_strided
            positions = emit(take.default, emit.reshape(emit.arange(size), shape), *view)
            flat = put_rows(emit, emit.reshape(x, [size]), [positions], source, False)
            replace(node, emit.reshape(flat, shape))
            yield node, "became a scatter of rows"


def assigned(x: torch.Tensor, index: tuple[Any, ...], values: torch.Tensor) -> torch.Tensor:
    copy = x.clone()
    copy[index] = values
    return copy.clone()  # a later assignment that was given `copy` itself would get its old values


def _subscript(write: fx.Node) -> tuple[tuple[Any, ...], fx.Node]:
    """The index and the values of `x[index] = values`, through nested writes to later dims."""
    index: list[Any] = []
    while True:
        _, source, _, *where = arguments(write).values()
        kept = sum(isinstance(each, slice) for each in index)
        index += [slice(None)] * (_dim(write) - kept)
        index.append(slice(*where) if is_call(write, aten.slice_scatter) else where[0])
        nested = is_call(source, *_SUBSCRIPTS) and is_written_view(source.args[0], write)
        if not nested or _dim(source) < sum(isinstance(each, slice) for each in index):
            return tuple(index), _before_broadcast(source)
        write = source


def _before_broadcast(source: Any) -> fx.Node:
    """An assignment broadcasts by itself, so the copy that did that can go."""
    given = source.args[1] if is_call(source, aten.copy, aten.fill.Tensor) else source
    return given if value(given).dtype == value(source).dtype else source


def _dim(write: fx.Node) -> int:
    return arguments(write)["dim"] % value(write).ndim
