"""Name the parts of nested inputs and outputs.

PyTorch's pytree is missing from old releases, and stops at classes that nobody registered, such
as the cache inside a Hugging Face output.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import enum
import functools
import logging
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping, MappingView
from pathlib import Path
from typing import Any

import numpy as np
import torch

CASE_MODULE = "kitlib_case_"
SCALARS = (bool, int, float, complex, str, type(None))
_LEAVES = (torch.Tensor, np.ndarray, np.generic, *SCALARS)
_SEQUENCES = (list, tuple, collections.deque, MappingView)
_CONTAINER_CLASSES = (
    *(collections.OrderedDict, collections.defaultdict, dict),  # a subclass before its base
    *(list, tuple, set, frozenset, collections.deque),
)
_OPAQUE = (type, enum.Enum, types.ModuleType, types.FunctionType, types.MethodType, logging.Logger)
_DYNAMOS_MARKS = ("_dynamo", "_torchdynamo", "torchdynamo", "_is_torch_compile", "_compiled_call")
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {"training"}


def walk(tree: Any, path: str, private: bool = True) -> Iterator[tuple[str, Any, bool]]:
    """Everything in `tree`: a path such as `output['logits'][0]`, the thing, and if it was opened.

    Without `private`, what a library's objects keep under names with an underscore is left out.
    """
    visited: dict[int, Any] = {}  # objects may refer to each other in any tangle
    stack: list[tuple[str, Any, tuple[int, ...]]] = [(path, tree, ())]
    while stack:
        path, node, parents = stack.pop()
        children = None
        if isinstance(node, _LEAVES):
            yield path, node, False
            if isinstance(node, torch.Tensor) and id(node) not in parents:
                children = _tensor_attributes(node, private)
        elif id(node) not in visited and id(node) not in parents:
            children = _children(node, private)
            yield path, node, children is not None
            if children and not isinstance(node, (Mapping, *_SEQUENCES)):
                visited[id(node)] = node
        if children:
            parents = (*parents, id(node))
            stack += [(path + step, child, parents) for step, child in reversed(children)]


def leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each tensor, array and scalar in `tree`, with its path."""
    return ((name, node) for name, node, _ in walk(tree, path) if isinstance(node, _LEAVES))


def tensors(tree: Any, path: str) -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves(tree, path) if isinstance(leaf, torch.Tensor)}


@functools.lru_cache(maxsize=None)  # noqa: UP033
def is_library(module: str | None) -> bool:
    """Is the module of this name part of Python or of an installed package, and not the user's?"""
    if not module or module == "__main__" or module.startswith(CASE_MODULE):
        return False
    if module.partition(".")[0] in ("torch", "kitlib", "portable", *sys.builtin_module_names):
        return True
    package = sys.modules.get(module.partition(".")[0])
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    folders = (Path(folder).parent for folder in getattr(package, "__path__", ()))
    is_installed = "-packages" in file or any(any(x.glob("*.dist-info")) for x in folders)
    return is_installed or file.startswith(sysconfig.get_paths()["stdlib"])


def _children(tree: Any, private: bool) -> list[tuple[str, Any]] | None:
    """None if there is no way to look inside."""
    kind = type(tree)
    if isinstance(tree, torch.nn.Module):
        members = [*tree._parameters.items(), *tree._buffers.items(), *tree._modules.items()]
        own = _attributes(tree, private=False)
        attributes = {**dict(members), **{n: own[n] for n in own if n not in _MODULE_INTERNALS}}
    elif isinstance(tree, (Mapping, *_SEQUENCES, set, frozenset)):
        return _items_and_attributes(tree, private)
    elif isinstance(tree, _OPAQUE) or str(kind.__module__).startswith("torch._"):
        return None
    elif dataclasses.is_dataclass(tree):
        names = [field.name for field in dataclasses.fields(tree) if hasattr(tree, field.name)]
        attributes = {**{name: getattr(tree, name) for name in names}, **_attributes(tree, private)}
    else:
        attributes = _attributes(tree, private)
        if isinstance(tree, BaseException):
            attributes["args"] = tree.args
        has_room = kind is object or hasattr(tree, "__dict__") or hasattr(kind, "__slots__")
        if not attributes and not (has_room and kind.__new__ is object.__new__):
            return None  # its contents are kept in C
    return [(f".{name}", value) for name, value in attributes.items()]


def container_class(kind: type) -> Any:
    """The built-in container that holds the items of this class, or None."""
    return next((base for base in _CONTAINER_CLASSES if issubclass(kind, base)), None)


def _items_and_attributes(container: Any, private: bool) -> list[tuple[str, Any]]:
    """The items that it really holds, whatever its own `__iter__` says, and then its attributes."""
    kind = type(container)
    base = container_class(kind) or kind
    attributes = _attributes(container, private and not is_library(kind.__module__))
    if isinstance(container, Mapping):
        pairs = list(base.items(container))
        items = [(f"[{key_name(key, i)}]", value) for i, (key, value) in enumerate(pairs)]
        # A Hugging Face output has each item as a field too, and a UserDict has them in `data`.
        fields = getattr(kind, "__dataclass_fields__", ())
        for key, value in pairs:
            if isinstance(key, str) and (key in fields or attributes.get(key) is value):
                attributes.pop(key, None)
        for name in fields:
            if attributes.get(name) is None:
                attributes.pop(name, None)
        if isinstance(container, collections.UserDict):
            attributes.pop("data", None)
    else:
        values = base.__iter__(container)
        if isinstance(container, (set, frozenset)):
            values = sorted(values, key=repr)
        items = [(f"[{index}]", value) for index, value in enumerate(values)]
        if base is collections.deque and container.maxlen is not None:
            attributes["maxlen"] = container.maxlen
    return items + [(f".{name}", value) for name, value in attributes.items()]


def _tensor_attributes(tensor: torch.Tensor, private: bool) -> list[tuple[str, Any]]:
    """What was set on a tensor. Those of a library's subclass are how that subclass works."""
    kind = type(tensor)
    if kind not in (torch.Tensor, torch.nn.Parameter) and is_library(kind.__module__):
        return []
    found = _attributes(tensor, private)
    return [(f".{name}", value) for name, value in found.items() if "_dynamo" not in name]


def key_name(key: Any, position: int) -> str:
    """An address, or a tensor's values, would name the same key differently in each run."""
    text = "" if isinstance(key, torch.Tensor) else repr(key)
    return text if text and " at 0x" not in text else f"<key {position}>"


def slots_of(thing: Any) -> list[tuple[Any, Any]]:
    """The descriptor and the value of each of its slots that is set."""
    found = []
    for base in type(thing).__mro__:
        if "__slots__" in vars(base):
            for slot in vars(base).values():
                if isinstance(slot, types.MemberDescriptorType):
                    with contextlib.suppress(AttributeError):
                        found.append((slot, slot.__get__(thing)))
    return found


def _attributes(thing: Any, private: bool) -> dict[str, Any]:
    found = dict(vars(thing)) if type(thing).__dictoffset__ else {}
    found.update({slot.__name__: value for slot, value in slots_of(thing)})
    shown = private or not is_library(type(thing).__module__)
    hidden = ("__", *_DYNAMOS_MARKS) if shown else ("_", *_DYNAMOS_MARKS)
    return {name: value for name, value in found.items() if not str(name).startswith(hidden)}
