"""where in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from kitlib.kernels.ops.where import meta
from kitlib.kernels.triton.common import as_operand, block_of_indices, fetch, locate, on_device_of
from kitlib.kernels.triton.plans import plan_for


# excerpt: begin
@triton.jit
def _where_kernel(
    out_ptr, condition_ptr, x_ptr, y_ptr, shape, strides, n,
    BLOCK: tl.constexpr, INDEX: tl.constexpr,
):  # fmt: skip
    i = block_of_indices(BLOCK, INDEX)  # The numbers of this program's BLOCK elements.
    inside = i < n  # The last block hangs over the end.
    # locate() gives the offset of each element, in a tensor with those strides.
    byte = tl.load(condition_ptr + locate(i, shape, strides[1]), mask=inside)
    # fetch() is tl.load, for an operand that may also be one number.
    x = fetch(x_ptr + locate(i, shape, strides[2]), inside, out_ptr)
    y = fetch(y_ptr + locate(i, shape, strides[3]), inside, out_ptr)
    # The condition is loaded as the number that it is. Only comparing makes it a mask.
    tl.store(out_ptr + i, tl.where(byte != 0, x, y), mask=inside)
    # excerpt: end


def where(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    plan = plan_for(meta, condition, input, other)
    out, x, y = plan.allocate(), as_operand(input, plan.dtype), as_operand(other, plan.dtype)
    plan.run(_where_kernel, out, on_device_of(out, condition), x, y)
    return out
