"""What eager does with a call: the standard that every route is held to."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch

from kitlib.compare import precision, rounding
from kitlib.compare.arguments import require_callable
from kitlib.compare.differences import Comparator, Difference
from kitlib.compare.excuses import unexplained
from kitlib.compare.left_out import LeftOut
from kitlib.compare.randomness import Draws
from kitlib.compare.uninitialised import uninitialised_parts
from kitlib.errors import KitError
from kitlib.programs.calls import Call
from kitlib.programs.outcomes import Outcome, describe, observe
from kitlib.programs.variants import further_calls

# Eager raising one of these is a mistake in the program, not behaviour for a route to match.
PROGRAM_ERRORS = (
    "NameError",
    "UnboundLocalError",
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "Uncopyable",
)
# Each run keeps the gradients of every call. Beyond this many elements, one call's have to do.
MOST_GRADIENTS = 1 << 22
_RERUNS_IF_RANDOM = 8  # dropout on a few elements can repeat itself by chance
_EXTRA_SAMPLES = 3
_MOST_SHAKEN_RUNS = 48
_UNFORGIVING = Comparator().unforgiving()


class Baseline:
    """Eager's outcome, and what its other runs say about it. They may come from any release."""

    has_float64 = True

    def __init__(
        self,
        eager: Outcome,
        exact: Outcome,
        reruns: Iterable[Outcome],
        input_size: float = 1.0,
        shaken: Iterable[Outcome] = (),
    ) -> None:
        self.eager, self.exact, self.reruns = eager, exact, list(reruns)
        self._input_size, self._shaken = input_size, list(shaken)

    @functools.cached_property
    def comparator(self) -> Comparator:
        comparator = Comparator(self._input_size)
        comparator.learn(self.eager, self.exact)
        return comparator

    @functools.cached_property
    def unrepeatable(self) -> str | None:
        """Why eager does not agree with itself, if it does not."""
        return next(filter(None, (self_difference(self.eager, run) for run in self.reruns)), None)

    @functools.cached_property
    def unrepeatable_parts(self) -> LeftOut | None:
        """What changes from one run of eager to the next. None if they cannot even be lined up."""
        if not all(self.eager.lines_up_with(run) for run in self.reruns):
            return None
        parts = self._uninitialised_parts()
        for run in self.reruns:
            parts.add_changes(self.eager, run)
        return parts

    @property
    def depends_on_the_seed(self) -> bool:
        return False  # a release's rerun has another seed whenever that matters

    def random_parts(self, expected: Outcome, actual: Outcome) -> LeftOut:
        """What cannot be compared if `actual` drew other random numbers than eager."""
        return LeftOut()  # a release's route draws eager's numbers

    def differences(self, actual: Outcome, expected: Outcome) -> list[Difference]:
        """How `actual` differs from `expected`, which is eager's outcome or a part of it."""
        found = _UNFORGIVING.compare(expected, actual)
        if _has_wrong_values(found):
            return self.compare(expected, actual, self.exact)
        return found

    def compare(
        self, expected: Outcome, actual: Outcome, exact: Outcome | None = None
    ) -> list[Difference]:
        """A wrong value is beyond eager's worst rounding in its tensor, or else beyond its own."""
        found = self.comparator.compare(expected, actual, exact)
        if not self.has_float64:  # eager's own rounding is then unknown, so only noise can tell
            found = [difference for difference in found if difference.wrong is None]
        if _has_wrong_values(found) and self._learn_more():
            found = self.comparator.compare(expected, actual, exact)
        if found:
            return found
        doubtful = self.comparator.unforgiving().compare(expected, actual, exact)
        doubtful = [difference for difference in doubtful if difference.wrong is not None]
        return unexplained(doubtful, self.eager, self._shaken_runs)

    def _uninitialised_parts(self) -> LeftOut:
        return LeftOut()

    def _learn_more(self) -> bool:
        return False

    def _shaken_runs(self) -> Iterable[Outcome]:
        return self._shaken


