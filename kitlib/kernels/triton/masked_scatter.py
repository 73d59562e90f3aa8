"""masked_scatter in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kitlib.kernels.ops.masked_scatter import meta
from kitlib.kernels.triton.common import block_of_indices, block_size, launch_over, locate
from kitlib.kernels.triton.layouts import walk


# excerpt: begin
# block_of_indices() numbers this program's elements, and locate() finds their offsets.
@triton.jit
def _count_kernel(
    counts_ptr, mask_ptr, shape, strides, n, BLOCK: tl.constexpr, INDEX: tl.constexpr
):  # fmt: skip
    i = block_of_indices(BLOCK, INDEX)
    chosen = tl.load(mask_ptr + locate(i, shape, strides[2]), mask=i < n, other=0) != 0
    tl.store(counts_ptr + tl.program_id(0), tl.sum(chosen.to(tl.int32)))


# Between the two, a running sum of the counts gives each block its start in the source.
@triton.jit
def _masked_scatter_kernel(
    out_ptr, x_ptr, mask_ptr, source_ptr, starts_ptr, shape, strides, n,
    BLOCK: tl.constexpr, INDEX: tl.constexpr,
):  # fmt: skip
    i = block_of_indices(BLOCK, INDEX)
    chosen = tl.load(mask_ptr + locate(i, shape, strides[2]), mask=i < n, other=0) != 0
    rank = tl.cumsum(chosen.to(tl.int32)) - 1  # Among this block's chosen elements.
    start = tl.load(starts_ptr + tl.program_id(0))
    new = tl.load(source_ptr + start + rank, mask=chosen)
    old = tl.load(x_ptr + locate(i, shape, strides[1]), mask=i < n)
    tl.store(out_ptr + i, tl.where(chosen, new, old), mask=i < n)
    # excerpt: end


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    out = meta(input, mask, source)
    input, mask, source = (tensor.to(out.device) for tensor in (input, mask, source))
    layout = walk(out, input, mask)

    blocks = triton.cdiv(out.numel(), block_size(out))
    starts = torch.zeros(blocks + 1, dtype=torch.int64, device=out.device)
    launch_over(out, _count_kernel, starts[1:], mask, *layout)
    needed = int(starts.cumsum_(0)[-1])
    if needed > source.numel():
        raise RuntimeError(
            f"masked_scatter: the mask selects {needed} elements, "
            f"but the source has only {source.numel()}"
        )
    pointers = (out, input, mask, source.contiguous(), starts)
    launch_over(out, _masked_scatter_kernel, *pointers, *layout)
    return out
