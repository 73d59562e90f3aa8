"""From a failing model to the shortest script that fails the same way."""

import contextlib
import functools
import itertools
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kitlib.compare.arguments import Calls, call_of, configured, repeatable
from kitlib.compare.findings import Finding
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import EAGER, ROUTES, chosen
from kitlib.diagnose import loader, python_shrinker
from kitlib.diagnose.checker import TIMEOUT, first_failure, references_for
from kitlib.diagnose.explain.explanation import explained
from kitlib.diagnose.explain.user_lines import lines_of
from kitlib.diagnose.launcher import Launcher
from kitlib.diagnose.rehearsal import failure_log
from kitlib.diagnose.render import upstream
from kitlib.diagnose.render.report import Report
from kitlib.diagnose.servers import python_for
from kitlib.diagnose.shrinker import case_file, inputs, trials
from kitlib.diagnose.shrinker.fewer_calls import needed_calls
from kitlib.diagnose.shrinker.program import Program
from kitlib.diagnose.shrinker.python import function_text
from kitlib.diagnose.shrinker.search import Search
from kitlib.diagnose.watch.verdicts import Request
from kitlib.errors import KitError
from kitlib.programs.calls import Call
from kitlib.programs.files import sources
from kitlib.programs.files.sources import Source

SECONDS = 600.0
_INTERIM_LITERALS = 100_000  # an interim script with more numbers takes too long to write

log = logging.getLogger("kitlib")


@dataclass(frozen=True, repr=False)
class Shrunk:
    script: str
    route: str
    finding: Finding  # of the script, not of the whole model
    operators_before: int
    operators_after: int
    finished: bool  # False if the search was cut short
    interrupted: bool = False  # by Ctrl-C
    lines: tuple[int, int] | None = None  # before and after, if it was the Python that was cut
    log: str | None = None  # how the script fails, once it has been run

    def report(self, *, versions: bool = True) -> str:
        """The text of a bug report for PyTorch's tracker, in Markdown. The script is run first."""
        log = self.log or _log_of(self, Source(self.script, Path("repro.py")), TIMEOUT)
        if not log:
            raise KitError(
                "Run alone, the script does not show the failure, so it makes no report."
            )
        return upstream.bug_report(
            self.script, self.route, self.finding, versions=versions, log=log
        )

    @property
    def summary(self) -> str:
        early = "" if self.finished else " (stopped early)"
        calls = f", in {self.finding.call} calls" if (self.finding.call or 1) > 1 else ""
        cut = f"{self.operators_before} operators cut to {self.operators_after}"
        if self.lines:
            cut = f"{self.lines[0]} lines of Python cut to {self.lines[1]}"
        return f"{self.route}: {cut}{calls}{early}"

    def __repr__(self) -> str:
        return f"# {self.summary}\n{self.script}"


def show_progress(line: str) -> None:
    """A notebook shows the kit's log by itself."""
    log.info(line)
    if not log.handlers:
        print(line, file=sys.stderr)


def shrink(
    fn: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    route: str | None = None,
    failure: Finding | Report | None = None,
    gradients: bool | None = None,
    explain: bool = True,
    seconds: float = SECONDS,
    calls: Calls | None = None,
    options: Mapping[str, Any] | None = None,
    thorough: bool = False,
    progress: Callable[[str], object] = show_progress,
) -> Shrunk:
    """Cut a model, its calls and their inputs down while the route still fails in the same way.

    `failure`, a finding or report from `check`, saves a compile, and brings along its route and
    whatever else `check` was told. After `seconds`, or Ctrl-C, it settles for the best so far.
    """
    job = _Job.of(route, failure, gradients, explain, seconds, thorough)
    setup = job.failure.setup if job.failure else {}
    calls = setup.get("calls") if calls is None else repeatable(calls)
    options = setup.get("options") if options is None else options
    results = _Results(progress)
    try:
        with quietly():
            call = call_of(fn, args, kwargs, calls)
            steps = job.run(call, options)
        while True:
            with quietly():  # left between steps, so that progress can be shown
                step = next(steps, None)
            if step is None:
                break
            results.add(step)
        if not results.all:
            _cut_python(job, lambda: _source_of(call, options, job), results)
    except KeyboardInterrupt as interrupt:
        return results.best_despite(interrupt)
    return results.all[-1]


