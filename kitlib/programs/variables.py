"""The state that a function reaches without being passed it: globals, closures, defaults, classes.

Functions and classes cannot be copied, so a run borrows their variables and gives them back.
"""

from __future__ import annotations

import argparse
import array
import collections
import contextlib
import dataclasses
import dis
import functools
import io
import operator
import random
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from .trees import SCALARS, is_library, tensors, walk

UNSET: Any = type("Unset", (), {})
# The classes of libraries whose instances are the user's data, and so are copied for a run.
_DATA = (
    *SCALARS,
    *(list, tuple, dict, set, collections.deque, collections.UserDict, collections.UserList),
    *(bytearray, array.array, io.StringIO, np.ndarray, types.SimpleNamespace, argparse.Namespace),
    *(random.Random, np.random.RandomState, np.random.Generator, torch.Generator),
    *(functools.partial, torch.nn.Module),
)
# Those behind `random.random` and `np.random.rand`. Each run seeds them, so they need no copy.
_SEEDED_GENERATORS = [getattr(draw, "__self__", None) for draw in (random.random, np.random.rand)]
_NAMESPACES = (type, types.ModuleType, types.FunctionType)
_CALLED_BY_TORCH = ("forward", "backward", "setup_context")
_MODULE_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


@dataclasses.dataclass
class Variable:
    name: str
    holder: Any  # a dict of globals, or an object with an attribute
    key: str
    in_user_code: bool

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.key, UNSET)
        if isinstance(self.holder, (type, types.ModuleType)):
            return vars(self.holder).get(self.key, UNSET)
        try:
            return getattr(self.holder, self.key, UNSET)
        except ValueError:  # an empty cell
            return UNSET

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        put, remove = setattr, delattr
        if isinstance(self.holder, dict):
            put, remove = operator.setitem, operator.delitem  # type: ignore[assignment]
        if value is UNSET:
            remove(self.holder, self.key)
        else:
            put(self.holder, self.key, value)

    @property
    def holds_state(self) -> bool:
        """Is its value something that a call could change, and so needs a copy?"""
        value = self.get()
        if isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            value = value.__self__
            if value is None or any(value is each for each in _SEEDED_GENERATORS):
                return False
        if self.in_user_code:
            is_iterator = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
            is_own = not is_library(type(value).__module__)
            is_data = isinstance(value, _DATA) or is_iterator or is_own
            if value is UNSET or (is_data and not isinstance(value, _NAMESPACES)):
                return True
        elif isinstance(self.holder, (type, types.ModuleType)):
            return False
        return bool(tensors(value, ""))


def reached_from(fn: Any, *others: Any) -> list[Variable]:
    """The variables of `fn`, and of the user's own code that it or `others` can lead to."""
    search = _Search()
    entry = fn.forward if isinstance(fn, torch.nn.Module) else fn
    entry = entry.func if isinstance(entry, functools.partial) else entry
    entry = getattr(entry, "__func__", entry)
    search.entry_globals = getattr(entry, "__globals__", None)
    search.run([entry, fn, *others])
    return list(search.found.values())


@contextlib.contextmanager
def borrowed(variables: list[Variable]) -> Iterator[None]:
    """Whatever the block assigns to these variables is undone."""
    originals = [variable.get() for variable in variables]
    try:
        yield
    finally:
        for index, variable in enumerate(variables):
            variable.set(originals[index])


