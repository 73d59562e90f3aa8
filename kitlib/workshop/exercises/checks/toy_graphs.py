"""Try the condition of a rewrite on small FX graphs, built by hand because tracing is slow."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import torch
from torch import fx

from kitlib.internals.tensors import tree_map
from kitlib.workshop.exercises.feedback import Wrong
from kitlib.workshop.exercises.learner_code import call


class Candidate(Protocol):
    """A program that a rule might rewrite. It prints as PyTorch code."""

    @property
    def must_fire(self) -> bool:
        """Whether it is the plain case that the rule is for."""

    def build(self, graph: "ToyGraph") -> fx.Node:
        """The node that the guard is asked about."""

    def require_sound(self, expected: torch.Tensor) -> None:
        """Raise `Wrong` unless the rewritten program gives what the original did."""


def check_guard(guard: Callable[[fx.Node], bool], programs: Iterable[Candidate], plain: str) -> str:
    """A guard must fire only where the rewrite is sound, and always on the `plain` case."""
    fired = tried = 0
    for program in programs:
        node = program.build(graph := ToyGraph())
        tried += 1
        if verdict := call(f"On this program:\n{program}", guard, node):
            fired += 1
            program.require_sound(graph.values[node])
        elif program.must_fire:
            message = f"Your check is safe here, but refuses {plain}:\n{program}"
            if verdict is None:
                message += "\nIt returned None. Is a `return` missing?"
            raise Wrong(message)
    return f"On {tried} graphs your check said yes {fired} times, and was right each time."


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
        node.meta["val"] = tree_map(lambda tensor: tensor.to("meta"), value)
        return node
