"""A selection of no elements, as `x[mask]` is when the mask is all false.

ONNX gives every reduction of nothing a value, and it is not always eager's. The dynamo exporter's
`any` is the maximum of nothing, a large negative number, which casts to true. A mean comes out as 0
in place of NaN, and a maximum as -inf where eager raises. So the count of the reduced elements
decides: the result is unchanged unless that is 0.

The TorchScript exporter also divides by the size of an empty index, which ends the process. A read
by such an index is an empty tensor, and a scatter by it is a copy.
"""

import math

import torch
from torch import fx

from kitlib.passes.core.aliasing import first_operand
from kitlib.passes.core.editing import Emitter, replace
from kitlib.passes.core.indices import SCATTERS
from kitlib.passes.core.model_checks import only_if
from kitlib.passes.core.nodes import arguments, aten, calls, is_call, is_empty, value
from kitlib.passes.core.rewrite import Changes, graph_pass

_AVERAGES = (aten.mean, aten.var, aten.std)
_EXTREMES = (aten.amax, aten.amin, aten.max.default, aten.min.default, aten.max.dim, aten.min.dim)
_COUNTED = "kitlib_counted"  # in the meta of a reduction that this pass has dealt with


@graph_pass
def allow_empty_selection(graph: fx.Graph) -> Changes:
    """Give a reduction, a read or a scatter of no elements the result that it has in eager."""
    for node in calls(graph, aten.any, *_AVERAGES, *_EXTREMES):
        if _COUNTED in node.meta or not _may_reduce_nothing(node):
            continue
        node.meta[_COUNTED] = True
        if is_call(node, *_EXTREMES):
            emit = Emitter(node)
            node.update_arg(0, only_if(emit, first_operand(node), _has_elements(emit, node)))
            yield node, "raises if there are no elements"
        else:
            emit, users = Emitter(node.next, like=node), list(node.users)
            number = 0 if is_call(node, aten.any) else math.nan
            otherwise = emit.full([], number, value(node).dtype)
            result = emit(aten.where.self, _has_elements(emit, node), node, otherwise)
            for user in users:
                user.replace_input_with(node, result)
            yield node, f"is {number} if there are no elements"

    for read in calls(graph, aten.index.Tensor):
        if is_empty(read):
            emit, shape = Emitter(read), value(read).shape
            if all(isinstance(size, int) for size in shape):
                replace(read, emit.full(shape, 0, value(read).dtype))
                yield read, "reads nothing"

    for scatter in calls(graph, *SCATTERS):
        if is_empty(arguments(scatter)["index"]):
            replace(scatter, Emitter(scatter)(aten.clone.default, first_operand(scatter)))
            yield scatter, "writes nothing"


def _reduced_dims(reduction: fx.Node) -> list[int]:
    dims = arguments(reduction).get("dim")
    if isinstance(dims, int):
        return [dims]
    return list(dims or range(value(first_operand(reduction)).ndim))


def _may_reduce_nothing(reduction: fx.Node) -> bool:
    shape = value(first_operand(reduction)).shape
    if not shape:
        return False
    count = math.prod(shape[dim] for dim in _reduced_dims(reduction))
    if isinstance(count, int):
        return count == 0
    # A size that depends on the data has no example. Most models average over some dynamic dim of
    # an input, and those are left as they are. An input that `any` reduces may be an empty mask.
    return count.node.hint is None or is_call(reduction, aten.any)


def _has_elements(emit: Emitter, reduction: fx.Node) -> fx.Node:
    x = first_operand(reduction)
    count = emit.product(emit.size(x, dim) for dim in _reduced_dims(reduction))
    return emit(aten.gt.Scalar, emit.full([], count, torch.int64), 0)
