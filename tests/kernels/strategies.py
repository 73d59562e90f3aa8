"""Hypothesis strategies for the arguments of each operator, valid or not."""

import math

import torch
from hypothesis import strategies as st

from kitlib.kernels.operands import DTYPES

INF, NAN = math.inf, math.nan
# Each side of every vector, staging block, Triton block and index batch.
WIDTHS = [width + step for width in (8, 16, 32, 224, 256, 1024, 2048) for step in (-1, 0, 1)]

dtypes = st.sampled_from(DTYPES)
numbers = st.sampled_from(
    [0, 1, -1, 3, 200, -500, 2**40, 0.0, 0.5, -2.5, 1e6, 1e300, INF, -INF, NAN, True, False]
)
shapes = st.one_of(
    st.lists(st.sampled_from([2, 3, 1, 5, 4, 0]), max_size=4),
    st.tuples(st.sampled_from(WIDTHS)),
    st.tuples(st.integers(1, 3), st.sampled_from(WIDTHS[:15])).flatmap(st.permutations),
).map(tuple)


def values(shape, dtype, seed):
    generator = torch.Generator().manual_seed(seed)
    if dtype == torch.bool:
        return torch.rand(shape, generator=generator) < 0.5
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        choices = torch.tensor([*range(-3, 9), limits.min, limits.max]).to(dtype)
    else:  # Quarters, so that sums are exact and results can be compared for equality.
        choices = torch.tensor([*(k / 4 for k in range(-20, 21)), -0.0, INF, -INF, NAN]).to(dtype)
    return choices[torch.randint(len(choices), shape, generator=generator)].clone()


@st.composite
def laid_out(draw, tensor, writable=False):
    """The tensor as it is, or permuted in memory, or with gaps and an offset, or expanded."""
    layout = draw(st.sampled_from(["plain", "permuted", "gaps", "expanded"]))
    if layout == "permuted":
        order = draw(st.permutations(range(tensor.dim())))
        return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
    if layout == "gaps":
        return tensor.new_zeros(*tensor.shape, 2)[..., 1].copy_(tensor)
    if layout == "expanded" and tensor.dim() > 0 and tensor.numel() > 0 and not writable:
        return tensor.narrow(draw(st.integers(0, tensor.dim() - 1)), 0, 1).expand(tensor.shape)
    return tensor


@st.composite
def tensors(draw, shape, dtype=None, writable=False):
    tensor = values(shape, dtype or draw(dtypes), draw(st.integers(0, 999)))
    return draw(laid_out(tensor, writable))


@st.composite
def broadcastable(draw, shape):
    if not draw(st.booleans()):
        return shape
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([size, size, 1])) for size in kept)


@st.composite
def masks(draw, shape):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    shape = draw(broadcastable(shape))
    mask = torch.rand(shape, generator=generator) < draw(st.sampled_from([0.5, 0.05, 0.95, 0, 1]))
    if draw(st.booleans()):
        mask = mask * torch.randint(1, 256, shape, generator=generator, dtype=torch.uint8)
    return draw(laid_out(mask))


@st.composite
def operands(draw, shape, dtype):
    """A tensor that broadcasts to `shape`: of this dtype, or else of any."""
    return draw(tensors(draw(broadcastable(shape)), draw(st.sampled_from([dtype, None]))))


@st.composite
def bounds(draw, shape, dtype):
    kind = draw(st.sampled_from([operands(shape, dtype), numbers, numbers | tensors(())]))
    low, high = draw(kind), draw(kind)
    return draw(st.sampled_from([(low, high), (low, None), (None, high)]))


@st.composite
def clamp(draw):
    shape, dtype = draw(shapes), draw(dtypes)
    args = draw(operands(shape, dtype)), *draw(bounds(shape, dtype))
    if not draw(st.booleans()):
        return args, {}
    out_shape, out_dtype = draw(st.sampled_from([shape, (0,), (7,)])), draw(st.just(dtype) | dtypes)
    return args, {"out": draw(tensors(out_shape, out_dtype, writable=True))}


@st.composite
def clamp_(draw):
    shape, dtype = draw(shapes), draw(dtypes)
    return (draw(tensors(shape, dtype, writable=True)), *draw(bounds(shape, dtype))), {}


@st.composite
def where(draw):
    shape, dtype = draw(shapes), draw(dtypes)
    choice = operands(shape, dtype) | numbers
    return (draw(masks(shape)), draw(choice), draw(choice)), {}


@st.composite
def masked_fill(draw):
    shape, dtype = draw(shapes), draw(dtypes)
    return (draw(operands(shape, dtype)), draw(masks(shape)), draw(numbers | tensors(()))), {}


@st.composite
def masked_scatter(draw):
    shape, dtype = draw(shapes), draw(dtypes)
    x, mask = draw(tensors(draw(broadcastable(shape)), dtype)), draw(masks(shape))
    needed = int(torch.broadcast_tensors(x, mask)[1].count_nonzero())
    source_shape = draw(st.sampled_from([(needed,), (2, needed), shape, (max(needed - 1, 0),)]))
    return (x, mask, draw(tensors(source_shape, dtype))), {}


@st.composite
def index_add(draw):
    shape, dtype = draw(shapes), draw(dtypes)
    rank = max(len(shape), 1)
    dim = draw(st.integers(-rank, rank - 1))
    rows = shape[dim] if shape else 1
    count = (draw(st.integers(0, 12) | st.sampled_from(WIDTHS[:9])) if rows else 0) if shape else 1
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    index = torch.randint(max(rows, 1), (count,), generator=generator)
    if count and math.prod(shape) and draw(st.integers(0, 7)) == 7:
        index[-1] = draw(st.sampled_from([-1, rows]))
    index = draw(laid_out(index.to(draw(st.sampled_from([torch.int32, torch.int64])))))
    source_shape = tuple(count if d == dim % rank else size for d, size in enumerate(shape))
    args = draw(tensors(shape, dtype)), dim, index, draw(tensors(source_shape, dtype))
    return args, {"alpha": draw(st.sampled_from([1, 2, -1, 0.5, 0, True, 512]))}


@st.composite
def split_cat(draw):
    shape = draw(shapes.filter(len))
    dim = draw(st.integers(-len(shape), len(shape) - 1))
    cuts = sorted(draw(st.lists(st.integers(0, shape[dim]), max_size=5)))
    sizes = [stop - start for start, stop in zip([0, *cuts], [*cuts, shape[dim]], strict=True)]
    anything = st.lists(st.integers(-len(sizes), len(sizes)), max_size=6)
    order = draw(st.permutations(range(len(sizes))) | anything)
    return (draw(tensors(shape)), draw(st.just(sizes) | st.integers(1, 4)), order, dim), {}
