"""Make variants of a sample, and keep those that eager accepts."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from kitlib import process
from kitlib.compare.quiet import quietly
from kitlib.diagnose.shrinker.recorder import record
from kitlib.diagnose.shrunk import shrink
from kitlib.errors import KitError
from kitlib.process.timer import time_limit
from kitlib.programs.files.case_text import without_main
from kitlib.programs.files.samples import LADDER, META, Sample, gist
from kitlib.programs.variants import selection
from kitlib.review.jobs.eager import in_eager, loaded

_MOST_OPERATORS = 12  # a longer case is shrunk before it is varied
_SHRINKING_SECONDS = 90


def vary(seed: Sample, most: int, fatal: Collection[str]) -> Iterator[Any]:
    """Yields the source of each variant before eager tries it, and at last the list of them."""
    with quietly():
        seed = _shrunk(seed)
        raised, work = in_eager(seed)
        tried, known = {seed.source, *fatal}, {work}
        # Past Dynamo, two programs that run the same operators on the same tensors are one.
        spelling_counts = seed.route in (LADDER[0], META)

        def accepts(sample: Sample) -> bool:
            if sample.source in tried:
                return False
            tried.add(sample.source)
            process.send(sample.source)
            try:
                with time_limit():
                    error, work = in_eager(sample)
            except (KitError, SyntaxError):
                return False
            is_new = spelling_counts or work not in known or "mode" in sample.kinds
            known.add(work)
            return is_new and (not error or gist(error) == gist(raised or ""))

        found = selection.chosen(replace(seed, changes=()), accepts, most)
    was_shrunk = bool(seed.changes)
    yield [seed, *found] if was_shrunk else found


def vary_again(sample: Sample, changes: list[str]) -> Iterator[list[Sample]]:
    """The sample with each of these changes made to it too, where eager allows that."""
    found: dict[str, Sample] = {}
    with quietly():
        for each in (
            x for family in selection.one_step(sample, ["argument", "dtype"]) for x in family
        ):
            if each.changes[-1] in changes and each.changes[-1] not in found:
                with contextlib.suppress(KitError, SyntaxError), time_limit():
                    if not in_eager(each)[0]:
                        found[each.changes[-1]] = each
    yield list(found.values())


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
