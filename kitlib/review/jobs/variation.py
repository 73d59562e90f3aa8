"""Make variants of a sample, and keep those that eager accepts.

Each job yields the source of a variant before eager tries it, and at last the list of those kept.
If eager crashes on one, the job is run again with that source among the `fatal`.
"""

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from kitlib import process
from kitlib.compare.quiet import quietly
from kitlib.diagnose.shrinker.recorder import record
from kitlib.diagnose.shrunk import shrink
from kitlib.errors import KitError
from kitlib.process.timer import time_limit
from kitlib.programs.files.case_text import without_main
from kitlib.programs.files.samples import LADDER, META, Sample, gist
from kitlib.programs.variants import guided, selection
from kitlib.review.jobs.eager import in_eager, loaded

_MOST_OPERATORS = 12  # a longer case is shrunk before it is varied
_SHRINKING_SECONDS = 90


def vary(seed: Sample, most: int, fatal: Collection[str]) -> Iterator[list[Sample]]:
    """A few of every kind."""
    with quietly():
        seed = _shrunk(seed)
        found = selection.chosen(replace(seed, changes=()), _Sieve(seed, fatal), most)
    was_shrunk = bool(seed.changes)
    yield [seed, *found] if was_shrunk else found


def vary_towards(
    seed: Sample, condition: str, most: int, fatal: Collection[str]
) -> Iterator[list[Sample]]:
    """Those that may make a condition come out the other way."""
    with quietly():
        yield _Sieve(seed, fatal).first(most, guided.towards(seed, condition))


def vary_members(
    seed: Sample, sets: list[tuple[str, ...]], most: int, fatal: Collection[str]
) -> Iterator[list[Sample]]:
    """Those that use another member of a set that the changed code serves."""
    with quietly():
        yield _Sieve(seed, fatal).first(most, guided.with_other_members(seed, sets))


def vary_again(seed: Sample, changes: list[str], fatal: Collection[str]) -> Iterator[list[Sample]]:
    """The seed with each of these changes made to it too."""
    found: dict[str, Sample] = {}
    with quietly():
        accepts = _Sieve(seed, fatal)
        families = selection.one_step(seed, ["argument", "dtype", "mixed dtype"])
        for each in itertools.chain(*families):
            if each.changes[-1] in changes and each.changes[-1] not in found and accepts(each):
                found[each.changes[-1]] = each
    yield list(found.values())


class _Sieve:
    """Accepts a variant that is new, and that eager runs, or refuses just as it does the seed."""

    def __init__(self, seed: Sample, fatal: Collection[str]) -> None:
        self._refusal, work = in_eager(seed)
        self._sources, self._work = {seed.source, *fatal}, {work}
        # Past Dynamo, two programs that run the same operators on the same tensors are one.
        self._spelling_counts = seed.route in (LADDER[0], META)

    def __call__(self, sample: Sample) -> bool:
        if sample.source in self._sources:
            return False
        self._sources.add(sample.source)
        process.send(sample.source)
        try:
            with time_limit():
                error, work = in_eager(sample)
        except (KitError, SyntaxError):
            return False
        is_new = self._spelling_counts or work not in self._work or sample.kinds[-1] == "mode"
        self._work.add(work)
        return is_new and (not error or gist(error) == gist(self._refusal or ""))

    def first(self, most: int, samples: Iterable[Sample]) -> list[Sample]:
        return list(itertools.islice(filter(self, samples), most))


def _shrunk(seed: Sample) -> Sample:
    """A long case cut down, unless the fault needs its Python."""
    call = loaded(seed)
    with contextlib.suppress(RuntimeError):  # it could not be recorded, or then did not fail
        if seed.route not in (LADDER[0], META) and len(record(call)[0].steps) > _MOST_OPERATORS:
            script = shrink(
                call.fn,
                () if call.given else call.args,
                call.kwargs,
                route=seed.route,
                gradients=call.gradients,
                explain=False,
                seconds=_SHRINKING_SECONDS,
                calls=call.given,
                options=call.options,
                progress=process.send,
            ).script
            return replace(seed, source=without_main(script), changes=("shrunk",), kinds=("form",))
    return seed
