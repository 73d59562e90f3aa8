"""From a failing model to the shortest script that fails the same way."""

import functools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kitlib.diagnose import cases, upstream
from kitlib.diagnose.checking import TIMEOUT, explained, first_failure, references_for
from kitlib.diagnose.isolation import isolated
from kitlib.diagnose.portable.calls import Call
from kitlib.diagnose.portable.outcomes import Outcome
from kitlib.diagnose.quiet import quietly
from kitlib.diagnose.reference import Reference
from kitlib.diagnose.routes import EAGER, ROUTES, Exported, Route, chosen
from kitlib.diagnose.shrinker import inputs, script
from kitlib.diagnose.shrinker.program import Program
from kitlib.diagnose.shrinker.recorder import record
from kitlib.diagnose.shrinker.search import Search, as_call
from kitlib.diagnose.verdicts import Finding, judge
from kitlib.errors import KitError

SECONDS = 600.0
_INTERIM_LITERALS = 10_000  # an interim script with more numbers takes too long to write


@dataclass(frozen=True, repr=False)
class Shrunk:
    script: str
    route: str
    finding: Finding  # of the script, not of the whole model
    operators_before: int
    operators_after: int
    finished: bool  # False if the search was cut short

    def report(self, *, versions: bool = True) -> str:
        """The text of a bug report for PyTorch's tracker, in Markdown."""
        return upstream.bug_report(self.script, self.route, self.finding, versions=versions)

    @property
    def summary(self) -> str:
        early = "" if self.finished else " (stopped early)"
        return (
            f"{self.route}: {self.operators_before} operators cut to {self.operators_after}{early}"
        )

    def __repr__(self) -> str:
        return f"# {self.summary}\n{self.script}"


def shrink(
    fn: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    route: str = "inductor",
    gradients: bool = False,
    explain: bool = True,
    seconds: float = SECONDS,
) -> Shrunk:
    """Cut a model and its inputs down while the route still fails in the same way.

    After `seconds` it settles for the best so far. `explain` is as for `check`.
    """
    with quietly():
        *_, best = _shrink(Call.of(fn, args, kwargs), route, gradients, explain, seconds)
    return best


def shrink_file(
    path: str | os.PathLike[str],
    *,
    route: str = "inductor",
    failure: Finding | None = None,
    gradients: bool = False,
    explain: bool = True,
    seconds: float = SECONDS,
    timeout: float = TIMEOUT,
) -> Shrunk:
    """`shrink` for a case file. To shrink a crash or a hang, pass it as `failure`."""
    crash = failure if failure and failure.crashed else None
    job = (Path(path), route, gradients, explain, seconds, crash, timeout)
    # Beyond the search: the first verdict, the candidate in hand at the end, and the explanation.
    found, fault = isolated(_shrink_file, *job, timeout=seconds + 3 * timeout)
    if not found:
        raise KitError(f"Cannot shrink {path}: the search {fault}.")
    return found[-1]


def _shrink_file(path: Path, *options: Any) -> Iterator[Shrunk]:
    with quietly():
        yield from _shrink(cases.load(path).call, *options)


def _shrink(
    call: Call,
    name: str,
    gradients: bool,
    explain: bool,
    seconds: float,
    crash: Finding | None = None,
    timeout: float = TIMEOUT,
) -> Iterator[Shrunk]:
    """Ever better results, so that a crash loses only the last step."""
    if chosen(name) == [EAGER]:
        raise KitError("Cannot shrink eager: expected() says nothing about the parts of a model.")
    route = ROUTES[name]
    if crash:
        failure = crash
        test = functools.partial(_test_isolated, route, gradients, timeout)
    else:
        reference, failure = first_failure(references_for(call, gradients), route)
        gradients = reference.call.gradients
        test = functools.partial(_test, route, gradients, reference.eager)
    if not failure.failed:
        raise KitError(f"Nothing to shrink: {name} is {failure.verdict}. {failure.reason}".strip())

    whole, names = record(call)
    wrong = [names[d.where] for d in failure.differences[:1] if d.where in names]
    starts = [*([whole.returning(tuple(wrong))] if wrong else []), whole]
    search = Search(whole, failure, test)
    if not search.take_first([*map(inputs.plain, starts), whole]):
        raise KitError(
            f"Cannot shrink this failure: {name} does not fail on the model's PyTorch calls alone. "
            "It needs something else, such as Python control flow, autocast or a custom backward."
        )
    search.deadline = time.monotonic() + seconds

    def result(finished: bool) -> Shrunk:
        text = script.write(search.program, route, search.finding, gradients=gradients)
        counts = len(whole.steps), len(search.program.steps)
        return Shrunk(text, name, search.finding, *counts, finished)

    for _ in search.run():
        if inputs.spelled_out(search.program) <= _INTERIM_LITERALS:
            yield result(finished=False)
    best = result(finished=not search.out_of_time)
    yield best
    if explain and not crash:
        reference = Reference(as_call(search.program, gradients))
        yield from (replace(best, finding=x) for x in explained(reference, route, best.finding))


def _test(route: Route, gradients: bool, original: Outcome, program: Program) -> Finding:
    try:
        reference = Reference(as_call(program, gradients))
    except KitError as error:
        return Finding("skipped", str(error))
    if bool(reference.eager.raised) != bool(original.raised):
        return Finding("skipped", "the cut changed whether eager raises")
    if isinstance(route, Exported) and reference.eager.after and not original.after:
        return Finding("skipped", "the cut added a write to an input, which ONNX cannot express")
    return judge(reference, route)


def _test_isolated(route: Route, gradients: bool, timeout: float, program: Program) -> Finding:
    used = {name: program.values[name] for name in [*program.inputs, *inputs.stored(program)]}
    steps, fault = isolated(
        _test_job, route, gradients, replace(program, values=used), timeout=timeout
    )
    if fault and len(steps) == 1:
        return Finding("error", f"it {fault}", crashed=True)
    return steps[-1] if steps else Finding("skipped", f"eager {fault}")


def _test_job(route: Route, gradients: bool, program: Program) -> Iterator[Finding]:
    with quietly():
        reference = Reference(as_call(program, gradients))
        yield Finding("skipped", "only eager has run")
        yield judge(reference, route)
