"""Explain a crash or a hang. Each experiment runs in a child, which it is free to kill."""

import contextlib
import marshal
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from kitlib.compare.findings import Finding, judge
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled, Route
from kitlib.diagnose.explain import stages, suspects, user_lines
from kitlib.diagnose.explain.explanation import guarded
from kitlib.diagnose.servers import python_for
from kitlib.diagnose.shrinker.origins import Origin
from kitlib.diagnose.source.coverage import Coverage, covering, stack_of
from kitlib.internals.source import hooks
from kitlib.internals.source.tasks import Switch
from kitlib.process import isolated
from kitlib.process.timer import TooSlow, time_limit

# A run that takes longer than this counts as the hang, since a search cannot wait long for each.
HANG_SECONDS = 30.0
_STOPPED = "the compile was stopped"

Load = Callable[[], list[Reference]]


def explained_crash(load: Load, route: Compiled, failure: Finding, timeout: float) -> Finding:
    """The failure with its stage, lines and suspects, as far as they can be found.

    `load` is sent to each child. It gives the runs of the program that a check makes.
    """
    steps, fault = isolated(_search, load, route, failure, timeout, python=python_for(None))
    return steps[-1] if steps else replace(failure, stage=f"unknown: the search {fault}")


def _search(load: Load, route: Compiled, failure: Finding, timeout: float) -> Iterator[Finding]:
    with quietly():
        yield from guarded(_steps(load, route, failure, timeout), failure)


def _steps(load: Load, route: Compiled, failure: Finding, timeout: float) -> Iterator[Finding]:
    is_hang = failure.reason.endswith("was stopped")
    seconds = min(timeout, HANG_SECONDS) if is_hang else timeout
    for index, reference in enumerate(load()):
        children = _Children(load, index, reference, failure, seconds)
        if children.judge(reference, route) is failure:
            break
    else:
        yield replace(failure, stage="unknown: it did not fail again")
        return
    stage = stages.compile_stage(reference, route, failure, children.judge)
    yield replace(failure, stage=stage.name)
    blame = suspects.blame(reference, stage, failure, find_lines=True, run=children.run)
    lines = user_lines.listed(Origin(*line) for line in blame.lines)
    yield replace(failure, stage=blame.stage, lines=lines, source=blame.source)


@dataclass(frozen=True)
class _Children:
    load: Load
    index: int  # of the run that fails
    reference: Reference  # that run, as it was loaded here
    failure: Finding
    seconds: float

    def judge(self, reference: Reference, route: Route) -> Finding:
        return self._start(reference, route, (), is_covered=False)[0]

    def run(
        self, reference: Reference, route: Route, off: Collection[Switch]
    ) -> tuple[Finding, Coverage]:
        return self._start(reference, route, off, is_covered=True)

    def _start(
        self, reference: Reference, route: Route, off: Collection[Switch], is_covered: bool
    ) -> tuple[Finding, Coverage]:
        if reference.call.args is not self.reference.call.args:
            return Finding("skipped", "a child can load only the program as it is"), Coverage()
        job = (self.load, self.index, route, off, is_covered, self.seconds)
        # The job runs the program twice, and stops the first run itself.
        limit = 2 * self.seconds if is_covered else self.seconds
        items, fault = isolated(_experiment, *job, timeout=limit, python=python_for(None))
        coverage = next((_unpacked(x) for x in items if isinstance(x, Coverage)), Coverage())
        if stopped_at := coverage.errors.get(_STOPPED):
            coverage.errors[self.failure.reason] = stopped_at
        # An overrun buffer can end a process in several ways, so they all count as the failure.
        findings = [] if fault else [x for x in items if isinstance(x, Finding)]
        return findings[0] if findings else self.failure, coverage


def _experiment(
    load: Load,
    index: int,
    route: Compiled,
    off: Collection[Switch],
    is_covered: bool,
    seconds: float,
) -> Iterator[Coverage | Finding]:
    """A crash takes the record of what ran with it. So compile first, with no kernel to run."""
    with quietly():
        reference = load()[index]
        if any(kind in ("bytecode", "graph break") for kind, _ in off):
            reference = user_lines.allowing_graph_breaks(reference)
        if is_covered:
            coverage = _compiled_without_running(reference, route, off, seconds)
            has_hung = _STOPPED in coverage.errors
            yield _packed(coverage)
            if has_hung:
                return
        with hooks.watching(lambda task: contextlib.nullcontext(), off):
            finding = judge(reference, route)
        yield finding


def _compiled_without_running(
    reference: Reference, route: Compiled, off: Collection[Switch], seconds: float
) -> Coverage:
    try:
        with (
            covering(off, lines=not off) as coverage,
            hooks.without_building(),
            time_limit(seconds, patience=1),
        ):
            route.run(reference)
    except TooSlow as stopped:
        coverage.errors[_STOPPED] = list(coverage.tasks)[-1], stack_of(stopped)
    return coverage


def _packed(coverage: Coverage) -> Coverage:
    """Code objects cannot be pickled, though `marshal` can carry them."""
    return _with_each_code(coverage, marshal.dumps)


def _unpacked(coverage: Coverage) -> Coverage:
    return _with_each_code(coverage, marshal.loads)


def _with_each_code(coverage: Coverage, convert: Callable) -> Coverage:
    coverage.functions = {function: convert(code) for function, code in coverage.functions.items()}
    for task in {*coverage.tasks, *(task for task, _ in coverage.errors.values())}:
        task.handlers = list(map(convert, task.handlers))
    return coverage
