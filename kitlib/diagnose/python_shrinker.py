"""Shrink a program's Python, for a failure that its operators alone do not show."""

import contextlib
import functools
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kitlib import catalog
from kitlib.compare.findings import Finding
from kitlib.diagnose import loader
from kitlib.diagnose.launcher import Launcher
from kitlib.diagnose.loader import Sighting
from kitlib.diagnose.rehearsal import failure_log
from kitlib.diagnose.shrinker.python.text_search import TextSearch
from kitlib.errors import KitError
from kitlib.programs.files import case_text, cuda_text
from kitlib.programs.files.samples import Sample, Symptom
from kitlib.programs.files.scripts import Script
from kitlib.programs.files.sources import Source
from kitlib.programs.variants import modes

# A cut may loop for ever, so a candidate gets only this many times as long as the program took.
_PATIENCE = 20


class Cut(NamedTuple):
    script: str
    route: str
    finding: Finding
    lines_before: int
    lines_after: int
    finished: bool = False
    log: str | None = None  # of the script itself, once it has been run


def cuts(
    source: Source, route: str | None, failure: Finding | None, seconds: float, timeout: float
) -> Iterator[Cut | str]:
    """Lines of progress, and ever shorter scripts. The last has been run, and shows the failure."""
    with Launcher(source, altered=True) as launcher:
        yield from _Shrinker(launcher, source, timeout).run(route, failure, seconds)


class _Shrinker:
    """`source` is the shortest program so far, and `seen` is how it fails."""

    seen: Sighting

    def __init__(self, launcher: Launcher, source: Source, timeout: float) -> None:
        self.launcher, self.source, self.timeout = launcher, source, timeout
        self.lines_before = _count_lines(source.text)

    def run(
        self, route: str | None, failure: Finding | None, seconds: float
    ) -> Iterator[Cut | str]:
        began = time.monotonic()
        self._begin(route, failure)
        patience = _PATIENCE * (time.monotonic() - began)
        self.timeout, deadline = min(self.timeout, patience), time.monotonic() + seconds
        if not self.source.is_case and not self._become_a_case():
            for text in TextSearch(self.source.text, self._still_fails, deadline).run():
                yield self._progress(text)
            if not self._become_a_case():
                raise KitError("its compiled call cannot be moved to the top level of a script")
        self.lines_before = max(self.lines_before, _count_lines(self.source.text))
        # The shortest route is quicker to try, and tells a maintainer where to look.
        catalog.first_wrong_route(self.seen.route, functools.partial(self._still_fails, None))
        gains = [self._cut()]
        yield gains[0]
        search = TextSearch(self.source.text, self._still_fails, deadline)
        for text in search.run():
            gains.append(self._cut())
            yield gains[-1]
            yield self._progress(text)
        for cut in dict.fromkeys([gains[-1].script, gains[0].script]):
            best = next(each for each in gains if each.script == cut)
            if log := failure_log(self.launcher, cut, best.route, best.finding, self.timeout):
                yield best._replace(finished=not search.out_of_time, log=log)
                return
        raise KitError("no script made from it shows the failure when it is run alone")

    def _begin(self, route: str | None, failure: Finding | None) -> None:
        """`check` also runs a case in other modes than the one that it spells out."""
        texts = [cuda_text.on_cpu(self.source.text)]  # a sandbox has no GPU
        if self.source.is_case:
            texts = [case_text.without_main(self.source.text)]
            texts += modes.in_each_mode(texts[0], modes.OF_A_CHECK).values()
        for text in texts:
            source = replace(self.source, text=text)
            seen = loader.sighting(self.launcher, source, route, self.timeout)
            if seen.finding.repeats(failure or seen.finding):
                self.source, self.seen = source, seen
                self._first = seen.finding.led_by(failure or seen.finding)
                return
        raise KitError("it does not fail in a process of its own, on the CPU")

    def _become_a_case(self) -> bool:
        if found := loader.rewritten(self.launcher, self.source, self.seen, self.timeout):
            self.source, self.seen = found
        return bool(found)

    def _still_fails(self, text: str | None, route: str | None = None) -> bool:
        source = replace(self.source, text=text or self.source.text)
        with contextlib.suppress(KitError):  # the candidate does not run
            seen = loader.sighting(self.launcher, source, route or self.seen.route, self.timeout)
            if seen.finding.repeats(self._first):
                self.source, self.seen = source, seen
                return True
        return False

    def _cut(self) -> Cut:
        route, finding = self.seen.route, self.seen.finding.led_by(self._first)
        text = _spaced(self.source.text)
        script = Script(Sample(text, route), Symptom.of(finding)).asserting
        return Cut(script, route, finding, self.lines_before, _count_lines(text))

    def _progress(self, text: str) -> str:
        return f"Shrinking: lines {_count_lines(text)} of {self.lines_before}"


def _count_lines(text: str) -> int:
    return sum(1 for line in text.split("\n") if line.strip() and not line.strip().startswith("#"))


def _spaced(text: str) -> str:
    """Two blank lines around each definition, where `ast.unparse` leaves one before it."""
    text = re.sub(r"\n+(?=(def|class) |@)", "\n\n\n", text)
    text = re.sub(r"(?m)^(@.*)\n+", r"\1\n", text)
    return re.sub(r"(?m)^( .*)\n+(?=[^\s)\]}])(?!else|elif|except|finally)", "\\1\n\n\n", text)
