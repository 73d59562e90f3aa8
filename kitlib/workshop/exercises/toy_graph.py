"""Small FX graphs for guards to judge, built by hand because tracing hundreds is slow."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map_only


class ToyGraph:
    """A graph that computes as it grows. As in a compiler, its nodes show no data."""

    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.values: dict[fx.Node, Any] = {}

    def input(self, name: str, value: torch.Tensor) -> fx.Node:
        return self._holding(self.graph.placeholder(name), value)

    def call(self, target: Callable[..., Any], *args: Any) -> fx.Node:
        value = target(*fx.node.map_arg(args, self.values.__getitem__))
        return self._holding(self.graph.call_function(target, args), value)

    def _holding(self, node: fx.Node, value: Any) -> fx.Node:
        self.values[node] = value
        node.meta["val"] = tree_map_only(torch.Tensor, lambda t: t.to("meta"), value)
        return node
