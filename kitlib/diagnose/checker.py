"""Hold each route to eager: in this process for a model, in a process each for a file."""

import contextlib
import functools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from kitlib.compare.arguments import Calls, call_of, configured, repeatable
from kitlib.compare.findings import OTHER_NUMBERS, RANDOM, Finding, judge, judge_eager
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import MOST_GRADIENTS, Reference, self_difference
from kitlib.compare.routes import EAGER, ROUTES, Compiled, Exported, Route, chosen
from kitlib.diagnose.explain.explanation import explained, explained_eager
from kitlib.diagnose.launcher import Launcher, items
from kitlib.diagnose.render.report import Report
from kitlib.diagnose.script_checker import check_script
from kitlib.diagnose.servers import python_for
from kitlib.diagnose.watch.verdicts import Request
from kitlib.errors import KitError
from kitlib.process import Child
from kitlib.programs.calls import Call
from kitlib.programs.files import cases, sources
from kitlib.programs.files.cases import Case
from kitlib.programs.files.sources import Source
from kitlib.programs.outcomes import has_gradients, outputs_of

TIMEOUT = 300.0
_OPTIONAL = ("onnx-dynamo",)  # of the default routes: many models cannot be compared on it

log = logging.getLogger("kitlib")


def check(
    fn: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    routes: str | Iterable[str] | None = None,
    gradients: bool | None = None,
    expected: Any = None,
    explain: bool = True,
    calls: Calls | None = None,
    options: Mapping[str, Any] | None = None,
    thorough: bool = False,
) -> Report:
    """Run a function or module on each route, and report how it differs from eager.

    `calls` are several argument tuples for one compiled function, in order; a generator may change
    state between them. `options` are torch.compile's keywords. `thorough` makes up further calls,
    and compares strides. Gradients are compared for the tensors that require them: `gradients=True`
    adds every float argument, and False compares none. With `expected`, eager is checked too.
    `explain=False` gives verdicts alone, without the further compiles that find your line and the
    stage, and try the kit's passes.
    """
    names = chosen(routes)
    with quietly():
        calls = repeatable(calls)
        call = configured(call_of(fn, args, kwargs, calls), options, thorough, not routes)
        case = Case(call, None if expected is None else outputs_of(expected))
        references = references_for(call, gradients)
        findings = {
            name: list(examine(case, references, name, explain))[-1]
            for name in _with_eager(names, case.expected is not None)
        }
    setup = {"calls": calls, "options": options, "own_backend": not routes}
    findings = {name: replace(x, setup={**x.setup, **setup}) for name, x in findings.items()}
    return Report(findings, optional=() if routes else _OPTIONAL)


def check_file(
    path: sources.File,
    *,
    routes: str | Iterable[str] | None = None,
    gradients: bool | None = None,
    explain: bool = True,
    timeout: float = TIMEOUT,
    thorough: bool = False,
    watch: Callable[[Mapping[str, Finding]], object] = lambda findings: None,
) -> Report:
    """`check` for a case file, a script or a report. A route that crashes or hangs is an error.

    `watch` is given the findings so far as soon as a route has its verdict, before its explanation.
    """
    names, source = chosen(routes), sources.read(path)
    if not source.is_case:
        request = Request(tuple(names) if routes else (), gradients, thorough)
        return check_script(source, request, explain, timeout, watch)
    findings: dict[str, Finding] = {}
    with Launcher(source, python_for(names)) as launcher, contextlib.ExitStack() as running:

        @functools.cache
        def child_for(name: str) -> Child:
            job = (source, name, gradients, explain, thorough, not routes)
            return running.enter_context(launcher.start(_examine_file, *job, timeout=math.inf))

        for name, following in zip(names, [*names[1:], names[-1]], strict=True):
            log.info("Checking %s", name)
            child, steps = child_for(name), 0
            child_for(following)  # which meanwhile runs on another core
            child.allow(timeout)
            for step in items(child):
                steps, is_new = steps + 1, step.keys() - findings.keys()
                findings |= step
                if is_new:
                    watch(findings)
                elif name in step:
                    log.info("Finding out why %s fails", name)
            child.close()
            if not steps:
                raise KitError(f"While {source.path} was loading, Python {child.fault}.")
            if name not in findings:
                reason = f"{'it' if steps > 1 else 'eager'} {child.fault}"
                asked = {"gradients": gradients, "thorough": thorough}
                findings[name] = Finding("error", reason, crashed=True, route=name, setup=asked)
                if explain and steps > 1 and isinstance(route := ROUTES.get(name), Compiled):
                    watch(findings)
                    log.info("Finding out why %s fails", name)
                    load = functools.partial(
                        _references_in, source, gradients, thorough, not routes
                    )
                    crash = findings[name]
                    findings[name] = launcher.explained(crash, load, route, timeout)
            elif child.fault and (found := findings[name]).failed and not found.source:
                stopped = f"the search {child.fault}"
                stage = f"{found.stage} ({stopped})" if found.stage else f"unknown: {stopped}"
                findings[name] = replace(found, stage=stage)
    setup = {"own_backend": not routes}
    findings = {name: replace(x, setup={**x.setup, **setup}) for name, x in findings.items()}
    return Report(findings, optional=() if routes else _OPTIONAL)


def _examine_file(
    source: Source,
    name: str,
    gradients: bool | None,
    explain: bool,
    thorough: bool,
    own_backend: bool,
) -> Iterator[dict[str, Finding]]:
    """Yields after each step that could be the process's last."""
    with quietly():
        case = cases.load(source)
        yield {}
        case = replace(case, call=configured(case.call, None, thorough, own_backend))
        references = references_for(case.call, gradients)
        yield {}
        for route in _with_eager([name], case.expected is not None):
            yield from ({route: found} for found in examine(case, references, route, explain))


