"""A function with its arguments, and private copies of both."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import dis
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .trees import tensors


@dataclasses.dataclass(frozen=True)
class Call:
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    gradients: bool = False

    @classmethod
    def of(cls, fn: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None = None) -> Call:
        """`args` is a tuple or list of arguments, a mapping of keywords, or one argument."""
        if isinstance(args, Mapping):
            return cls(fn, (), {**args, **(kwargs or {})})
        args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
        return cls(fn, args, dict(kwargs or {}))

    def arguments(self) -> dict[str, torch.Tensor]:
        return {**tensors(self.args, "args"), **tensors(self.kwargs, "kwargs")}

    def owners(self) -> dict[str, Any]:
        """The model, and whatever else `fn` reaches that holds tensors, by name."""
        captured = {variable.name: variable.get() for variable in _captured(self.fn, set())}
        if isinstance(self.fn, functools.partial):
            captured.update({f"bound[{index}]": arg for index, arg in enumerate(self.fn.args)})
            captured.update(self.fn.keywords)
        fn = self.fn.func if isinstance(self.fn, functools.partial) else self.fn
        model = getattr(fn, "__self__", fn)
        return {"self" if "model" in captured else "model": model, **captured}

    def inputs(self) -> dict[str, torch.Tensor]:
        """Every tensor that the call could read or write."""
        found = self.arguments()
        for name, owner in self.owners().items():
            found.update(tensors(owner, name))
        return found


@contextlib.contextmanager
def private_copy(
    call: Call, convert: Callable[[torch.Tensor], torch.Tensor] | None = None
) -> Iterator[Call]:
    """A deep copy that keeps strides and shared memory. `convert` is applied to its floats.

    A function cannot be copied, so the variables that it captures point at copies for a while.
    """
    inputs = list(call.inputs().values())
    memo: dict[int, Any] = _converted(inputs, convert) if convert else {}
    for tensor in inputs:
        if not tensor.is_leaf and id(tensor) not in memo:  # deepcopy refuses these
            memo[id(tensor)] = tensor.detach().requires_grad_().clone()
    variables = _captured(call.fn, set())
    originals = [variable.get() for variable in variables]
    copied, replacements = copy.deepcopy((call, originals), memo)
    try:
        for index, variable in enumerate(variables):
            variable.set(replacements[index])
        yield copied
    finally:
        for index, variable in enumerate(variables):
            variable.set(originals[index])


def _converted(
    inputs: list[torch.Tensor], convert: Callable[[torch.Tensor], torch.Tensor]
) -> dict[int, torch.Tensor]:
    """Convert whole buffers, not tensors, so that views of one buffer stay views of one."""
    buffers: dict[Any, list[torch.Tensor]] = {}
    for tensor in inputs:
        if tensor.is_floating_point() and tensor.layout == torch.strided:
            start = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
            key = (start if tensor.numel() else id(tensor), tensor.dtype)
            buffers.setdefault(key, []).append(tensor)
    converted = {}
    for views in buffers.values():
        buffer = convert(whole_buffer(views).clone())
        for view in views:
            new = buffer.as_strided(view.shape, view.stride(), view.storage_offset()).detach()
            if isinstance(view, torch.nn.Parameter):
                new = torch.nn.Parameter(new)
            new.requires_grad_(view.requires_grad)
            converted[id(view)] = new if view.is_leaf else new.clone()
    return converted


def whole_buffer(views: list[torch.Tensor]) -> torch.Tensor:
    """The memory under these views of one storage, as a flat tensor."""
    ends = [
        view.storage_offset() + 1 + sum((n - 1) * view.stride(d) for d, n in enumerate(view.shape))
        for view in views
        if view.numel()
    ]
    return views[0].detach().as_strided((max(ends, default=0),), (1,), 0)


@dataclasses.dataclass
class _Variable:
    name: str
    get: Callable[[], Any]
    set: Callable[[Any], None]


def _captured(fn: Any, seen: set[int]) -> list[_Variable]:
    """The closure cells and globals through which `fn` and its helpers reach tensors."""
    if isinstance(fn, torch.nn.Module):
        fn = fn.forward
    fn = fn.func if isinstance(fn, functools.partial) else getattr(fn, "__func__", fn)
    if not inspect.isfunction(fn) or id(fn) in seen:
        return []
    seen.add(id(fn))
    found = []
    for variable in _variables(fn):
        try:
            value = variable.get()
        except (KeyError, ValueError):  # a builtin, or an empty cell
            continue
        if inspect.isfunction(value):
            if value.__globals__ is fn.__globals__ or value is getattr(fn, "__wrapped__", None):
                found += _captured(value, seen)
        elif tensors(getattr(value, "__self__", value), ""):
            found.append(variable)
    return found


def _variables(fn: types.FunctionType) -> Iterator[_Variable]:
    bind = functools.partial
    for index, cell in enumerate(fn.__closure__ or ()):
        get, put = bind(getattr, cell, "cell_contents"), bind(setattr, cell, "cell_contents")
        yield _Variable(fn.__code__.co_freevars[index], get, put)
    scope = fn.__globals__
    for name in sorted(_global_names(fn.__code__)):
        yield _Variable(name, bind(scope.__getitem__, name), bind(scope.__setitem__, name))


def _global_names(code: types.CodeType) -> set[str]:
    names = {op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    for constant in code.co_consts:
        if inspect.iscode(constant):
            names |= _global_names(constant)
    return names
