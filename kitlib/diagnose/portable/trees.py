"""Name the leaves of nested inputs and outputs.

PyTorch's pytree is missing from old releases, and stops at classes that nobody registered, such
as the cache inside a Hugging Face output.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

_SCALARS = (bool, int, float, complex, str, type(None))
_OPAQUE = (type, types.ModuleType, types.FunctionType)


def leaves(tree: Any, path: str, parents: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each tensor, array and scalar in `tree`, with a path such as `output['logits'][0]`."""
    if isinstance(tree, (torch.Tensor, np.ndarray, np.generic, *_SCALARS)):
        yield path, tree
    elif id(tree) not in parents:
        for step, child in _children(tree):
            yield from leaves(child, path + step, (*parents, id(tree)))


def tensors(tree: Any, path: str) -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves(tree, path) if isinstance(leaf, torch.Tensor)}


def _children(tree: Any) -> list[tuple[str, Any]]:
    if isinstance(tree, torch.nn.Module):
        public = {name: value for name, value in vars(tree).items() if not name.startswith("_")}
        attributes = {**tree._parameters, **tree._buffers, **tree._modules, **public}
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