def _references_in(
    source: Source, gradients: bool | None, thorough: bool, own_backend: bool
) -> list[Reference]:
    call = configured(cases.load(source).call, None, thorough, own_backend)
    return [reference.with_repeats for reference in references_for(call, gradients)]


def _with_eager(names: list[str], has_expected: bool) -> list[str]:
    return [EAGER, *names] if has_expected and EAGER not in names else names


def references_for(call: Call, gradients: bool | None) -> list[Reference]:
    """The other grad mode, and gradients, get a run each: their graphs are compiled differently."""
    plain = replace(call, gradients=False)
    references = [Reference(plain)]
    if references[0].eager.raised:
        return references
    if call.grad_mode is None:
        references += _in_the_other_grad_mode(references[0])
    if gradients or call.gradients:
        references.append(Reference(replace(call, gradients=True)))
    elif gradients is None:
        references += _with_own_gradients(references[0])
    return references


def _with_own_gradients(first: Reference) -> list[Reference]:
    """Nothing if no output has a gradient, or if eager cannot compute it."""
    call = first.call.with_own_gradients()
    size = sum(tensor.numel() for tensor in call.inputs().values() if tensor.requires_grad)
    if not size and call.given is None:  # else a later call's inputs may require grad
        return []
    if size * len(first.eager.calls) > MOST_GRADIENTS:
        call = replace(call, made_up=(), left_out=frozenset(range(1, first.calls_given)))
    other = Reference(call)
    return [other] if has_gradients(other.eager.calls[: other.calls_given]) else []


def _in_the_other_grad_mode(first: Reference) -> list[Reference]:
    """Nothing if the graph would be the same, or if eager refuses that mode."""
    with contextlib.suppress(KitError):
        other = Reference(replace(first.call, grad_mode=not torch.is_grad_enabled()))
        is_recorded = any(tensor.requires_grad for tensor in first.call.inputs().values())
        refused = any(each.raised for each in other.eager.calls[: other.calls_given])
        if not refused and (is_recorded or self_difference(first.eager, other.eager)):
            return [other]
    return []


def first_failure(references: list[Reference], route: Route) -> tuple[Reference, Finding]:
    """The first run that is not ok, or else the last of those that the user asked for."""
    if isinstance(route, Exported):
        finding = judge(references[0], route)
        if finding.verdict == "ok" and references[-1].call.gradients:
            finding = finding.noting("an export's gradients are not compared")
        return references[0], finding
    also = ""
    for reference in references:
        finding = judge(reference.with_repeats, route)
        if finding.failed:
            return reference.with_repeats if finding.call else reference, finding
        if reference.call.grad_mode is None or reference is references[0]:
            asked = reference, finding
            if finding.verdict != "ok":
                break
        elif finding.verdict == "ok":
            also = "in both grad modes"
        # A backward that only eager refuses is a mismatch. One that both refuse is no test.
        if reference.call.gradients and (raised := reference.eager.raised):
            raise KitError(f"Eager cannot compute this model's gradients: {raised}")
    return asked[0], asked[1].noting(also)


def examine(case: Case, references: list[Reference], name: str, explain: bool) -> Iterator[Finding]:
    """The verdict on one route, and then the same finding with more and more explanation."""
    if name == EAGER:
        yield (finding := replace(_examine_eager(case, references[0]), route=name))
        if finding.failed and explain:
            yield from explained_eager(references[0], finding)
        return
    reference, finding = first_failure(references, ROUTES[name])
    is_default = reference.call.gradients and not reference.call.every_float
    setup: dict[str, Any] = {
        "gradients": None if is_default else reference.call.gradients,
        "thorough": bool(case.call.made_up),
    }
    setup["grad_mode"] = reference.call.grad_mode
    finding = replace(finding, route=name, setup=setup)
    if finding.verdict == "ok" and not isinstance(ROUTES[name], Exported):
        finding = finding.noting(*_coverage(references[0].with_repeats, reference.with_repeats))
    backend = case.call.options.get("backend") or name
    if name == "inductor" and backend != name and finding.verdict != "error":
        finding = finding.noting(f"with backend {getattr(backend, '__name__', backend)}")
    yield finding
    if finding.failed and explain:
        yield from explained(reference, ROUTES[name], finding)


def _coverage(reference: Reference, last: Reference) -> list[str]:
    """How many calls agreed, and what an ok says nothing about. Only `last` may have gradients."""
    call, count = reference.call, len(reference.eager.calls)
    notes, untried = [], []
    if call.only_repeats:
        notes.append(f"{count} calls with the same arguments")
    elif call.made_up:
        notes.append(f"{count} calls, {len(call.made_up)} of them made up")
    elif count > 1:
        notes.append(f"{count} calls")
    if call.only_repeats or not call.made_up:
        untried.append("later calls" if count == 1 else "other calls")
    if not call.strides:
        untried.append("strides")
    if not last.call.gradients:
        untried.append("gradients")
    elif len(last.eager.calls) < count:
        untried.append("gradients after the first call")
    if untried:
        notes.append(f"not tried: {', '.join(untried)}")
    if any(each.drew for each in reference.eager.calls):
        notes.append(OTHER_NUMBERS)
    return notes


def _examine_eager(case: Case, reference: Reference) -> Finding:
    if reference.unrepeatable or reference.depends_on_the_seed:
        return Finding("skipped", reference.unrepeatable or RANDOM)
    return judge_eager(reference.eager, case.expected, reference)
