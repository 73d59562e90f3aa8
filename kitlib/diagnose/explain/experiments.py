"""Run a failing program again with one thing changed, and keep what that says of each function."""

import collections
import linecache
import re
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from kitlib.compare.findings import Finding, judge
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled, Exported, Route
from kitlib.diagnose.source import ordinary, ranking, weights
from kitlib.diagnose.source.coverage import Coverage, covering
from kitlib.diagnose.source.ranking import Evidence
from kitlib.diagnose.source.weights import Discount, Strength
from kitlib.internals.source.functions import Function
from kitlib.internals.source.tasks import Line, Switch, Task

_DID = {
    "bytecode": "traced {place}",
    "tracing": "worked out the shapes on {place}",
    "decomposition": "decomposed {name} on {place}",
    "pass": "rewrote {place}",
    "pattern": "rewrote {place}",
    "expansion": "lowered {place}",
    "lowering": "lowered {name} on {place}",
    "fallback": "left {name} on {place} to eager's kernel",
    "fusion": "allowed a fusion on {place}",
    "loop": "wrote the loop for {name} on {place}",
    "instruction": "wrote the C++ for {name} on {place}",
    "translation": "translated {name} on {place}",
    "wrapper": "changed the inputs of {place}",
    "rule": "rewrote the exported model",
}
_OF_METADATA = ("raising", "shape", "dtype", "strides")  # what a meta function can get wrong


Run = Callable[[Reference, Route, Collection[Switch]], tuple[Finding, Coverage]]


def run_here(
    reference: Reference, route: Route, off: Collection[Switch]
) -> tuple[Finding, Coverage]:
    """Judge the route with some tasks switched off, and record what ran."""
    with covering(off, exporting=isinstance(route, Exported), lines=not off) as coverage:
        finding = judge(reference, route)
    return finding, coverage


