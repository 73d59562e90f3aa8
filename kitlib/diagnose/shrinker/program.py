"""A model as a straight line of PyTorch calls, and ways to take calls out of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch

from kitlib.diagnose.shrinker.origins import Origin


@dataclass(frozen=True)
class Name:
    """A tensor, where it is an argument."""

    text: str


def rewrite(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to everything inside its tuples, lists, dicts and slices."""
    if isinstance(value, tuple | list):
        items = [rewrite(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: rewrite(item, change) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*rewrite([value.start, value.stop, value.step], change))
    return change(value)


def contents(value: Any) -> list[Any]:
    found: list[Any] = []
    rewrite(value, found.append)
    return found


def without(options: Mapping[str, Any], dropped: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != dropped}


@dataclass(frozen=True)
class Step:
    function: str  # such as "torch.cat", "torch.Tensor.view" or "torch.Tensor.T.__get__"
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[str, ...] = ()
    unpacks: bool = False  # it returns a sequence
    writes: bool = False
    origin: Origin = field(default_factory=Origin)

    @property
    def reads(self) -> list[str]:
        return [x.text for x in contents((self.args, self.kwargs)) if isinstance(x, Name)]

    def with_arguments(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, args=rewrite(self.args, change), kwargs=rewrite(self.kwargs, change))


@dataclass(frozen=True)
class Value:
    """What a tensor held when it was first seen, for use if it is or becomes an input."""

    tensor: torch.Tensor
    recipe: str | None = None  # a short expression that makes it
    view_of: tuple[str, tuple[Any, ...]] | None = (
        None  # a buffer, and the arguments of its as_strided
    )
    requires_grad: bool = False
    number: float | None = None  # if it is a Python number, and not a tensor


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    values: dict[str, Value] = field(repr=False)  # in the call that fails
    earlier: tuple[dict[str, Value], ...] = field(default=(), repr=False)  # in the calls before it
    options: Mapping[str, Any] = field(default_factory=dict)  # of torch.compile
    autocast: tuple[str, torch.dtype] | None = None  # a device, and its dtype
    strides: bool = False  # whether they are compared
    signs: bool = False

    @property
    def calls(self) -> list[Self]:
        """A program for each call."""
        return [replace(self, values=values, earlier=()) for values in (*self.earlier, self.values)]

    @staticmethod
    def of_calls(calls: Sequence["Program"]) -> "Program":
        return replace(calls[-1], earlier=tuple(call.values for call in calls[:-1]))

    @property
    def inputs(self) -> list[str]:
        """Whatever is used and that no step makes."""
        made = {name for step in self.steps for name in step.results}
        used = [*(name for step in self.steps for name in step.reads), *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in made]

    def with_values(self, changed: dict[str, Value]) -> Self:
        return replace(self, values=self.values | changed)

    def without(self, start: int, stop: int) -> Self:
        """Drop these steps. What they made becomes an input, and what they read an output."""
        kept = self.steps[:start] + self.steps[stop:]
        wanted = [*(name for step in self.steps[start:stop] for name in step.reads), *self.outputs]
        visible = {name for step in kept for name in step.results}
        if any(step.writes for step in kept):
            visible |= {name for step in kept for name in step.reads}
        outputs = tuple(name for name in dict.fromkeys(wanted) if name in visible)
        return replace(self, steps=kept, outputs=outputs)

    def returning(self, outputs: tuple[str, ...]) -> Self:
        """Keep only these outputs, the writes, and the steps that those depend on."""
        needed, kept = set(outputs), []
        for step in reversed(self.steps):
            if step.writes or needed.intersection(step.results):
                needed.update(step.reads)
                kept.append(step)
        return replace(self, steps=tuple(reversed(kept)), outputs=outputs)

    def bypasses(self) -> Iterator[Self]:
        """Each way to replace a step's result by its operand, which keeps a chain whole."""
        for step in self.steps:
            if len(step.results) == 1 and not step.writes:
                result = self.values[step.results[0]].tensor
                for name in step.reads[:1]:
                    operand = self.values[name].tensor
                    if (operand.shape, operand.dtype) == (result.shape, result.dtype):
                        yield self._bypassing(step, name)

    def _bypassing(self, dropped: Step, operand: str) -> Self:
        def swap(value: Any) -> Any:
            return Name(operand) if value == Name(dropped.results[0]) else value

        steps = tuple(step.with_arguments(swap) for step in self.steps if step is not dropped)
        outputs = tuple(dict.fromkeys(swap(Name(name)).text for name in self.outputs))
        return replace(self, steps=steps, outputs=outputs)
