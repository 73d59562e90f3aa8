"""Find the results that random numbers reach, by following them through one run of eager.

Runs with other seeds cannot tell: a rare draw repeats itself, and a program may set its own seed.
"""

import random
import weakref
from collections.abc import Callable
from typing import Any

import torch

from kitlib.compare.left_out import FIELDS, Extent, LeftOut, Part
from kitlib.internals.tensors import intercepting, is_functional, tree_leaves
from kitlib.programs.calls import Call
from kitlib.programs.devices import Generators, numpy_state
from kitlib.programs.outcomes import Outcome, describe, observe
from kitlib.programs.snapshots import is_dense

# These turn a tensor's values into a Python number or a shape, which may then decide anything.
_READ_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Draws:
    """What a call's random numbers reach."""

    def __init__(self, call: Call, eager: Outcome) -> None:
        self.any = any(each.drew for each in eager.calls)  # whether it draws at all
        self.reach_everything = False  # they got into Python, where they cannot be followed
        self._generators = Generators(call.inputs().values())
        self._storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._is_in_the_call = False
        # The outcome's own copies of the results are made under the mode, and so are followed too.
        follow = intercepting(self._run_operator)(observe)
        try:
            with torch.compiler.set_stance("force_eager"):
                outcome = follow(call, self._watched, wrap_backward=self._watched)
        except Exception as error:  # not every kind of tensor can be copied under a mode
            outcome = Outcome(raised=describe(error))
        if any(each.raised for each in outcome.calls):
            self.reach_everything = self.any
        self.reached = LeftOut()
        for number, each in enumerate(outcome.calls):
            for field in FIELDS:
                for path, value in getattr(each, field).items():
                    if self._is_reached(value):
                        self.reached.add(Part(number, field, path), Extent.VALUE)

    def left_out_of(self, expected: Outcome, actual: Outcome) -> LeftOut:
        """What cannot be compared when `actual` drew other numbers than `expected` did."""
        left_out = LeftOut(self.reached.parts)
        for number, (want, got) in enumerate(zip(expected.calls, actual.calls, strict=False)):
            for field in FIELDS:
                ours, theirs = getattr(want, field).keys(), getattr(got, field).keys()
                if self.reach_everything:
                    paths = ours | theirs
                elif self.any and field in ("after", "state"):
                    paths = ours ^ theirs  # a draw may leave an input as it was, on one side only
                else:
                    paths = set()
                for path in sorted(paths):
                    left_out.add(Part(number, field, path), Extent.WHOLE)
        return left_out

    def _watched(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            before = (random.getstate(), numpy_state())
            self._is_in_the_call = True
            try:
                return fn(*args, **kwargs)
            finally:
                self._is_in_the_call = False
                if before != (random.getstate(), numpy_state()):
                    self.any = self.reach_everything = True

        return run

    def _run_operator(self, operator: Any, args: Any, kwargs: Any) -> Any:
        states = self._generators.torch_states() if self._is_in_the_call else None
        result = operator(*args, **kwargs)
        operands = _tensors_in((args, kwargs))
        drew = states is not None and self._generators.torch_drew_since(states)
        if drew or any(map(self._is_reached, operands)):
            self.any = True
            made = _tensors_in(result)
            if not made and not is_functional(operator):  # it wrote to a list of tensors
                made = operands
            is_read = _READ_VALUES.intersection(getattr(operator, "tags", ()))
            if self._is_in_the_call and (is_read or not all(map(is_dense, made))):
                self.reach_everything = True
            self._storages.update(tensor.untyped_storage() for tensor in made if is_dense(tensor))
        return result

    def _is_reached(self, value: Any) -> bool:
        is_tensor = torch.is_tensor(value) and is_dense(value)
        return is_tensor and value.untyped_storage() in self._storages


def _tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]
