"""The operators that passes put into a graph. Plain Python: nothing here needs a compiler."""

import torch

_library = torch.library.Library("kitlib_passes", "DEF")
_library.define("snapshot(Tensor x) -> Tensor")
_library.define("copy_bytes(Tensor x, ScalarType dtype) -> Tensor")
_library.define("checked_index(Tensor index, SymInt size, bool wraps) -> Tensor")


class BadIndex(IndexError, RuntimeError):
    """Eager raises one or the other, depending on the kernel that it picks."""


def _snapshot(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


def _copy_bytes(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return x.view(torch.uint8).clone().view(dtype)


def _checked_index(index: torch.Tensor, size: int, wraps: bool) -> torch.Tensor:
    if index.numel():
        lowest = -size if wraps else 0
        low, high = index.aminmax()
        if not index.is_cpu:  # reading the answer back would stall the device
            torch._assert_async((low >= lowest) & (high < size), "index out of range")
        elif low.item() < lowest or high.item() >= size:
            bad = low if low < lowest else high
            raise BadIndex(f"index out of range: {bad} is out of bounds for a dim of size {size}")
    return index.clone()


_library.impl("snapshot", _snapshot, "CompositeExplicitAutograd")
_library.impl("copy_bytes", _copy_bytes, "CompositeExplicitAutograd")
_library.impl("checked_index", _checked_index, "CompositeExplicitAutograd")
torch.library.register_fake("kitlib_passes::snapshot", torch.empty_like, lib=_library)
torch.library.register_fake(
    "kitlib_passes::copy_bytes", lambda x, dtype: torch.empty_like(x, dtype=dtype), lib=_library
)
torch.library.register_fake(
    "kitlib_passes::checked_index", lambda index, *_: torch.empty_like(index), lib=_library
)

snapshot = torch.ops.kitlib_passes.snapshot.default
copy_bytes = torch.ops.kitlib_passes.copy_bytes.default
checked_index = torch.ops.kitlib_passes.checked_index.default
