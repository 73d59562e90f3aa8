"""A product of bytes or of other integers, for ONNX Runtime.

The runtime's ReduceProd goes through float64, so it rounds past 2^53, which seven bytes can reach.
Eager is exact, and wraps around past 2^63. So does the runtime's Mul, in any order, so a product of
a known length multiplies its two halves until one element is left. A product whose length is known
only when the model runs stays as it is, and raises if it may have been rounded.
"""

import torch
from torch import fx

from kitlib.passes.core.aliasing import first_operand
from kitlib.passes.core.editing import Emitter, replace
from kitlib.passes.core.model_checks import only_if
from kitlib.passes.core.nodes import arguments, aten, calls, is_empty, value
from kitlib.passes.core.rewrite import Changes, graph_pass

_EXACT_BELOW = 2**53
_GUARDED = "kitlib_guarded"  # in the meta of a product whose result is checked


@graph_pass
def multiply_exactly(graph: fx.Graph) -> Changes:
    """Multiply integers in pairs, or else raise where the runtime would round their product."""
    for node in calls(graph, aten.prod):
        x, dtype = first_operand(node), value(node).dtype
        if dtype not in (torch.int32, torch.int64) or value(x).dtype == torch.bool:
            continue
        if _GUARDED in node.meta or is_empty(x) or value(x).ndim == 0:
            continue
        emit, given = Emitter(node), arguments(node)
        factors, dim = emit.cast(emit.cast(x, dtype), torch.int64), given.get("dim", 0)
        if "dim" not in given:
            factors = emit.reshape(factors, [emit.product(emit.shape(x))])
        if isinstance(value(factors).shape[dim], int):
            product, change = _in_pairs(emit, factors, dim), "multiplies in pairs"
        else:
            product, change = _guarded(emit, factors, dim), "raises if it passes 2^53"
        if not given.get("keepdim"):
            product = emit(aten.squeeze.dim, product, dim)
        replace(node, emit.cast(product, dtype))
        yield node, change


def _in_pairs(emit: Emitter, factors: fx.Node, dim: int) -> fx.Node:
    while (length := value(factors).shape[dim]) > 1:
        half = length // 2
        left = emit(aten.slice.Tensor, factors, dim, 0, half)
        right = emit(aten.slice.Tensor, factors, dim, half, 2 * half)
        products = emit(aten.mul.Tensor, left, right)
        if length % 2:
            last = emit(aten.slice.Tensor, factors, dim, length - 1, length)
            products = emit(aten.cat.default, [products, last], dim)
        factors = products
    return factors


def _guarded(emit: Emitter, factors: fx.Node, dim: int) -> fx.Node:
    product = emit(aten.prod.dim_int, factors, dim, True)
    product.meta[_GUARDED] = True
    above = emit(aten.gt.Scalar, product, -_EXACT_BELOW)
    below = emit(aten.lt.Scalar, product, _EXACT_BELOW)
    is_exact = emit(aten.all.default, emit(aten.logical_and.default, above, below))
    return only_if(emit, product, is_exact)
