"""Checks that an exported model makes when it runs.

ONNX has no operator that asserts. But a runtime refuses to gather from outside a tensor, so a value
that must be checked is gathered from a stack of one, at position 1 if the check fails.
"""

import torch
from torch import fx

from kitlib.passes.core.editing import Emitter
from kitlib.passes.core.nodes import aten


def only_if(emit: Emitter, x: fx.Node, holds: fx.Node) -> fx.Node:
    """`x` if the 0-dim bool tensor `holds` is true. Otherwise the model raises."""
    position = emit.cast(emit(aten.logical_not.default, holds), torch.int64)
    stack = emit(aten.unsqueeze.default, x, 0)
    picked = emit(aten.index_select.default, stack, 0, emit.reshape(position, [1]))
    return emit(aten.squeeze.dim, picked, 0)


def one_for_each(emit: Emitter, values: fx.Node, dim: int, selected: fx.Node) -> fx.Node:
    """`values`, if `dim` has one entry for each true element of `selected`, or one for all."""
    length = emit.full([], emit.size(values, dim))
    count = emit(aten.sum.default, emit.cast(selected, torch.int64))
    matches, broadcasts = emit(aten.eq.Tensor, length, count), emit(aten.eq.Scalar, length, 1)
    return only_if(emit, values, emit(aten.logical_or.default, matches, broadcasts))
