"""Runs a Triton kernel where its tensors are: compiled on a GPU, interpreted on the CPU."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from kitlib.errors import Unavailable
from kitlib.internals.triton import interpret

Grid = Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]

_SIZES = {int, tuple}

# The interpreter rewires `triton.language` for the whole process while it runs.
_language_lock = threading.RLock()


def require_triton() -> None:
    """Raise Unavailable, saying what to install, unless Triton can be imported."""
    try:
        import triton.language  # noqa: F401
    except ImportError as error:
        raise Unavailable(
            f"Triton cannot be imported ({error}). On Linux, `pip install triton`. It has no "
            'build for macOS or Windows: use backend="cpp" or a Linux container there.'
        ) from error


def launch(kernel: Any, grid: Grid, *args: Any, **kwargs: Any) -> None:
    """`kernel[grid](*args, **kwargs)`, for CPU tensors as well as GPU tensors.

    While it interprets, no other thread may compile a Triton kernel, except through this function.
    """
    require_triton()
    first = _a_tensor_of((*args, *kwargs.values()))
    with _language_lock:
        if first is None or first.is_cpu:
            interpret(kernel, grid if callable(grid) else tuple(grid), args, kwargs)
        else:
            with torch.cuda.device(first.device):
                kernel[grid](*args, **kwargs)


def _a_tensor_of(arguments: Sequence[Any]) -> Tensor | None:
    """One of a launch's tensors, if it has any. Raises unless the others are on its device."""
    first, device = None, None
    for each in arguments:
        # Most arguments are sizes, and `isinstance` is slow to say that one is not a tensor.
        if type(each) in _SIZES or not isinstance(each, Tensor):
            continue
        if first is None:
            first, device = each, each.device
        elif each.device != device:
            raise RuntimeError(
                f"A kernel's tensors must be on one device, but are on {device} and {each.device}."
            )
    return first if first is not None else next(_tensors_in(arguments), None)


def _tensors_in(values: Sequence[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, tuple):
            yield from _tensors_in(value)
        elif isinstance(value, Tensor):
            yield value
