"""Copies of values that can be compared later, and sent from one Python to another."""

from __future__ import annotations

import enum
import types
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import torch

from .calls import Call
from .trees import SCALARS, key_name, walk

UNREADABLE: Any = object()
_NAMED = (type, types.ModuleType, types.BuiltinFunctionType)
_PRINTED_WHOLE = (enum.Enum, torch.dtype, torch.layout, torch.memory_format)


def plain(leaf: Any) -> Any:
    """A dense tensor of its own, a scalar, text that stands for the value, or else UNREADABLE."""
    if isinstance(leaf, (np.ndarray, np.generic)):
        return torch.as_tensor(leaf.copy()) if leaf.dtype.kind in "biufc" else str(leaf.tolist())
    if isinstance(leaf, torch.Tensor):
        return _plain_tensor(leaf.detach())
    if isinstance(leaf, SCALARS) and not isinstance(leaf, enum.Enum):
        return leaf
    if isinstance(leaf, _NAMED) or (isinstance(leaf, types.FunctionType) and not leaf.__closure__):
        return f"<{getattr(leaf, '__qualname__', leaf.__name__)}>"
    is_value = isinstance(leaf, _PRINTED_WHOLE) or type(leaf).__eq__ is not object.__eq__
    return repr(leaf) if is_value and " at 0x" not in repr(leaf) else UNREADABLE


def _plain_tensor(tensor: torch.Tensor) -> Any:
    if tensor.device.type == "meta":
        return UNREADABLE
    if getattr(tensor, "is_nested", False):
        return torch.cat([piece.reshape(-1) for piece in tensor.unbind()]).cpu()
    if is_dense(tensor) and _overruns_its_memory(tensor):  # reading it could crash
        return f"a view of shape {list(tensor.shape)} that reaches past the end of its memory"
    tensor = tensor.cpu()
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor.clone() if tensor.layout == torch.strided else tensor.to_dense()


def _overruns_its_memory(tensor: torch.Tensor) -> bool:
    if not tensor.numel() or not hasattr(tensor, "untyped_storage"):
        return False
    last = sum((size - 1) * tensor.stride(dim) for dim, size in enumerate(tensor.shape))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    return needed > tensor.untyped_storage().nbytes()


def is_dense(tensor: torch.Tensor) -> bool:
    """Does it have strides, over memory of its own?"""
    wraps_others = getattr(tensor, "is_nested", False) or hasattr(tensor, "__tensor_flatten__")
    return tensor.layout == torch.strided and not wraps_others


def kind_of(part: Any) -> str:
    """What is true of a part of an output, apart from the values in it."""
    name = type(part).__name__
    if isinstance(part, torch.Tensor):
        facts = {
            f"on {part.device}": part.device.type != "cpu",
            f"in {part.layout}": part.layout != torch.strided,
            "that requires grad": part.requires_grad,
        }
        return " ".join([name, *(fact for fact in facts if facts[fact])])
    if isinstance(part, (np.ndarray, np.generic)):
        return "ndarray"  # Dynamo documents that it returns NumPy's scalars as arrays
    if isinstance(part, Mapping):
        return f"{name} of [{', '.join(key_name(key, i) for i, key in enumerate(part))}]"
    is_builtin = isinstance(part, Sized) and type(part).__module__ in ("builtins", "collections")
    return f"{name} of {len(part)}" if is_builtin and not isinstance(part, str) else name


def state_of(call: Call, copies: dict[int, Any]) -> dict[str, Any]:
    """Everything that the call could change, as it is now.

    `copies` keeps the last copy of each tensor, which serves again if the tensor still equals it.
    """
    found: dict[str, Any] = {
        "torch.is_grad_enabled()": torch.is_grad_enabled(),
        "torch.get_default_dtype()": str(torch.get_default_dtype()),
    }
    for name, root in {**call.owners(), "args": call.args, "kwargs": call.kwargs}.items():
        for path, part, opened in walk(root, name, private=False):
            if not isinstance(part, torch.Tensor):
                found[path] = kind_of(part) if opened else plain(part)
            else:
                if not _same_bytes(part, copies.get(id(part))):
                    copies[id(part)] = plain(part)
                found[path] = copies[id(part)]
                found[f"{path}.requires_grad"] = part.requires_grad
                if part.is_leaf and part.grad is not None:
                    found[f"{path}.grad"] = plain(part.grad)
    return {path: value for path, value in found.items() if value is not UNREADABLE}


def _same_bytes(tensor: torch.Tensor, copy: Any) -> bool:
    """A quick test, which may say no of equal tensors."""
    is_simple = type(tensor) in (torch.Tensor, torch.nn.Parameter) and is_dense(tensor)
    if not (is_simple and isinstance(copy, torch.Tensor) and tensor.device == copy.device):
        return False
    if (tensor.shape, tensor.dtype) != (copy.shape, copy.dtype) or _overruns_its_memory(tensor):
        return False
    try:  # eight bytes at a time
        a, b = (x.detach().view(-1).view(torch.int64) for x in (tensor, copy))
    except (RuntimeError, TypeError):
        return False
    return torch.equal(a, b)


def identical(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if not (isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)):
        return type(a) is type(b) and (a == b or (a != a and b != b))
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    a, b = (x if x.layout == torch.strided else x.to_dense() for x in (a, b))
    return bool((a == b).all() or ((a == b) | ((a != a) & (b != b))).all())