def shrink_file(
    path: sources.File,
    *,
    route: str | None = None,
    failure: Finding | Report | None = None,
    gradients: bool | None = None,
    explain: bool = True,
    seconds: float = SECONDS,
    timeout: float = TIMEOUT,
    thorough: bool = False,
    progress: Callable[[str], object] = show_progress,
) -> Shrunk:
    """`shrink` for any file. To shrink a crash or a hang, pass it as `failure`."""
    job = _Job.of(route, failure, gradients, explain, seconds, thorough)
    # What `check` was told in Python may not pickle, and the file says it anyway.
    if job.failure:
        setup = {"grad_mode": job.failure.setup.get("grad_mode")}
        job = replace(job, failure=replace(job.failure, setup=setup))
    source, results = sources.read(path), _Results(progress)
    job = replace(job, timeout=timeout, names_route=bool(route or job.failure))
    try:
        # A script that crashes would take the search with it.
        if source.is_case or not (job.failure and job.failure.crashed):
            _cut_operators(job, source, results)
        if not results.all:
            _cut_python(job, lambda: source, results)
    except KeyboardInterrupt as interrupt:
        return results.best_despite(interrupt)
    return results.all[-1]


def _cut_operators(job: "_Job", source: Source, results: "_Results") -> None:
    """It leaves no result unless the script shows the failure when it is run."""
    # Beyond the search: the first verdict, the candidate in hand at the end, and the explanation.
    limit = job.seconds + 3 * job.timeout
    with Launcher(source, python_for([job.route])) as launcher:
        launcher.run(_shrink_file, job, source, timeout=limit, watch=results.add)
    if results.all and (log := _log_of(results.all[-1], source, job.timeout)):
        results.add(replace(results.all[-1], log=log))
    else:
        results.all.clear()


def _log_of(shrunk: Shrunk, source: Source, timeout: float) -> str | None:
    with Launcher(source, python_for([shrunk.route])) as launcher:
        return failure_log(launcher, shrunk.script, shrunk.route, shrunk.finding, timeout)


def _cut_python(job: "_Job", source: Callable[[], Source], results: "_Results") -> None:
    route = job.route if job.names_route else None
    try:
        for step in python_shrinker.cuts(source(), route, job.failure, job.seconds, job.timeout):
            results.add(step if isinstance(step, str) else _as_shrunk(step, job.failure))
    except KitError as reason:
        why = f"Its operators alone do not show it, and {reason}".removesuffix(".")
        raise KitError(f"Cannot shrink this failure. {why}.") from reason


def _source_of(call: Call, options: Mapping[str, Any] | None, job: "_Job") -> Source:
    with quietly():
        text = function_text.case_of(configured(call, options, False, job.own_backend))
    return Source(text, Path("case.py"))


def _as_shrunk(cut: python_shrinker.Cut, failure: Finding | None) -> Shrunk:
    finding = replace(cut.finding, route=cut.route)
    if failure:  # which `check` has explained already
        finding = replace(finding, stage=failure.stage, lines=failure.lines, source=failure.source)
    lines = cut.lines_before, cut.lines_after
    return Shrunk(cut.script, cut.route, finding, 0, 0, cut.finished, lines=lines, log=cut.log)


class _Results:
    def __init__(self, progress: Callable[[str], object]) -> None:
        self.all: list[Shrunk] = []
        self._progress, self._last_line = progress, ""

    def add(self, step: Shrunk | str) -> None:
        if isinstance(step, Shrunk):
            self.all.append(step)
        elif step != self._last_line:
            self._last_line = step
            self._progress(step)

    def best_despite(self, interrupt: KeyboardInterrupt) -> Shrunk:
        if not self.all:
            raise interrupt
        return replace(self.all[-1], interrupted=True)


def _shrink_file(job: "_Job", source: Source) -> Iterator[Shrunk | str]:
    request = Request((job.route,) if job.names_route else (), job.gradients, job.thorough)
    with quietly(), loader.loaded(source, request) as (call, own_route):
        if own_route:  # a script's failure counts calls that are not among these
            job = replace(job, route=own_route, failure=None)
        yield from job.run(call, None)


