"""masked_fill in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from kitlib.kernels.operands import Number
from kitlib.kernels.ops.masked_fill import meta
from kitlib.kernels.triton.common import as_operand, block_of_indices, fetch, locate, on_device_of
from kitlib.kernels.triton.plans import plan_for


# excerpt: begin
@triton.jit
def _masked_fill_kernel(
    out_ptr, x_ptr, mask_ptr, value_ptr, shape, strides, n,
    BLOCK: tl.constexpr, INDEX: tl.constexpr,
):  # fmt: skip
    i = block_of_indices(BLOCK, INDEX)  # The numbers of this program's BLOCK elements.
    inside = i < n  # The last block hangs over the end.
    # locate() gives the offset of each element, in a tensor with those strides.
    x = tl.load(x_ptr + locate(i, shape, strides[1]), mask=inside)
    byte = tl.load(mask_ptr + locate(i, shape, strides[2]), mask=inside)
    # fetch() is tl.load, for an operand that may also be one number.
    value = fetch(value_ptr + locate(i, shape, strides[3]), inside, out_ptr)
    tl.store(out_ptr + i, tl.where(byte != 0, value, x), mask=inside)
    # excerpt: end


def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    plan = plan_for(meta, input, mask, value)
    if isinstance(value, Tensor) and (value.dtype != plan.dtype or value.device != plan.device):
        value = value.item()  # To be checked like a number, where a cast would wrap around.
    out, fill = plan.allocate(), as_operand(value, plan.dtype)
    plan.run(_masked_fill_kernel, out, on_device_of(out, input), on_device_of(out, mask), fill)
    return out
