"""Check a script: run it in a child, and hold what it compiles or exports to eager."""

import contextlib
import functools
import io
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from kitlib.compare.findings import Finding, judge
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import ROUTES, Compiled
from kitlib.diagnose import launcher
from kitlib.diagnose.render.report import Report
from kitlib.diagnose.watch import verdicts
from kitlib.diagnose.watch.exports import watching
from kitlib.diagnose.watch.moments import Moment, Site
from kitlib.diagnose.watch.subjects import Subject
from kitlib.diagnose.watch.verdicts import Request
from kitlib.diagnose.watch.watcher import Judge, RealCall, Watcher
from kitlib.errors import KitError
from kitlib.process import Fault
from kitlib.programs.calls import Call
from kitlib.programs.files.main_module import MainModule
from kitlib.programs.files.sources import Source

_FOR_THIS_PROCESS = contextlib.ExitStack()  # never closed

log = logging.getLogger("kitlib")


class Printed(NamedTuple):
    text: str
    is_error: bool  # it went to standard error


class InCall(NamedTuple):
    """What the child is running now, so that a crash or a hang can be put down to it."""

    route: str | None = None  # None between compiled calls
    lines: tuple[str, ...] = ()
    number: int = 0  # among all the script's compiled calls


def _show(printed: Printed) -> None:
    print(printed.text, end="", file=sys.stderr if printed.is_error else sys.stdout, flush=True)


def check_script(
    source: Source,
    request: Request,
    explain: bool,
    timeout: float,
    watch: Callable[[Mapping[str, Finding]], object],
) -> Report:
    """`timeout` is for each compiled call, each stretch between two, and each explanation."""
    findings: dict[str, Finding] = {}
    early: dict[str, Finding] = {}  # failures, in case the script's process ends before its verdict
    running = last_call = InCall()

    def show_verdict(name: str) -> None:  # its lines wait for the explanation, which leads them
        watch(findings | {name: replace(findings[name], lines=())})
        if explain and findings[name].failed:
            log.info("Finding out why %s fails", name)

    log.info("Running %s", source.path.name)
    with launcher.Launcher(source) as place:
        with place.start(_check, source, request, explain, timeout=timeout) as child:
            for item in launcher.items(child):
                if isinstance(item, Printed):
                    _show(item)
                elif isinstance(item, InCall):
                    running, last_call = item, item if item.lines else last_call
                    child.allow(timeout)
                elif isinstance(item, Finding):
                    early.setdefault(item.route or "", item)
                else:
                    new_routes = item.keys() - findings.keys()
                    findings |= item
                    for name in new_routes:
                        show_verdict(name)
        if not child.fault:
            _show(Printed(child.stdout, is_error=False))  # what C++ and other processes wrote
            _show(Printed(child.stderr, is_error=True))
            return Report(findings)
        findings |= {name: early[name] for name in early if name not in findings}
        if not (running.route or findings) and _crashes_alone(place, source, last_call, timeout):
            running = last_call
        findings = _despite(child.fault, running, findings, source)
        name = running.route or ""
        is_in_a_call = running.lines and findings[name].crashed
        if explain and is_in_a_call and isinstance(route := ROUTES[name], Compiled):
            show_verdict(name)
            load = functools.partial(_stopped_at_call, source, running.number)
            found = place.explained(replace(findings[name], lines=()), load, route, timeout)
            findings[name] = replace(found, lines=(*found.lines, *running.lines))
    return Report(findings)


def _crashes_alone(place: launcher.Launcher, source: Source, call: InCall, timeout: float) -> bool:
    """A call can end the process after it has returned: in its backward, or by a spoiled heap."""
    if not call.route:
        return False
    has_loaded, fault = place.run(_again, source, call.route, call.number, timeout=timeout)
    return bool(has_loaded and fault)


def _again(source: Source, route: str, number: int) -> Iterator[bool]:
    with quietly():
        references = _stopped_at_call(source, number)
        yield True
        for reference in references:
            judge(reference, ROUTES[route])


