"""The shapes and strides by which a kernel finds the elements of its operands."""

from torch import Tensor

Dims = tuple[int, ...]
Layout = tuple[Dims, tuple[Dims, ...]]  # A shape, and the strides of each tensor for it.


def walk(out: Tensor, *operands: Tensor | int | None) -> Layout:
    """How to visit operands that broadcast to `out`, in the order of its memory.

    Returns a shape, innermost dim first, and the strides of `out` and of each operand for it. An
    operand that is not a tensor has strides of 0.
    """
    strides = [
        each.expand(out.shape).stride() if isinstance(each, Tensor) else (0,) * out.dim()
        for each in (out, *operands)
    ]
    return merge_dims(sorted(range(out.dim()), key=out.stride), out.shape, *strides)


def merge_dims(dims: list[int], shape: Dims, *strides: Dims) -> Layout:
    """The layout that visits `dims`, innermost first, of tensors with this shape and these strides.

    Dims that no tensor tells apart become one, so for contiguous tensors `locate` divides nothing.
    """
    sizes: list[int] = []
    merged: list[list[int]] = []
    for dim in dims:
        size, steps = shape[dim], [each[dim] for each in strides]
        if size == 1:
            continue
        if sizes and steps == [step * sizes[-1] for step in merged[-1]]:
            sizes[-1] *= size
        else:
            sizes.append(size)
            merged.append(steps)
    if not sizes:
        return (1,), ((0,),) * len(strides)
    return tuple(sizes), tuple(zip(*merged, strict=True))
