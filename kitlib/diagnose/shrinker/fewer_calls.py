"""Find which of several calls a failure needs."""

import time
from dataclasses import replace

from kitlib.compare.findings import Finding, judge
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Exported, Route


def needed_calls(reference: Reference, route: Route, failure: Finding, seconds: float) -> Reference:
    """The failing call, after as few of the earlier ones as still make it fail."""
    if not reference.eager.later:
        return reference
    if isinstance(route, Exported):
        return _only(reference, [0])
    if failure.call is None:  # a crash: nothing says which call it was
        return reference
    deadline, last = time.monotonic() + seconds, failure.call - 1
    tried = set()

    def fails(kept: list[int]) -> bool:
        if tuple(kept) in tried or time.monotonic() > deadline:
            return False
        tried.add(tuple(kept))
        found = judge(_only(reference, kept), route)
        return found.repeats(failure) and (found.call or 1) == len(kept)

    everything = list(range(last + 1))
    guesses = [[last], *(sorted({0, *everything[-count:]}) for count in (1, 2, 3))]
    kept = next((guess for guess in guesses if guess == everything or fails(guess)), everything)
    for position in kept[:-1]:
        if fails(fewer := [each for each in kept if each != position]):
            kept = fewer
    return _only(reference, kept)


def _only(reference: Reference, positions: list[int]) -> Reference:
    call, given = reference.call, reference.calls_given
    made_up = tuple(call.made_up[position - given] for position in positions if position >= given)
    left_out = frozenset(range(given)) - set(positions)
    return Reference(replace(call, made_up=made_up, left_out=left_out))
