"""split_cat in Triton."""

import math
from itertools import accumulate

import triton
import triton.language as tl
from torch import Tensor

from kitlib.kernels.ops.split_cat import meta
from kitlib.kernels.triton.common import Launch, block_of_indices, block_size, index_type, locate
from kitlib.kernels.triton.layouts import merge_dims
from kitlib.kernels.triton.plans import plan_for

# The pieces are a launch's arguments, since a table of them would have to be copied to the GPU.
# Every launch has this many, so that one compiled kernel serves them all.
PIECES_PER_LAUNCH = 8


def _pack(number: int) -> int:
    """A number as one that is neither 1 nor a multiple of 16.

    Triton compiles a kernel for each pattern of those, and `do_not_specialize` skips tuples.
    """
    return 4 * number + 2


@triton.jit
def unpack(packed):
    return packed >> 2


# excerpt: begin
# A row is everything from `dim` inwards. For each piece, `starts` says where it starts
# in a row of the result, and `shifts` how far from there it lies in a row of the input.
# Both count in groups of GROUP neighbours, which a GPU loads with one instruction.
@triton.jit(do_not_specialize=["first", "width", "out_row", "n"])
def _split_cat_kernel(
    out_ptr, x_ptr, starts, shifts, first, width, out_row, outer, inner, n,
    BLOCK: tl.constexpr, INDEX: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    i = block_of_indices(BLOCK, INDEX)  # The numbers of this program's BLOCK groups.
    row, column = i // width, first + i % width
    origin = column
    for piece in tl.static_range(len(starts)):  # The last piece to have started wins.
        has_started = column >= unpack(starts[piece])
        origin = tl.where(has_started, column + unpack(shifts[piece]), origin)
    # locate() turns a position into an offset, given a shape and its strides.
    origin = locate(row, outer[0], outer[1]) + locate(origin, inner[0], inner[1])
    target = row * out_row + column
    inside, lane = (i < n)[:, None], tl.arange(0, GROUP)
    x = tl.load(x_ptr + origin[:, None] * GROUP + lane, mask=inside)
    tl.store(out_ptr + target[:, None] * GROUP + lane, x, mask=inside)
    # excerpt: end


def split_cat(input: Tensor, sizes: list[int], order: list[int], dim: int) -> Tensor:
    plan = plan_for(meta, input, sizes, order, dim)
    out = plan.allocate()
    if plan.launches is None:
        plan.launches = _launches(out, input, sizes, order, dim) if out.numel() else []
    plan.run(_split_cat_kernel, out, input)
    return out


def _launches(
    out: Tensor, input: Tensor, sizes: list[int], order: list[int], dim: int
) -> list[Launch]:
    shape, strides = input.shape, input.stride()
    dims = list(reversed(range(out.dim())))  # As the result's lie in memory, innermost first.
    if not out.is_contiguous():  # It is channels-last.
        dims.remove(1)
        dims.insert(0, 1)
    at = dims.index(dim % len(shape))
    outer_shape, (outer_strides,) = merge_dims(dims[at + 1 :], shape, strides)
    inner_shape, (inner_strides,) = merge_dims(dims[: at + 1], shape, strides)
    rows, step = math.prod(outer_shape), math.prod(shape[each] for each in dims[:at])
    group = 1
    if inner_strides == (1,):  # A row is contiguous, so neighbours can move as one, up to 128 bits.
        group = math.gcd(16 // out.element_size(), *outer_strides, *(n * step for n in sizes))
    outer = outer_shape, tuple(stride // group for stride in outer_strides)
    inner = inner_shape, inner_strides
    block, index = block_size(out) // group, index_type(max(input.numel(), out.numel()))
    options = {"BLOCK": block, "INDEX": index, "GROUP": group}

    lengths = [size * step // group for size in sizes]
    origins = list(accumulate(lengths, initial=0))[:-1]
    kept = [which for which in order if sizes[which] > 0]
    edges = list(accumulate((lengths[which] for which in kept), initial=0))
    launches = []
    for begin in range(0, len(kept), PIECES_PER_LAUNCH):
        end = min(begin + PIECES_PER_LAUNCH, len(kept))
        # If there are too few pieces, the last is repeated.
        pieces = [min(begin + k, end - 1) for k in range(PIECES_PER_LAUNCH)]
        starts = tuple(_pack(edges[k]) for k in pieces)
        shifts = tuple(_pack(origins[kept[k]] - edges[k]) for k in pieces)
        first, width = edges[begin], edges[end] - edges[begin]
        args = starts, shifts, first, width, edges[-1], outer, inner, rows * width
        launches.append(((triton.cdiv(rows * width, block),), args, options))
    return launches
