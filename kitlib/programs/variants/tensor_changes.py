"""The dtypes, shapes and layouts that the kit tries in place of a program's own.

A change is written once, as the Python that follows a tensor. `data_variants` puts that text into a
case file, and `further_calls` evaluates it on a live argument.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import torch

Key = TypeVar("Key")

DTYPES = ("float32", "float64", "int64", "float16", "uint8", "bool", "int8", "bfloat16", "int32")
PAST_A_VECTOR = 17  # elements, which give a vectorised loop both a body and a tail
# Each keeps the values, and with them a failure that needs those very values.
RANKS = {
    "one more dim in front": "[None]",
    "one more dim behind": "[..., None].repeat_interleave(2, -1)",
    "no dims": ".flatten()[-1]",
    "one dim less": "[..., -1]",
    "one dim": ".flatten()",
}
SIZES = {
    "a first dim of 1": "[-1:]",
    "a last dim past a vector's width": f".repeat_interleave({PAST_A_VECTOR}, -1)",
    "a longer first dim": ".repeat_interleave(3, 0)",
    "a last dim of 1": "[..., -1:]",
    "no elements": "[..., :0]",
}
LAYOUTS = {
    "dimensions in another order in memory": ".mT.contiguous().mT",
    "channels last": ".contiguous(memory_format=torch.channels_last)",
    "contiguous memory": ".contiguous()",
    "gaps between elements": ".repeat_interleave(2, -1)[..., ::2]",
}


def usual_dtype(dtype: torch.dtype) -> torch.dtype:
    """The one of its sort that PyTorch's own tests use most."""
    return torch.float32 if dtype.is_floating_point else torch.int64


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def in_layout(tensor: torch.Tensor, layout: str) -> torch.Tensor | None:
    """The tensor in one of `LAYOUTS`. None if it has that layout already, or cannot have it."""
    try:
        moved = eval(f"tensor{LAYOUTS[layout]}", {"torch": torch, "tensor": tensor.detach()})
    except (RuntimeError, IndexError):  # it has the wrong number of dims
        return None
    long_dims = [dim for dim, size in enumerate(tensor.shape) if size > 1]
    if all(moved.stride(dim) == tensor.stride(dim) for dim in long_dims):
        return None
    return moved.detach()


def equal_axes(
    shapes: Mapping[Key, Sequence[int]],
) -> Iterator[tuple[int, list[list[tuple[Key, int]]]]]:
    """Each size, and the groups of axes of that size which may have to change together.

    An axis is a tensor's key and one of its dims. The first group has them all. Sizes can be equal
    by chance, as a batch and a width may be, so those at each dim follow as smaller groups.
    """
    by_size: dict[int, list[tuple[Key, int]]] = {}
    for key, shape in shapes.items():
        for dim, size in enumerate(shape):
            by_size.setdefault(size, []).append((key, dim))
    for size, axes in by_size.items():
        groups = [axes]
        dims = sorted({dim for _, dim in axes})
        if len(dims) > 1:
            groups += [[axis for axis in axes if axis[1] == dim] for dim in dims]
        yield size, groups