def _despite(
    fault: Fault, running: InCall, findings: dict[str, Finding], source: Source
) -> dict[str, Finding]:
    route = running.route
    if route and route not in findings:
        crash = Finding("error", f"it {fault}", crashed=True, route=route, lines=running.lines)
        return findings | {route: crash}
    if not any(finding.failed for finding in findings.values()):
        raise KitError(f"Between the calls that were compared, {source.path} {fault}.")
    if route and (found := findings[route]).failed and not found.source:
        stopped = f"the search {fault}"
        stage = f"{found.stage} ({stopped})" if found.stage else f"unknown: {stopped}"
        return findings | {route: replace(found, stage=stage)}
    return findings


def run_watched(script: MainModule, watcher: Watcher) -> list[Subject]:
    with watching(watcher):
        script.run()
    if subjects := watcher.take_subjects():
        return subjects
    name = script.source.path
    if script.ending:
        raise KitError(f"{name} {script.ending}, before it called anything that it had compiled.")
    raise KitError(
        f"{name} compiles nothing, or never calls what it compiles, so there is nothing to check. "
        "A script must use torch.compile, torch.export or torch.onnx.export, "
        "and a case file must define `fn` and `inputs()`."
    )


def _check(source: Source, request: Request, explain: bool) -> Iterator[Any]:
    sys.stdout, sys.stderr = _Relay.stream(1), _Relay.stream(2)
    script = MainModule(source)
    watcher = Watcher(_announce) if request.routes else Watcher(_announce, _report_at_once)
    with contextlib.closing(script):
        subjects = run_watched(script, watcher)
        if script.moved_to_cpu:
            print(verdicts.ON_THE_CPU, file=sys.stderr)
        for route in verdicts.routes_of(subjects, request):
            yield InCall(route)
            with quietly():
                conclusion = verdicts.conclusion(subjects, route, request)
                yield {route: _with_remarks(conclusion.shown, script)}
                if explain and conclusion.finding.failed:
                    yield InCall(route)
                    yield from ({route: found} for found in conclusion.explanations())
        yield InCall()
    sys.stdout.flush()
    sys.stderr.flush()


def _stopped_at_call(source: Source, number: int) -> list[Reference]:
    """Run the script up to the compiled call that would end the process.

    Returns that call, and the same with a backward if it can have one.
    """
    with contextlib.suppress(_Stop), watching(watcher := _Stopper(number)):
        MainModule(source).run()
    if not watcher.moment:
        return []
    _FOR_THIS_PROCESS.enter_context(watcher.moment.restored())
    calls = [watcher.moment.call]
    if torch.is_grad_enabled() and any(x.requires_grad for x in calls[0].inputs().values()):
        calls.append(calls[0].with_own_gradients())
    return [Reference(call).with_repeats for call in calls]


class _Stop(BaseException):
    """Not an Exception, which the script might catch."""


class _Stopper(Watcher):
    def __init__(self, number: int) -> None:
        super().__init__()
        self._left = number
        self.moment: Moment | None = None

    def make(self, subject: Subject, call: Call, run: RealCall, judge: Judge) -> Any:
        self._left -= 1
        with self.busy():
            if self._left > 0:
                return run.result()
            self.moment = self.moment or Moment.of(call, 1, ())
        raise _Stop


def _announce(route: str | None, sites: tuple[Site, ...], number: int) -> None:
    with _Relay.turn:
        launcher.tell(InCall(route, verdicts.line_of_call(sites), number) if route else InCall())


def _report_at_once(subject: Subject) -> None:
    """The script may yet end its process, and the failure must not go with it."""
    with _Relay.turn:
        launcher.tell(verdicts.live_failure(subject).shown)


def _with_remarks(finding: Finding, script: MainModule) -> Finding:
    if script.moved_to_cpu:
        finding = verdicts.remarking(finding, verdicts.NO_GPU)
    if script.ending:
        finding = verdicts.remarking(finding, f"the script itself {script.ending}")
    return finding


class _Relay(io.RawIOBase):
    """Sends what the script prints to the parent, so that it is seen as it comes."""

    turn = threading.RLock()  # the script's threads share one pipe

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._process = descriptor, os.getpid()

    @classmethod
    def stream(cls, descriptor: int) -> io.TextIOWrapper:
        buffer = io.BufferedWriter(cls(descriptor))
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=True)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        if os.getpid() != self._process:  # a worker that the script forked
            return os.write(self._descriptor, data)
        with self.turn:
            launcher.tell(Printed(bytes(data).decode(errors="replace"), self._descriptor == 2))
        return len(data)
