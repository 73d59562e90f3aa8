"""A negative index where eager takes none, for ONNX.

index_add, index_copy, index_select, gather and the scatters reject one, but every ONNX gather and
scatter counts it from the end. The smaller of an index and a large multiple of it is the index
itself, unless it is negative. Then it lies far out of range, where the runtime rejects it too.
"""

from functools import partial

import torch
from torch import fx

from kitlib.passes.core.editing import Emitter
from kitlib.passes.core.indices import (
    CHECKED,
    SCATTERS,
    before_expansion,
    is_never_negative,
    positions,
    set_index,
)
from kitlib.passes.core.nodes import aten, calls, is_empty
from kitlib.passes.core.rewrite import Changes, graph_pass

NO_SOURCE = "added by kitlib"  # in the place of a stack trace, which would be most of a node's size
# The upper 32 bits alone then decide which is smaller. ONNX Runtime 1.26 and earlier compare the
# lower 32 bits of an int64 wrongly in Min.
_FAR = 2**32 + 1
_STRICT = (aten.index_add, aten.index_copy, aten.index_select, aten.gather, *SCATTERS)


@graph_pass
def refuse_negative_index(graph: fx.Graph) -> Changes:
    """Send a negative index that eager refuses out of range, so that the runtime raises."""
    checked: dict[fx.Node, fx.Node] = {}
    for node in calls(graph, *_STRICT):
        ((dim, index),) = positions(node)
        if is_never_negative(index) or is_empty(index):
            continue
        if index not in checked:
            emit = Emitter(node)
            checked[index] = before_expansion(emit, index, partial(_far_if_negative, emit))
        set_index(node, dim, checked[index])
        yield node, f"{index.name} may not be negative"


def _far_if_negative(emit: Emitter, index: fx.Node) -> fx.Node:
    wide = emit.cast(index, torch.int64)
    far = emit(aten.mul.Tensor, wide, _FAR)
    checked = emit(aten.minimum.default, wide, far)
    checked.meta[CHECKED] = True
    far.meta["stack_trace"] = checked.meta["stack_trace"] = NO_SOURCE
    return checked
