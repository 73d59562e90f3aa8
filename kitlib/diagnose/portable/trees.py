"""Name the leaves of nested inputs and outputs.

PyTorch's pytree is missing from old releases, and stops at classes that nobody registered, such
as the cache inside a Hugging Face output.
"""

from __future__ import annotations

import dataclasses
import logging
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

_SCALARS = (bool, int, float, complex, str, type(None))
_OPAQUE = (type, types.ModuleType, types.FunctionType, logging.Logger)


def leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each tensor, array and scalar in `tree`, with a path such as `output['logits'][0]`."""
    visited: set[int] = set()  # objects may refer to each other in any tangle
    stack: list[tuple[str, Any, tuple[int, ...]]] = [(path, tree, ())]
    while stack:
        path, node, parents = stack.pop()
        if isinstance(node, (torch.Tensor, np.ndarray, np.generic, *_SCALARS)):
            yield path, node
        elif id(node) not in visited and id(node) not in parents:
            if not isinstance(node, (Mapping, list, tuple)):
                visited.add(id(node))
            parents = (*parents, id(node))
            stack += [(path + step, child, parents) for step, child in reversed(_children(node))]


def tensors(tree: Any, path: str) -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves(tree, path) if isinstance(leaf, torch.Tensor)}


def _children(tree: Any) -> list[tuple[str, Any]]:
    if isinstance(tree, torch.nn.Module):
        public = {name: value for name, value in vars(tree).items() if not name.startswith("_")}
        members = [*tree._parameters.items(), *tree._buffers.items(), *tree._modules.items()]
        attributes = {**dict(members), **public}
    elif isinstance(tree, Mapping):
        return [(f"[{key!r}]", value) for key, value in tree.items()]
    elif isinstance(tree, (list, tuple)):
        return [(f"[{index}]", value) for index, value in enumerate(tree)]
    elif isinstance(tree, _OPAQUE):
        return []
    elif dataclasses.is_dataclass(tree):
        attributes = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    else:
        attributes = getattr(tree, "__dict__", {})
    return [(f".{name}", value) for name, value in attributes.items()]
