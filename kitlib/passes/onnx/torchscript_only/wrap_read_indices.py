"""x[rows, columns], for the TorchScript exporter.

It joins several indices into one flat position, so a column that is negative or too large reads
from another row. `arange(size)[columns]` is what eager makes of the columns: it counts a negative
one from the end, and raises for one that is out of range.
"""

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from kitlib.passes.core.aliasing import first_operand
from kitlib.passes.core.editing import Emitter, replace
from kitlib.passes.core.indices import CHECKED, are_adjacent, positions, set_index
from kitlib.passes.core.nodes import aten, calls, is_call, value
from kitlib.passes.core.rewrite import Changes, graph_pass


@graph_pass
def wrap_read_indices(graph: fx.Graph) -> Changes:
    """Wrap and check each index of a read by several index tensors."""
    for node in calls(graph, aten.index.Tensor):
        x, emit = first_operand(node), Emitter(node)
        # A negative first index makes the whole flat position negative, and Gather wraps that.
        later = positions(node)[1:]
        doubtful = [(dim, i) for dim, i in later if not _is_in_range(i, value(x).shape[dim])]
        for dim, index in doubtful:
            index = emit(aten.index.Tensor, emit.arange(emit.size(x, dim)), [index])
            index.meta[CHECKED] = True
            set_index(node, dim, index)
        if doubtful:
            if are_adjacent([dim for dim, _ in positions(node)]):
                replace(node, _by_flat_position(node, emit))
            yield node, "indices wrapped and checked"


def _is_in_range(index: fx.Node, size: int) -> bool:
    if is_call(index, aten.arange.default):
        return statically_known_true(value(index).numel() <= size)
    return CHECKED in index.meta


def _by_flat_position(read: fx.Node, emit: Emitter) -> fx.Node:
    """The same read in fewer nodes than the exporter's, which pays for the wrapping."""
    x, ((first, flat), *later) = first_operand(read), positions(read)
    for dim, index in later:
        rows = emit(aten.mul.Tensor, emit.cast(flat, torch.int64), emit.size(x, dim))
        flat = emit(aten.add.Tensor, rows, index)
    shape, end = emit.shape(x), first + 1 + len(later)
    joined = emit.reshape(x, [*shape[:first], emit.product(shape[first:end]), *shape[end:]])
    return emit(aten.index.Tensor, joined, [*[None] * first, flat])