class _Search:
    def __init__(self) -> None:
        self.found: dict[tuple[int, str], Variable] = {}
        self.entry_globals: Any = None  # its module counts as the user's, even if it is installed
        self._seen: dict[int, Any] = {}
        self._pending: list[Any] = []
        self._namespaces: list[Any] = []
        self._mentioned = set(_CALLED_BY_TORCH)
        self._assigned: set[str] = set()
        self._old_names: set[str] = set()  # these have been looked up in the old namespaces
        self._old_namespaces: list[Any] = []

    def run(self, roots: list[Any]) -> None:
        self._pending = roots[::-1]
        while self._pending:
            while self._pending:
                for _, node, _ in walk(self._pending.pop(), ""):
                    if not isinstance(node, SCALARS) and id(node) not in self._seen:
                        self._seen[id(node)] = node
                        self._visit(node)
            self._look_up_names()
        self._add_assigned()

    def _look_up_names(self) -> None:
        """Look up the new names in the old namespaces, and all names in the new namespaces."""
        new_names = self._mentioned - self._old_names
        for namespace in self._old_namespaces:
            self._add_attributes(namespace, new_names)
        for namespace in self._namespaces[len(self._old_namespaces) :]:
            self._add_attributes(namespace, self._mentioned)
        self._old_names, self._old_namespaces = set(self._mentioned), list(self._namespaces)

    def _add_assigned(self) -> None:
        """Attributes that a run may add to the user's namespaces, or replace in a library's."""
        for namespace in self._namespaces:
            names = self._assigned
            for name in sorted(names if _is_users(namespace) else names & set(vars(namespace))):
                self._add(_attribute(namespace, name))

    def _visit(self, node: Any) -> None:
        if isinstance(node, types.FunctionType):
            self._visit_function(node)
        elif isinstance(node, (type, types.ModuleType)):
            self._namespaces.append(node)
            if isinstance(node, type):
                self._pending += node.__bases__
        elif isinstance(node, functools.partial):
            self._pending += [node.func, node.args, node.keywords]
        elif isinstance(node, (types.MethodType, staticmethod, classmethod)):
            self._pending += [node.__func__, getattr(node, "__self__", None)]
        elif isinstance(node, property):
            self._pending += [node.fget, node.fset]
        elif not is_library(type(node).__module__):
            self._pending.append(type(node))
        if isinstance(node, torch.nn.Module):
            self._add_hooks(node, _MODULE_HOOKS)
        elif isinstance(node, torch.Tensor):
            self._add_hooks(node, _TENSOR_HOOKS)

    def _add_hooks(self, owner: Any, names: tuple[str, ...]) -> None:
        for name in names:
            self._pending += (getattr(owner, name, None) or {}).values()

    def _visit_function(self, fn: types.FunctionType) -> None:
        self._pending.append(getattr(fn, "__wrapped__", None))
        in_user_code = not is_library(fn.__globals__.get("__name__"))
        if not in_user_code and fn.__globals__ is not self.entry_globals:
            return
        for index, cell in enumerate(fn.__closure__ or ()):
            self._add(Variable(fn.__code__.co_freevars[index], cell, "cell_contents", in_user_code))
        names = _names_in(fn.__code__)
        for name in sorted(names.global_names):
            self._add(Variable(name, fn.__globals__, name, in_user_code))
        # A program may assign to any of these between two calls, as a reloader does to `__code__`.
        for key in ("__defaults__", "__kwdefaults__", "__code__"):
            self._add(Variable(f"{fn.__name__}.{key}", fn, key, in_user_code))
        if in_user_code:
            names_itself = fn.__name__ in (*names.global_names, *fn.__code__.co_freevars)
            if vars(fn) or names_itself:  # it has attributes, or may give itself one
                self._namespaces.append(fn)
            self._mentioned |= names.mentioned
            self._assigned |= names.assigned

    def _add_attributes(self, namespace: Any, mentioned: set[str]) -> None:
        """Those that the user's code names, and the methods that Python calls by itself."""
        members, in_user_code = vars(namespace), _is_users(namespace)
        for name in list(members):
            if name.startswith("__"):
                is_wanted = in_user_code and isinstance(members[name], types.FunctionType)
            else:
                is_wanted = name in mentioned
            if is_wanted and in_user_code:
                self._add(_attribute(namespace, name))
            elif is_wanted and isinstance(members[name], (type, types.ModuleType)):
                self._pending.append(members[name])  # as in `torch.nn.ReLU.forward = ...`

    def _add(self, variable: Variable) -> None:
        if self.found.setdefault((id(variable.holder), variable.key), variable) is variable:
            value = variable.get()
            if variable.in_user_code or isinstance(value, _NAMESPACES):
                self._pending.append(value)


def _is_users(namespace: Any) -> bool:
    is_module = isinstance(namespace, types.ModuleType)
    return not is_library(namespace.__name__ if is_module else namespace.__module__)


def _attribute(namespace: Any, name: str) -> Variable:
    return Variable(f"{namespace.__name__}.{name}", namespace, name, _is_users(namespace))


class _Names(NamedTuple):
    global_names: set[str]
    mentioned: set[str]  # every name and every string
    assigned: set[str]  # the attributes that it may set on a class, a module or a function


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> _Names:
    instructions = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    texts = {text for text in code.co_consts if isinstance(text, str)}
    assigned = {
        op.argval
        for index, op in enumerate(instructions)
        if op.opname == "STORE_ATTR" and not _loads_self(instructions[index - 1])
    }
    if "setattr" in code.co_names:
        assigned |= {text for text in texts if text.isidentifier()}
    names = _Names(
        {op.argval for op in instructions if op.opname.endswith("_GLOBAL")},
        {*code.co_names, *texts},
        {name for name in assigned if not name.startswith("__")},
    )
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            more = _names_in(inner)
            names.global_names.update(more.global_names)
            names.mentioned.update(more.mentioned)
            names.assigned.update(more.assigned)
    return names


def _loads_self(op: dis.Instruction) -> bool:
    """Does it leave `self` on top of the stack? From Python 3.13 one instruction may load two."""
    last = op.argval[-1] if isinstance(op.argval, tuple) and op.argval else op.argval
    return "LOAD_FAST" in op.opname and last == "self"