class Experiments:
    """One recorded run of the failure, and the evidence that further runs add to it."""

    def __init__(
        self,
        reference: Reference,
        route: Route,
        failure: Finding,
        stages: Collection[str],
        seconds: float,
        run: Run = run_here,
    ) -> None:
        # A later call that hit a cache would run no pass, unless the cache is what is wrong.
        is_uncached = isinstance(route, Compiled) and "caches" not in stages
        self.route = replace(route, caches=False) if is_uncached else route  # type: ignore[arg-type]
        self.reference, self.failure = reference, failure
        self._run = run
        self._shares = ordinary.shares(route)
        if not failure.differences or failure.differences[0].kind in _OF_METADATA:
            stages = [*stages, "meta functions"]
        self._deadline = time.monotonic() + seconds
        self.finding, self.coverage = self.run()
        self.favour(*stages)
        self.evidence: list[Evidence] = []
        self.stopped_early = False
        self.failing_runs: list[set[Function]] = []
        self._add_what_ran()

    def run(
        self, off: Collection[Switch] = (), reference: Reference | None = None
    ) -> tuple[Finding, Coverage]:
        return self._run(reference or self.reference, self.route, off)

    def cure(
        self, off: Collection[Switch] = (), reference: Reference | None = None
    ) -> set[Function] | None:
        """If the change ends the failure, the functions that no longer run."""
        if time.monotonic() > self._deadline:
            self.stopped_early = True
            return None
        finding, coverage = self.run(off, reference)
        if finding.repeats(self.failure):
            self.clear_all_but(coverage)
        elif finding.verdict == "ok" or (
            finding.verdict == "mismatch" and not self.failure.crashed
        ):
            # Another mismatch may be another bug. After a crash it is more likely the same one.
            return self.coverage.absent_from(coverage)
        return None

    def clear_all_but(self, failing: Coverage) -> None:
        """The failure does not need a function that another failing run did without."""
        self.failing_runs.append(set(failing.functions))

    def favour(self, *parts: str) -> None:
        """The fault lies in these parts: as the ladder said, or as an experiment has shown."""
        self.parts = parts
        self.priors = ranking.priors(self.coverage, self._shares, parts)

    def tasks(self, *kinds: str) -> list[Task]:
        return [task for task in self.coverage.tasks if task.kind in kinds]

    def ran_for(self, tasks: Iterable[Task]) -> set[Function]:
        return {function for task in tasks for function in self.coverage.tasks[task]}

    def tasks_of(self, function: Function) -> list[Task]:
        """Those that it ran for, and first those for which it is the handler."""
        tasks = [task for task in self.tasks(*_DID) if function in self.coverage.tasks[task]]
        handled = [x for x in tasks if function in ranking.handlers_of(x, self.coverage)]
        return handled or [x for x in tasks if x.kind != "tracing"] or tasks

    def task_of(self, function: Function, name: str | None = None) -> Task:
        tasks = [x for x in self.tasks(*_DID) if function in self.coverage.tasks[x]]
        return next(x for x in [*self.tasks_of(function), *tasks] if name in (None, x.name))

    def did(self, function: Function, name: str | None = None) -> str:
        """What it did, for the task of that name if one is given."""
        task = self.task_of(function, name)
        is_handler = function in ranking.handlers_of(task, self.coverage)
        if task.kind == "bytecode" and is_handler and function.part != "Dynamo":
            task = replace(task, kind="tracing")
        return did(task) if is_handler else f"ran while PyTorch {did(task)}"

    def suspects(self) -> list[tuple[Function, str]]:
        return ranking.ranked(self.priors, self.evidence, self.failing_runs, self.coverage.long())

    def _add_what_ran(self) -> None:
        on_lines = self.ran_for(task for task in self.tasks(*_DID) if task.lines)
        why = "runs for this program, in or near the wrong stage"
        self.evidence += [
            Evidence(Strength.RAN_FOR_A_LINE, on_lines, self.did, is_guess=True),
            Evidence(Strength.RAN, set(self.priors), why, is_guess=True),
        ]
        if "CppCompileError" in self.finding.reason:  # its traceback shows only who ran g++
            self.favour("code generation")
        elif self.finding.reason in self.coverage.errors:
            self._add_error(*self.coverage.errors[self.finding.reason])

    def _add_error(self, task: Task, stack: list[Function]) -> None:
        """The place in the stack counts for much more than how usual a function is."""
        # An error often comes from deep inside a library that was handed something wrong. So one
        # file's frames must not crowd out those of its callers.
        frames: collections.Counter[str] = collections.Counter()
        factors = {}
        for function in dict.fromkeys(x for x in stack if x.part and x in self.priors):
            frames[function.file] += 1
            nearness = Discount.EACH_FILE_FROM_THE_ERROR ** list(frames).index(function.file)
            nearness *= Discount.EACH_FRAME_IN_ONE_FILE ** (frames[function.file] - 1)
            own = self.priors[function]
            wanted = weights.NAMED_OUTRIGHT * nearness * own**weights.OWN_PRIOR_IN_A_TRACEBACK
            factors[function] = wanted / own
        why = (
            "it was running at the end"
            if self.failure.crashed
            else "the error was raised inside it"
        )
        self.evidence.append(Evidence(Strength.TRACEBACK, factors, why))
        if task.kind in _DID:
            why = f"ran while PyTorch {did(task)}, which raised the error"
            self.evidence.append(Evidence(Strength.TASK_RAISED, self.coverage.tasks[task], why))


def did(task: Task) -> str:
    """Such as "lowered aten.sum on your line 7"."""
    numbers = [str(number) for number in sorted({*map(_number_of, task.lines)})]
    if not numbers:
        place = "the graph"
    elif len(numbers) == 1:
        place = f"your line {numbers[0]}"
    else:
        place = f"your lines {', '.join(numbers[:3])}"
    if len(numbers) > 3:
        place += " and more"
    return _DID[task.kind].format(name=task.name, place=place)


def _number_of(line: Line) -> int:
    """A shrunk program says in its comments which of the user's lines each part comes from."""
    file, number = line
    above = reversed(linecache.getlines(file)[:number]) if file.startswith("<shrunk") else ()
    comments = (re.match(r"\s*# (?:line |.*?:)(\d+)", text) for text in above)
    return next((int(comment[1]) for comment in comments if comment), number)