class Reference(Baseline):
    """The baseline of a call that this process can run. Most checks need only one eager run."""

    def __init__(self, call: Call) -> None:
        require_callable(call)
        self.call, self._sampled = call, False
        self.eager = self._run()
        for outcome in self.eager.calls[: self.calls_given]:
            if outcome.raised and outcome.raised.startswith(PROGRAM_ERRORS):
                raise KitError(f"The function does not run in eager: {outcome.raised}")
        self._input_size = max(map(rounding.typical_size, call.arguments().values()), default=0.0)
        devices = {tensor.device for tensor in call.inputs().values()}
        self.has_float64 = all(map(precision.has_float64, devices))

    @property
    def calls_given(self) -> int:
        """How many of the calls are the user's. Those after them were made up."""
        return len(self.eager.calls) - len(self.call.made_up)

    @functools.cached_property
    def with_repeats(self) -> "Reference":
        """For the same call made several times, if eager can repeat it, and else this reference."""
        call = further_calls.with_repeats(self.call, self.eager)
        size = sum(gradient.numel() for gradient in self.eager.gradients.values())
        if call is not self.call and not self.eager.raised and size <= MOST_GRADIENTS:
            with contextlib.suppress(KitError):
                repeated = Reference(call)
                if not any(outcome.raised for outcome in repeated.eager.calls):
                    return repeated
        return self

    @functools.cached_property
    def exact(self) -> Outcome:  # type: ignore[override]
        return self._run(precision.in_float64, torch.Tensor.double)

    @functools.cached_property
    def reruns(self) -> list[Outcome]:  # type: ignore[override]
        return [self._run()]

    @functools.cached_property
    def depends_on_the_seed(self) -> bool:
        reruns = (self._run(seed=seed) for seed in range(1, 1 + _RERUNS_IF_RANDOM))
        count = _RERUNS_IF_RANDOM if self.eager.drew else 0
        return any(self_difference(self.eager, run) for run in itertools.islice(reruns, count))

    def random_parts(self, expected: Outcome, actual: Outcome) -> LeftOut:
        return self._draws.left_out_of(expected, actual)

    @functools.cached_property
    def _draws(self) -> Draws:
        draws = Draws(self.call, self.eager)
        if draws.any and not draws.reach_everything:
            # `tolist()` and batch norm's running statistics carry values where no operator shows.
            if self.eager.lines_up_with(other := self._run(seed=1)):
                draws.reached.add_changes(self.eager, other)
            else:
                draws.reach_everything = True
        return draws

    def _uninitialised_parts(self) -> LeftOut:
        return uninitialised_parts(self.eager, self._run)

    def _learn_more(self) -> bool:
        """Eager can be exact by luck, so see how it rounds on inputs a last digit away."""
        if self._sampled:
            return False
        self._sampled = True
        for seed in range(_EXTRA_SAMPLES):
            nudge = functools.partial(precision.nudged, seed=seed)
            exact = self._run(precision.in_float64, lambda x, nudge=nudge: nudge(x).double())
            self.comparator.learn(self._run(convert=nudge), exact)
        return True

    def _shaken_runs(self) -> Iterator[Outcome]:
        for shaking in map(precision.shaking, range(_MOST_SHAKEN_RUNS)):
            with torch.compiler.set_stance("force_eager"):
                outcome = observe(self.call, shaking, wrap_backward=shaking)
            yield outcome

    def _run(
        self, wrap: Callable[..., Any] = lambda fn: fn, convert: Any = None, seed: int = 0
    ) -> Outcome:
        try:
            with torch.compiler.set_stance("force_eager"):  # parts of it may be compiled already
                return observe(self.call, wrap, convert, seed)
        except Exception as error:
            if convert:
                return Outcome(raised=describe(error))
            doing = "Cannot go through the calls, copy" if self.call.given else "Cannot copy"
            raise KitError(
                f"{doing} the model and its inputs, or read its outputs: {describe(error)}"
            ) from error


def self_difference(first: Outcome, second: Outcome) -> str | None:
    """Why nothing can be held to these two eager runs, if they disagree."""
    if len(first.calls) != len(second.calls):
        change = "the number of calls changes from run to run"
    elif not first.lines_up_with(second):
        change = "it raises only sometimes"
    elif found := Comparator().compare(_stateless(first), _stateless(second)):
        change = f"{found[0].where} changes from run to run"
    else:
        return None
    question = "Do the calls undo what they change?" if first.later else "Is it random?"
    return f"the model differs from itself in eager: {change}. {question}"


def is_identical(expected: Outcome, actual: Outcome) -> bool:
    """Do they agree to the last digits, so that there is nothing to excuse or to leave out?"""
    return expected.lines_up_with(actual) and not _UNFORGIVING.compare(expected, actual)


def _has_wrong_values(differences: list[Difference]) -> bool:
    return any(difference.wrong is not None for difference in differences)


def _stateless(outcome: Outcome) -> Outcome:
    return replace(outcome, state={}, later=[_stateless(later) for later in outcome.later])
