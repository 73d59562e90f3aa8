"""Excuse an element only if rounding can move that element so far."""

import math
from collections.abc import Callable, Iterable

import torch

from kitlib.compare import rounding
from kitlib.compare.differences import Difference, measured, same_shape
from kitlib.programs.outcomes import Outcome

_RUNS_FOR_ALL = 6  # rounding explains most elements within this many runs
_MOST_FOLLOWED = 2048  # elements of one tensor after those, since each run's values are kept


def unexplained(
    differences: list[Difference], eager: Outcome, shaken: Callable[[], Iterable[Outcome]]
) -> list[Difference]:
    """What is left of the wrong values. No more of the `shaken` runs are made than are needed.

    Where many elements stay in doubt, an even sample of them is followed. One that is wrong settles
    it, and the rest are then counted as wrong. If none is, the rest get their turn.
    """
    for may_sample in (True, False):
        doubts = [_Doubt(difference, eager) for difference in differences]
        for count, run in enumerate(shaken() if doubts else (), 1):
            for doubt in filter(_Doubt.is_open, doubts):
                doubt.consider(run)
                if may_sample and count == _RUNS_FOR_ALL:
                    doubt.set_most_aside()
            if not any(map(_Doubt.is_open, doubts)):
                break
        if wrong := [doubt.remainder() for doubt in doubts if doubt.is_open()]:
            return wrong
        differences = [doubt.remainder() for doubt in doubts if len(doubt.aside)]
    return []


class _Doubt:
    """The elements of one tensor that are not yet explained, and their values in each run."""

    def __init__(self, difference: Difference, eager: Outcome) -> None:
        assert difference.wrong is not None and difference.actual is not None
        self._difference, self._wrong = difference, difference.wrong
        self._eager = self._value_in(eager)
        self.positions = self._wrong.flatten().nonzero()[:, 0]
        self.aside = self.positions[:0]  # those that are no longer followed
        self._actual = self._picked(difference.actual)
        self._expected = self._picked(difference.expected)
        # `expected` is not eager's result when eager itself is on trial.
        has_eager = same_shape(self._eager, self._wrong)
        self._offset = self._expected - self._picked(self._eager) if has_eager else self._expected
        self._samples = self._expected[None]
        # Neighbouring indices are unrelated, but one beyond all that eager gives is impossible.
        self._limits = (math.inf, -math.inf) if not difference.tolerance.rtol else None

    def is_open(self) -> bool:
        return len(self.positions) > 0

    def consider(self, run: Outcome) -> None:
        value = self._value_in(run)
        if not (same_shape(value, self._wrong) and same_shape(self._eager, self._wrong)):
            return
        sample = self._picked(value) + self._offset
        sample = sample.where(sample.isfinite(), self._expected)
        self._samples = torch.cat([self._samples, sample[None]])
        if self._limits:
            seen = torch.stack([*value.double().aminmax(), *self._eager.double().aminmax()])
            self._limits = (
                min(self._limits[0], seen.min().item()),
                max(self._limits[1], seen.max().item()),
            )
        allowed, limits = self._difference.tolerance, self._limits or (-math.inf, math.inf)
        self._keep(rounding.beyond_reach(self._actual, self._samples, allowed, limits).any(dim=-1))

    def set_most_aside(self) -> None:
        step = math.ceil(len(self.positions) / _MOST_FOLLOWED)
        if step > 1:
            followed = torch.zeros_like(self.positions, dtype=torch.bool)
            followed[::step] = True
            self.aside = self.positions[~followed]
            self._keep(followed)

    def _keep(self, left: torch.Tensor) -> None:
        self.positions, self._samples = self.positions[left], self._samples[:, left]
        self._actual, self._expected = self._actual[left], self._expected[left]
        self._offset = self._offset[left]

    def remainder(self) -> Difference:
        wrong = self._wrong.new_zeros(self._wrong.numel())
        wrong[self.positions] = wrong[self.aside] = True
        return self._difference.at(wrong.reshape(self._wrong.shape))

    def _value_in(self, run: Outcome) -> torch.Tensor:
        number, key = self._difference.call, (self._difference.kind, self._difference.where)
        values = measured(run.calls[number - 1]) if number <= len(run.calls) else {}
        return values.get(key)  # type: ignore[return-value]

    def _picked(self, tensor: torch.Tensor | None) -> torch.Tensor:
        """A row for each position: its value, or its real and imaginary parts."""
        assert tensor is not None
        picked = rounding.elements_at(tensor, self.positions)
        if picked.is_complex():
            return torch.view_as_real(picked.resolve_conj())
        return picked[:, None]
