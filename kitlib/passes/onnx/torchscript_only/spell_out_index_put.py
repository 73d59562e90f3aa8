"""index_put, for the TorchScript exporter.

It reshapes values that it should broadcast, adds repeated indices only once, knows dims before the
indices only as `x[:, i] = v`, and takes any index_put of a slice for a write to its base. Expanding
the values and assigning them to a copy is what eager does, and ScatterND can add from opset 16 on.
"""

from typing import Any

import torch
from torch import fx

from kitlib.passes.core.aliasing import is_view
from kitlib.passes.core.editing import Emitter, Size, replace
from kitlib.passes.core.indices import CHECKED, are_adjacent, positions
from kitlib.passes.core.nodes import (
    INDEX_PUTS,
    arguments,
    aten,
    calls,
    is_mask,
    surely_equal,
    value,
)
from kitlib.passes.core.rewrite import Changes, graph_pass
from kitlib.passes.onnx.lower_index_add import spread
from kitlib.passes.onnx.torchscript_only.lower_view_writes import assigned


@graph_pass
def spell_out_index_put(graph: fx.Graph) -> Changes:
    """Write index_put in the forms that the TorchScript exporter gets right."""
    for node in calls(graph, *INDEX_PUTS):
        x, indices, values, accumulate = arguments(node).values()
        emit, dims = Emitter(node), [dim for dim, _ in positions(node)]
        if not (are_adjacent(dims) or (any(map(is_mask, indices)) and is_view(x))):
            continue
        if accumulate and dims[:1] == [0]:
            rows = coordinates(emit, indices[: len(dims)])
            replace(node, emit(added, x, rows, _expanded(emit, node, dims, exactly=True)))
            yield node, "became a ScatterND that adds"
        elif not accumulate:
            full = _expanded(emit, node, dims) if dims and value(values).ndim else values
            if is_view(x) or indices[0] is None or full is not values:
                index = tuple(slice(None) if each is None else each for each in indices)
                replace(node, emit(assigned, x, index, full))
                yield node, "became an assignment"

    for node in calls(graph, aten.index_copy.default):
        x, dim, index, source = arguments(node).values()
        if CHECKED in index.meta and value(x).ndim and value(index).ndim:
            emit = Emitter(node)  # half the exporter's nodes, which pays for the check
            replace(node, emit(aten.scatter.src, x, dim, spread(emit, index, dim, source), source))
            yield node, "became a scatter"


def _expanded(emit: Emitter, put: fx.Node, dims: list[int], exactly: bool = False) -> fx.Node:
    """The values, in the shape of the part that they fill."""
    x, indices, values, _ = arguments(put).values()
    shape, grid = emit.shape(x), _broadcast_shape(emit, [indices[dim] for dim in dims])
    full = [*shape[: dims[0]], *grid, *shape[dims[-1] + 1 :]]
    while not exactly and len(full) > value(values).ndim and full[0] == 1:
        del full[0]  # an assignment drops leading ones, and the exporter's reshape restores them
    return emit.expand(values, full)


def coordinates(emit: Emitter, indices: list[fx.Node]) -> fx.Node:
    """The indices as ScatterND and GatherND take them: broadcast, and stacked on a last dim."""
    grid = _broadcast_shape(emit, indices)
    columns = [emit(aten.unsqueeze.default, emit.expand(index, grid), -1) for index in indices]
    return emit(aten.cat.default, columns, -1) if columns[1:] else columns[0]


def _broadcast_shape(emit: Emitter, tensors: list[fx.Node]) -> list[Size]:
    shape: list[Size] = [1] * max(value(each).ndim for each in tensors)
    for tensor in tensors:
        for dim in range(-value(tensor).ndim, 0):
            if not surely_equal(value(tensor).shape[dim], 1):
                shape[dim] = emit.size(tensor, dim)
    return shape


def added(x: torch.Tensor, rows: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """x with `values` added at `rows`, whose last dim holds a position in x's first dims."""
    return _ScatterND.apply(x, rows, values)


class _ScatterND(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: torch.Tensor, rows: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return x.index_put(rows.unbind(-1), values, accumulate=True)

    @staticmethod
    def symbolic(g: Any, x: Any, rows: Any, values: Any) -> Any:
        return g.op("ScatterND", x, rows, values, reduction_s="add")
