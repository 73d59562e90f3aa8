"""Copy the user's objects, so that a run sees what they hold and cannot write to them.

`copy.deepcopy` asks each object how to copy it. An answer that was written for saving to disk may
drop an attribute, share one with the original, or change the original. So containers and objects
are rebuilt here from what they really hold, and none of the user's methods is called.
"""

from __future__ import annotations

import collections
import copy
import enum
import functools
import io
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .trees import SCALARS, container_class, is_library, slots_of, tensors, walk

# A bare `object()` is a marker, which is recognised by its identity.
_CONSTANT_TYPES = (*SCALARS, bytes, object)
_NAMES = (type, enum.Enum, types.ModuleType)


class Uncopyable(Exception):
    """A copy would differ from the original, or could not keep a run from writing to it."""


class Copier:
    """Makes one copy of each object, so that what the originals share, the copies share too."""

    def __init__(self, contents: dict[int, torch.Tensor] | None = None) -> None:
        """`contents` gives new data for some tensors, by their ids. They keep their attributes."""
        self._contents = contents or {}
        self._memo: dict[int, Any] = {}  # each copy by its original's id, as deepcopy keeps them
        self._originals: list[Any] = []  # kept alive, so that no id is used twice

    def use(self, original: Any, substitute: Any) -> Any:
        """From now on, `substitute` is the copy of `original`."""
        self._memo[id(original)] = substitute
        self._originals.append(original)
        return substitute

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._memo:
            return self._memo[id(value)]
        if kind in _CONSTANT_TYPES or issubclass(kind, _NAMES):
            return value
        if issubclass(kind, torch.Tensor):
            return self._tensor(value)
        if kind is np.ndarray:
            return self.use(value, self._array(value))
        if kind is weakref.ref:
            return value if value() is None else weakref.ref(self.copy(value()))
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.MethodType:
            return types.MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if kind is types.BuiltinMethodType:  # such as `log.append`
            owner = value.__self__
            is_data = container_class(type(owner)) or isinstance(owner, torch.Tensor)
            return getattr(self.copy(owner), value.__name__) if is_data else value
        if kind is functools.partial:
            new = kind(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
            return self._with_attributes(value, self.use(value, new))
        if _needs_rebuilding(value) and _can_be_rebuilt(kind):
            return self._rebuilt(value)
        return self._copied_by_its_class(value)

    def _rebuilt(self, value: Any) -> Any:
        kind, base = type(value), _base_of(type(value))
        if base in (tuple, frozenset):
            items = [self.copy(item) for item in base.__iter__(value)]
            if id(value) in self._memo:  # one of its items led back to it
                return self._memo[id(value)]
            return self._with_attributes(value, self.use(value, base.__new__(kind, items)))
        new = self.use(value, base.__new__(kind))
        if issubclass(base, dict):
            for key, item in base.items(value):
                base.__setitem__(new, self.copy(key), self.copy(item))
            if base is collections.defaultdict:
                new.default_factory = self.copy(value.default_factory)
        elif base is collections.deque:
            base.__init__(new, map(self.copy, base.__iter__(value)), value.maxlen)
        elif base in (list, set):
            base.__init__(new, map(self.copy, base.__iter__(value)))
        return self._with_attributes(value, new)

    def _with_attributes(self, value: Any, new: Any) -> Any:
        if type(value).__dictoffset__:
            for name, attribute in list(vars(value).items()):
                if name != "_compiled_call_impl":  # what Module.compile left: eager must not run it
                    vars(new)[name] = self.copy(attribute)
        for slot, attribute in slots_of(value):
            slot.__set__(new, self.copy(attribute))
        return new

    def _copied_by_its_class(self, value: Any) -> Any:
        """For a library's object, and for one whose contents are kept in C."""
        held = tensors(value, "")
        for tensor in held.values():
            self.copy(tensor)  # deepcopy then finds it in the memo
        known = len(self._memo)
        try:
            new = copy.deepcopy(value, self._memo)
        except Exception:
            if held:
                raise
            self._forget_all_after(known)
            is_used_up = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
            # A lock or a file is shared. Reading the user's own iterator would use it up.
            return self.use(value, _refusing_to_be_read(value) if is_used_up else value)
        if _is_faithful(value, new):
            return new
        if not _can_be_rebuilt(type(value)):
            raise Uncopyable(f"a copy of a {type(value).__name__} differs from the original")
        self._forget_all_after(known)
        return self._rebuilt(value)

    def _forget_all_after(self, count: int) -> None:
        for key in list(self._memo)[count:]:
            del self._memo[key]

    def _tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        new = self._contents.get(id(tensor))
        if new is None:
            new = self._data_of(tensor)
        if new is None:
            for inner in tensors(dict(vars(tensor)), "").values():
                self.copy(inner)
            return self.use(tensor, copy.deepcopy(tensor, self._memo))
        self.use(tensor, new)
        if tensor.is_leaf and tensor.grad is not None:
            new.grad = self.copy(tensor.grad).to(new.dtype)
        if new.requires_grad:
            for hook in (tensor._backward_hooks or {}).values():
                new.register_hook(self.copy(hook))
            for hook in (getattr(tensor, "_post_accumulate_grad_hooks", None) or {}).values():
                new.register_post_accumulate_grad_hook(self.copy(hook))
        # A subclass that wraps other tensors has given its copy those already.
        return new if hasattr(new, "__tensor_flatten__") else self._with_attributes(tensor, new)

    def _data_of(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """A copy with its strides and shared memory, or None if only its class can make one."""
        kind = type(tensor)
        base = tensor._base if kind is torch.Tensor and hasattr(tensor, "_view_func") else None
        if base is not None and base.requires_grad == tensor.requires_grad:
            with torch.set_grad_enabled(not tensor.is_leaf):
                view = tensor._view_func(self.copy(base))  # type: ignore[attr-defined]
            if view is not None:
                return view
        if not tensor.is_leaf:
            with torch.enable_grad():
                return tensor.detach().requires_grad_().clone()
        if kind is torch.Tensor:
            return copy.deepcopy(tensor.detach(), self._memo).requires_grad_(tensor.requires_grad)
        if kind.__deepcopy__ is torch.nn.Parameter.__deepcopy__:
            data = copy.deepcopy(tensor.data, self._memo)
            return torch.Tensor._make_subclass(kind, data, tensor.requires_grad)
        return None

    def _array(self, array: np.ndarray) -> np.ndarray:
        """A view stays a view, of the copy of its base."""
        base = array.base
        if isinstance(base, torch.Tensor) and tuple(base.shape) == array.shape:
            return self.copy(base).numpy()
        if type(base) is not np.ndarray or not base.flags.forc or array.dtype.hasobject:
            return copy.deepcopy(array, self._memo)
        offset = array.ctypes.data - base.ctypes.data
        memory = self.copy(base).ravel(order="K")
        return np.ndarray(array.shape, array.dtype, memory, offset, array.strides)

    def _function(self, fn: types.FunctionType) -> types.FunctionType:
        """A library's wrapper around a copied object must call the copy.

        A scheduler puts one on its optimizer's `step`. The user's own functions stay as they are,
        since a run borrows their variables.
        """
        if not fn.__closure__ or not is_library(fn.__globals__.get("__name__")):
            return fn
        self.use(fn, fn)  # it may refer to itself
        cells = tuple(map(self._cell, fn.__closure__))
        if list(map(id, cells)) == list(map(id, fn.__closure__)):
            return fn
        new = types.FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, cells)
        new.__kwdefaults__ = fn.__kwdefaults__
        vars(new).update({name: self._if_copied(value) for name, value in vars(fn).items()})
        return self.use(fn, new)

    def _cell(self, cell: Any) -> Any:
        try:
            value = cell.cell_contents
        except ValueError:  # it is empty
            return cell
        new = self._if_copied(value)
        return cell if new is value else types.CellType(new)

    def _if_copied(self, value: Any) -> Any:
        """The copy of `value` if it leads to something that has been copied, and else `value`."""
        target = value
        if type(value) is weakref.ref:
            target = value()
        elif type(value) is types.MethodType:
            target = value.__self__
        is_known = id(target) in self._memo or type(value) is types.FunctionType
        return self.copy(value) if is_known else value


def copy_of(value: Any) -> Any:
    return Copier().copy(value)


def _needs_rebuilding(value: Any) -> bool:
    """A library's object is left to copy itself, unless it holds something of the user's."""
    kind = type(value)
    if not is_library(kind.__module__) or container_class(kind):
        return True
    if isinstance(value, torch.nn.Module):
        return not kind.__module__.startswith(("torch._", "torch.jit"))
    if hasattr(kind, "__deepcopy__") or hasattr(kind, "__del__"):
        return False
    return any(_is_users_data(part) for _, part, _ in walk(value, ""))


def _is_users_data(part: Any) -> bool:
    is_data = isinstance(part, (torch.Tensor, np.ndarray)) or type(part) is object
    return is_data or not is_library(type(part).__module__)


def _base_of(kind: type) -> Any:
    """The built-in class that makes an empty instance of this one."""
    if issubclass(kind, types.SimpleNamespace):
        return types.SimpleNamespace
    return container_class(kind) or object


def _can_be_rebuilt(kind: type) -> bool:
    """Python refuses to make an empty instance of a class that keeps more in C."""
    try:
        _base_of(kind).__new__(kind)
    except TypeError:
        return False
    return True


def _is_faithful(original: Any, new: Any) -> bool:
    """Do the two have the same public attributes and numbers, and no tensor in common?"""
    ours, theirs = (
        {path: part for path, part, _ in walk(each, "", private=False)} for each in (original, new)
    )
    for path, part in ours.items():
        if path not in theirs or (isinstance(part, torch.Tensor) and theirs[path] is part):
            return False
        if isinstance(part, SCALARS) and repr(part) != repr(theirs[path]):
            return False
    return True


def _refusing_to_be_read(iterator: Any) -> Iterator[Any]:
    raise Uncopyable(f"it reads from a {type(iterator).__name__}, which cannot be copied")
    yield
