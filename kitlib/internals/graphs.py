"""What reading and editing an FX graph needs of PyTorch: operators, schemas and fake tensors.

Run on torch 2.11, 2.13 and 2.16.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch._prims_common import is_contiguous_or_false, suggest_memory_format
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_map_only

__all__ = [
    "HigherOrderOperator",
    "OpOverload",
    "OpOverloadPacket",
    "is_contiguous_or_false",
    "suggest_memory_format",
    "tree_map_only",
    "unset_fake_temporarily",
]


def schema(operator: OpOverload) -> torch.FunctionSchema:
    return operator._schema


def storage_key(tensor: torch.Tensor) -> int:
    """The same number for tensors that share memory, fake ones too, which have no address."""
    return tensor.untyped_storage()._cdata


def is_inside_a_transform(tensor: torch.Tensor) -> bool:
    """Whether `vmap` or `grad` has wrapped it."""
    return torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def builtin_of_a_submodule(name: str) -> Callable[..., Any] | None:
    """The function of that name behind `torch.nn.functional`, `torch.linalg` or `torch.special`."""
    homes = torch._C._nn, torch._C._linalg, torch._C._special  # type: ignore[attr-defined]
    return next((getattr(home, name) for home in homes if hasattr(home, name)), None)


@contextmanager
def faking_like(tensor: torch.Tensor) -> Iterator[None]:
    """A block whose operators make fake tensors that belong to the same graph as `tensor`."""
    mode = getattr(tensor, "fake_mode", None) or detect_fake_mode()
    with mode or torch.no_grad(), enable_python_dispatcher():
        yield


def trace_with_fakes(fn: Callable[..., Any], args: Any, dynamic: bool) -> fx.GraphModule:
    """The ATen graph of `fn(*args)`, which may also read real tensors such as a model's weights."""
    mode: Any = "symbolic" if dynamic else "fake"
    return make_fx(fn, tracing_mode=mode, _allow_non_fake_inputs=True)(*args)


def trace_a_real_run(fn: Callable[..., Any], args: Any) -> fx.GraphModule:
    """The ATen calls that `fn(*args)` makes as it really runs. Whatever Python reads is frozen."""
    module = make_fx(fn, pre_dispatch=True, _error_on_data_dependent_ops=False)(*args)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module
