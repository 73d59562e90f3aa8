"""clamp in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kitlib.kernels.operands import check_overlap
from kitlib.kernels.ops.clamp import (
    Bound,
    meta,
    meta_in_place,
    meta_out,
    result_dtype,
    tensors_among,
)
from kitlib.kernels.triton.common import as_operand, block_of_indices, fetch, locate, widen
from kitlib.kernels.triton.plans import Plan, plan_for


# excerpt: begin
@triton.jit
def _clamp_kernel(
    out_ptr, x_ptr, min_ptr, max_ptr, shape, strides, n,
    BLOCK: tl.constexpr, INDEX: tl.constexpr,
):  # fmt: skip
    i = block_of_indices(BLOCK, INDEX)  # The numbers of this program's BLOCK elements.
    inside = i < n  # The last block hangs over the end.
    # locate() gives the offset of each element, in a tensor with those strides.
    # fetch() is tl.load, for an operand that may also be one number.
    x = fetch(x_ptr + locate(i, shape, strides[1]), inside, out_ptr)
    # Only NaN differs from itself, and a NaN anywhere gives NaN.
    # widen() turns 16-bit floats into float32, and leaves other dtypes alone.
    if min_ptr is not None:
        low = fetch(min_ptr + locate(i, shape, strides[2]), inside, out_ptr)
        x = tl.where((widen(x) < widen(low)) | (widen(low) != widen(low)), low, x)
    # The upper bound comes last, so it wins if the bounds cross.
    if max_ptr is not None:
        high = fetch(max_ptr + locate(i, shape, strides[3]), inside, out_ptr)
        x = tl.where((widen(high) < widen(x)) | (widen(high) != widen(high)), high, x)
    tl.store(out_ptr + locate(i, shape, strides[0]), x, mask=inside)
    # excerpt: end


def clamp(input: Tensor, min: Bound, max: Bound) -> Tensor:
    plan = plan_for(meta, input, min, max)
    return _fill(plan, plan.allocate(), input, min, max)


def clamp_(input: Tensor, min: Bound, max: Bound) -> None:
    _write(plan_for(_checked_in_place, input, min, max), input, input, min, max)


def clamp_out(input: Tensor, min: Bound, max: Bound, out: Tensor) -> None:
    meta_out(input, min, max, out)  # It may resize `out`, so it runs every time.
    _write(plan_for(_beside_out, input, min, max, out), out, input, min, max)


def _checked_in_place(input: Tensor, min: Bound, max: Bound) -> Tensor:
    meta_in_place(input, min, max)
    return _beside_out(input, min, max, input)


def _beside_out(input: Tensor, min: Bound, max: Bound, out: Tensor) -> Tensor:
    """What a plan needs of a write: the dtype in which it compares. `out` exists already."""
    return out.new_empty(0, dtype=result_dtype(input, min, max))


def _write(plan: Plan, out: Tensor, input: Tensor, min: Bound, max: Bound) -> None:
    check_overlap("clamp", out, tensors_among(input, min, max))
    if plan.dtype == out.dtype:
        _fill(plan, out, input, min, max)
    else:
        out.copy_(clamp(input, min, max))


def _fill(plan: Plan, out: Tensor, input: Tensor, min: Bound, max: Bound) -> Tensor:
    low = None if min is None else as_operand(min, plan.dtype)
    high = None if max is None else as_operand(max, plan.dtype)
    operands = [out, as_operand(input, plan.dtype), low, high]
    if plan.dtype == torch.bool:  # Bools are compared as the bytes that they are.
        operands = [x.view(torch.int8) if isinstance(x, Tensor) else x for x in operands]
    plan.run(_clamp_kernel, *operands)
    return out