@dataclass(frozen=True)
class _Job:
    route: str
    failure: Finding | None
    gradients: bool | None
    explain: bool
    seconds: float
    thorough: bool
    own_backend: bool
    names_route: bool = True  # if not, a script's own route takes the place of the default
    timeout: float = TIMEOUT

    @classmethod
    def of(
        cls,
        route: str | None,
        failure: Finding | Report | None,
        gradients: bool | None,
        explain: bool,
        seconds: float,
        thorough: bool,
    ) -> "_Job":
        if isinstance(failure, Report):
            failure = failure.routes.get(route or failure.worst)
        if failure and failure.route and route and route != failure.route:
            failure = None  # it says nothing about the route that was asked for
        setup = failure.setup if failure else {}
        name = route or (failure and failure.route) or "inductor"
        if chosen(name) == [EAGER]:
            raise KitError("Cannot shrink eager: expected() says nothing about parts of a model.")
        if gradients is None:
            gradients = setup.get("gradients")
        thorough = thorough or setup.get("thorough", False)
        own_backend = setup.get("own_backend", route is None)
        return cls(name, failure, gradients, explain, seconds, thorough, own_backend)

    def run(self, call: Call, options: Mapping[str, Any] | None) -> Iterator[Shrunk | str]:
        """Lines of progress, and ever better results, so that a crash loses only the last step.

        There is no result if the operators alone do not fail.
        """
        route = ROUTES[self.route]
        call = configured(call, options, self.thorough, self.own_backend)
        references = references_for(call, self.gradients)
        reference, failure = self._confirmed(references, self.failure)
        reference = needed_calls(reference, route, failure, max(self.seconds, TIMEOUT))
        gradients = reference.call.gradients
        if failure.crashed:
            test = functools.partial(trials.in_subprocess, route, gradients, self.timeout)
        else:
            test = functools.partial(trials.in_process, route, gradients, reference.eager.calls[-1])
        search = Search(reference.call, failure, test, self.seconds)
        operators = len(search.program.steps)
        if not search.begin():
            self._require_it_to_be_here(references, failure)
            return

        def result(finished: bool) -> Shrunk:
            program = search.program
            text = case_file.write(program, route, search.finding, gradients=gradients)
            finding = replace(search.finding, route=self.route, lines=lines_of(program))
            return Shrunk(text, self.route, finding, operators, len(program.steps), finished)

        for program in itertools.chain([search.program], search.run()):
            if inputs.spelled_out(program) <= _INTERIM_LITERALS:
                with contextlib.suppress(KitError):  # a later cut may drop what cannot be written
                    yield result(finished=False)
            yield _describe(program, operators)
        best = result(finished=not search.out_of_time)
        yield best
        if self.explain and not failure.crashed:
            reference = Reference(trials.as_call(search.program, gradients))
            yield from (replace(best, finding=x) for x in explained(reference, route, best.finding))

    def _confirmed(
        self, references: list[Reference], failure: Finding | None
    ) -> tuple[Reference, Finding]:
        mode = failure.setup.get("grad_mode") if failure else None
        if failure and (alike := [each for each in references if each.call.grad_mode == mode]):
            references = alike
        reference = references[-1].with_repeats if failure and failure.call else references[-1]
        fits = failure and (failure.call or 1) <= len(reference.eager.calls)
        if not failure or not fits or (len(references) > 1 and not failure.crashed):
            reference, failure = first_failure(references, ROUTES[self.route])
        if not failure.failed:
            reason = f"Nothing to shrink: {self.route} is {failure.verdict}. {failure.reason}"
            raise KitError(reason.strip())
        return reference, failure

    def _require_it_to_be_here(self, references: list[Reference], failure: Finding) -> None:
        route = ROUTES[self.route]
        if failure is self.failure and not failure.crashed:
            _, found = first_failure(references, route)
            if not found.repeats(failure):
                raise KitError(
                    f"That failure is not this function's: here {self.route} is {found.verdict}. "
                    "Check this function, and pass its own finding."
                )


def _describe(program: Program, operators: int) -> str:
    calls = program.calls
    numbers = sum(call.values[name].tensor.numel() for call in calls for name in call.inputs)
    left = f"operators {len(program.steps)} of {operators}, input elements {numbers:,}"
    return f"Shrinking: {left}, calls {len(calls)}"
