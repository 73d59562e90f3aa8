"""What the kit's operators need of the dispatcher, beyond `torch.library`.

Run on torch 2.11, 2.13 and 2.16.
"""

import functools
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

Kernel = Callable[..., Any]  # It takes the dispatcher's keys, and then the operator's arguments.


def autograd_kernel(
    op: Any, backward: Callable[..., Any] | None, setup_context: Callable[..., None] | None
) -> Kernel:
    """The kernel that `torch.library.register_autograd` would register."""
    from torch._library.autograd import Info, make_autograd_impl

    return make_autograd_impl(op, Info(backward, setup_context))


def call_below_version_counting(op: Any, keys: Any, *args: Any) -> Any:
    """How a kernel for the ADInplaceOrView key passes its call on."""
    return op.redispatch(keys & torch._C._after_ADInplaceOrView_keyset, *args)


def without_version_counting() -> AbstractContextManager[Any]:
    """In this block, writes to tensors are not counted, and autograd records nothing."""
    return torch._C._AutoDispatchBelowADInplaceOrView()


def _keys(*names: str) -> int:
    keys = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names]
    return functools.reduce(operator.or_, keys).raw_repr()


_CPU, _CUDA = _keys("CPU", "AutogradCPU"), _keys("CUDA", "AutogradCUDA")
_WRITES = _keys("ADInplaceOrView")
_PLAIN = {keys | writes for keys in (_CPU, _CUDA, _CPU | _CUDA) for writes in (0, _WRITES)}


def is_plain_call(keys: Any) -> bool:
    """Whether an Autograd kernel's `keys` lead only to the count of writes and to the device.

    A subclass, a mode, a transform or a sparse tensor would each add a key. A tangent adds none.
    """
    return keys.raw_repr() in _PLAIN and forward_ad._current_level < 0


def is_under_func_transform() -> bool:
    """Whether this runs inside vmap, grad or another transform of `torch.func`."""
    return torch._C._are_functorch_transforms_active()


def require(condition: Any, message: Callable[[], str]) -> None:
    """Raise unless `condition` holds. A symbolic one is checked when the graph runs."""
    torch._check(condition, message)


def memory_format_of(tensor: Tensor) -> torch.memory_format:
    """Channels-last or contiguous, as C++'s `Tensor::suggest_memory_format` decides."""
    from torch._prims_common import suggest_memory_format

    return suggest_memory_format(tensor)
