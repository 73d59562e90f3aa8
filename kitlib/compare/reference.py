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
)
_RERUNS_IF_RANDOM = 8  # dropout on a few elements can repeat itself by chance
_EXTRA_SAMPLES = 3
_MOST_SHAKEN_RUNS = 48
_UNFORGIVING = Comparator(input_size=0.0)  # it allows an element only its own last digits


class Baseline:
    """Eager's outcome, and what its other runs say about it. They may come from any release."""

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

    yardstick = property(lambda self: self.comparator)  # its released name

    @functools.cached_property
    def unrepeatable(self) -> str | None:
        return next(filter(None, (self_difference(self.eager, run) for run in self.reruns)), None)

    @property
    def depends_on_the_seed(self) -> bool:
        return False  # a release's rerun has another seed whenever that matters

    def differences(self, actual: Outcome, expected: Outcome) -> list[Difference]:
        """How `actual` differs from `expected`, which is eager's outcome or a part of it."""
        found = _UNFORGIVING.compare(expected, actual)
        if any(difference.wrong is not None for difference in found):
            if self.unrepeatable:  # its own changes would pass for rounding
                return found
            found = self.compare(expected, actual, self.exact)
        if any(difference.kind == "state" for difference in found) and self._state_is_unrepeatable:
            found = [difference for difference in found if difference.kind != "state"]
            return found or self.differences(_stateless(actual), _stateless(expected))
        return found

    def compare(
        self, expected: Outcome, actual: Outcome, exact: Outcome | None = None
    ) -> list[Difference]:
        """A wrong value is beyond eager's worst rounding in its tensor, or else beyond its own."""
        found = self.comparator.compare(expected, actual, exact)
        if any(difference.wrong is not None for difference in found) and self._learn_more():
            found = self.comparator.compare(expected, actual, exact)
        if found:
            return found
        doubtful = [d for d in _UNFORGIVING.compare(expected, actual, exact) if d.wrong is not None]
        return unexplained(doubtful, self.eager, self._shaken_runs())

    @property
    def _state_is_unrepeatable(self) -> bool:
        """As it is when a call notes the time."""
        changes = (Comparator().compare(self.eager, rerun) for rerun in self.reruns)
        return any(change.kind == "state" for found in changes for change in found)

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

    @property
    def calls_given(self) -> int:
        """How many of the calls are the user's. Those after them were made up."""
        return len(self.eager.calls) - len(self.call.made_up)

    @functools.cached_property
    def with_repeats(self) -> "Reference":
        """For the same call made several times, if eager can repeat it, and else this reference."""
        call = further_calls.with_repeats(self.call)
        if call is not self.call and not self.eager.raised:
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
    elif [bool(x.raised) for x in first.calls] != [bool(x.raised) for x in second.calls]:
        change = "it raises only sometimes"
    elif found := Comparator().compare(_stateless(first), _stateless(second)):
        change = f"{found[0].where} changes from run to run"
    else:
        return None
    question = "Do the calls undo what they change?" if first.later else "Is it random?"
    return f"the model differs from itself in eager: {change}. {question}"


def _stateless(outcome: Outcome) -> Outcome:
    return replace(outcome, state={}, later=[_stateless(later) for later in outcome.later])
