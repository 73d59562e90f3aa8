"""index_add in Triton. Atomic additions land in any order, so it sorts the index instead."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from kitlib.kernels.operands import Number, wrap_dim
from kitlib.kernels.ops.index_add import meta
from kitlib.kernels.triton.common import (
    as_operand,
    block_of_indices,
    from_bits,
    launch_over,
    narrow,
    widen,
)

# The most additions that one program makes in a row. Longer runs are summed as a tree.
LONGEST_RUN = 64


@triton.jit
def _add_scaled(total, alpha, addend):
    # On bools, + wraps around like any integer's, where PyTorch's is "or".
    return total | (alpha & addend) if total.dtype == tl.int1 else total + alpha * addend


# excerpt: begin
# `order` is the stable sort of the index, and row r gets the source rows from
# order[starts[r]] up to order[starts[r + 1]]. Each element of the result has one owner,
# which adds them in that order. widen() and narrow() let 16-bit floats sum in float32.
@triton.jit(do_not_specialize=["alpha"])
def _index_add_kernel(
    out_ptr, x_ptr, source_ptr, order_ptr, starts_ptr, alpha, rows, width, strides,
    n, BLOCK: tl.constexpr, INDEX: tl.constexpr,
):  # fmt: skip
    i = block_of_indices(BLOCK, INDEX)  # The numbers of this program's BLOCK elements.
    inside = i < n
    outer, row, column = i // width // rows, i // width % rows, i % width
    start = tl.load(starts_ptr + row, mask=inside, other=0)
    count = tl.load(starts_ptr + row + 1, mask=inside, other=0) - start
    source_ptr += outer.to(tl.int64) * strides[0] + column.to(tl.int64) * strides[2]

    total = widen(tl.load(x_ptr + i, mask=inside))
    factor = widen(from_bits(alpha, source_ptr))
    for turn in range(tl.max(count)):
        active = turn < count
        position = tl.load(order_ptr + start + turn, mask=active, other=0)
        addend = widen(tl.load(source_ptr + position * strides[1], mask=active))
        added = _add_scaled(total, factor, addend)  # total + factor * addend
        total = tl.where(active, added, total)
    tl.store(out_ptr + i, narrow(total, out_ptr), mask=inside)
    # excerpt: end


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Number) -> Tensor:
    out = meta(input, dim, index, source, alpha)
    dim, shape = wrap_dim(dim, out.dim()), out.shape or (1,)
    outer, rows, width = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    targets, order = index.to(out.device).reshape(-1).sort(stable=True)
    starts, longest = _find_runs(targets, rows)
    if source.numel() == 0 and out.dim() > 1:  # As in eager, which then ignores even a bad alpha.
        return out.copy_(input)

    source = source.to(out.device).reshape(outer, len(order), width)
    while longest > LONGEST_RUN:
        source, targets = _sum_parts_of_runs(source, order, targets, starts, alpha)
        order, alpha = torch.arange(len(targets), device=out.device), 1
        starts, longest = _find_runs(targets, rows)
    return _add_runs(out, input.to(out.device).contiguous(), source, order, starts, alpha)


def _find_runs(targets: Tensor, rows: int) -> tuple[Tensor, int]:
    """Where each row's run starts in the sorted index, and the length of the longest."""
    edges = torch.arange(rows + 1, device=targets.device)
    starts = torch.searchsorted(targets, edges)
    longest = starts.diff(prepend=starts[:1]).max()
    below, within, length = torch.stack([starts[0], starts[-1], longest]).tolist()  # One wait.
    if below > 0 or within < len(targets):
        outside = int(targets[0 if below > 0 else -1])
        raise IndexError(
            f"index_add: index {outside} is out of range for a dimension of size {rows}"
        )
    return starts, length


def _sum_parts_of_runs(
    source: Tensor, order: Tensor, targets: Tensor, starts: Tensor, alpha: Number
) -> tuple[Tensor, Tensor]:
    """One level of the tree: a shorter source, and its sorted index, with the same total."""
    positions = torch.arange(len(targets) + 1, device=targets.device)
    positions[:-1] -= starts[targets]
    positions[-1] = 0
    cuts = (positions % LONGEST_RUN == 0).nonzero().flatten()
    dtype = torch.promote_types(source.dtype, torch.float32) if source.is_floating_point() else None
    sums = source.new_zeros(source.size(0), len(cuts) - 1, source.size(2), dtype=dtype)
    return _add_runs(sums, sums, source, order, cuts, alpha), targets[cuts[:-1]]


def _add_runs(
    out: Tensor, x: Tensor, source: Tensor, order: Tensor, starts: Tensor, alpha: Number
) -> Tensor:
    sizes = (len(starts) - 1, source.size(2), source.stride())
    operands = (out, x, source, order, starts, as_operand(alpha, source.dtype))
    # A fused multiply-add would round differently from the C++ kernel.
    launch_over(out, _index_add_kernel, *operands, *sizes, enable_fp_fusion=False)
    return out
