"""Name the parts of nested inputs and outputs.

PyTorch's pytree is missing from old releases, and stops at classes that nobody registered, such
as the cache inside a Hugging Face output.
"""

from __future__ import annotations

import collections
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
        if isinstance(node, _LEAVES):
            yield path, node, False
        elif id(node) not in visited and id(node) not in parents:
            children = _children(node, private)
            yield path, node, children is not None
            if children and not isinstance(node, (Mapping, *_SEQUENCES)):
                visited[id(node)] = node
            parents = (*parents, id(node))
            stack += [(path + step, child, parents) for step, child in reversed(children or [])]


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
    elif isinstance(tree, Mapping):
        return [(f"[{key_name(key, i)}]", value) for i, (key, value) in enumerate(tree.items())]
    elif isinstance(tree, (*_SEQUENCES, set, frozenset)):
        items: Any = sorted(tree, key=repr) if isinstance(tree, (set, frozenset)) else tree
        return [(f"[{index}]", value) for index, value in enumerate(items)]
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


def key_name(key: Any, position: int) -> str:
    """An address, or a tensor's values, would name the same key differently in each run."""
    text = "" if isinstance(key, torch.Tensor) else repr(key)
    return text if text and " at 0x" not in text else f"<key {position}>"


def _attributes(thing: Any, private: bool) -> dict[str, Any]:
    found = dict(getattr(thing, "__dict__", {}))
    for base in type(thing).__mro__:
        if "__slots__" in vars(base):
            slots = [n for n, x in vars(base).items() if isinstance(x, types.MemberDescriptorType)]
            found.update({name: getattr(thing, name) for name in slots if hasattr(thing, name)})
    shown = private or not is_library(type(thing).__module__)
    hidden = ("__", *_DYNAMOS_MARKS) if shown else ("_", *_DYNAMOS_MARKS)
    return {name: value for name, value in found.items() if not str(name).startswith(hidden)}
