"""Once a program has ended: a verdict for each route that it used, and the explanations."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kitlib.compare.findings import OTHER_NUMBERS, Finding, judge
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import EAGER, ROUTES, Compiled
from kitlib.diagnose.explain.explanation import explained
from kitlib.diagnose.shrinker.origins import Origin
from kitlib.diagnose.watch.moments import Moment, Site, replayed
from kitlib.diagnose.watch.subjects import Subject
from kitlib.errors import KitError
from kitlib.programs.calls import Call
from kitlib.programs.variants import further_calls

NOT_AGAIN = "unknown: it fails in the program, and not when the same calls are made again"
ON_THE_CPU = "It asks for CUDA, and there is no GPU here, so it ran on the CPU."
NO_GPU = "it ran on the CPU, and the bug may need a GPU"


@dataclass(frozen=True)
class Request:
    """The options of `check`. By default a program is checked only as it runs."""

    routes: tuple[str, ...] = ()  # to make its calls on, in place of its own
    gradients: bool | None = None  # None: where the program takes them
    thorough: bool = False

    def __post_init__(self) -> None:
        if EAGER in self.routes:
            raise KitError("Only a case file can check eager, against its own expected().")


@dataclass(frozen=True)
class Conclusion:
    """What is known of one subject on one route."""

    subject: Subject
    route: str
    finding: Finding
    moments: Sequence[Moment] = ()  # those compared. If one failed, it is the last.
    gradients: bool | None = False  # as in a Request
    thorough: bool = False

    @property
    def shown(self) -> Finding:
        return self.in_the_program(self.finding)

    def in_the_program(self, found: Finding) -> Finding:
        """A replay counts only its own calls, and knows nothing of where they were made."""
        found = replace(found, route=self.route)
        if not found.failed:
            return found
        last = self.moments[-1]
        number = last.number if self.subject.count > 1 and not found.made_up else None
        return replace(found, call=number, lines=(*found.lines, *line_of_call(last.sites)))

    @contextlib.contextmanager
    def call(self, moments: Sequence[Moment]) -> Iterator[Call]:
        with replayed(moments) as call:
            if self.gradients is None:
                call = call.with_own_gradients()
            elif self.gradients:
                call = replace(call, gradients=True)
            if self.route != self.subject.route:
                call = replace(call, options=_without_backend(call))
            yield further_calls.with_made_up_calls(call) if self.thorough else call

    def needed_moments(self) -> Sequence[Moment]:
        """The call that failed, if it fails alone too, and else all up to it."""
        if self.finding.failed and len(self.moments) > 1:
            with self.call(self.moments[-1:]) as call:
                if judge(Reference(call), ROUTES[self.route]).repeats(self.finding):
                    return self.moments[-1:]
        return self.moments

    def explanations(self) -> Iterator[Finding]:
        """Ever fuller ones. Whatever goes wrong here, the verdict stands."""
        with contextlib.suppress(KitError), self.call(self.needed_moments()) as call:
            reference = Reference(call)
            again = judge(reference, ROUTES[self.route])
            if again.repeats(self.finding):
                for found in explained(reference, ROUTES[self.route], again):
                    # The values to show are those that the program saw.
                    differences, reason = self.finding.differences, self.finding.reason
                    yield self.in_the_program(
                        replace(found, differences=differences, reason=reason)
                    )
                return
        yield self.in_the_program(replace(self.finding, stage=NOT_AGAIN))


def line_of_call(sites: tuple[Site, ...]) -> tuple[str, ...]:
    return tuple(f"{Origin(site.file, site.line).quoted} (the call)" for site in sites[-1:])


def routes_of(subjects: list[Subject], request: Request) -> list[str]:
    return list(request.routes or dict.fromkeys(subject.route for subject in subjects))


def conclusion(subjects: list[Subject], route: str, request: Request) -> Conclusion:
    """The route's first failure, or else what all its subjects have in common."""
    own = [subject for subject in subjects if request.routes or subject.route == route]
    for subject in own:
        if subject.route == route and subject.has_failed:
            return live_failure(subject)
    each = []
    for subject in own:
        each.append(_concluded(subject, route, request))
        if each[-1].finding.failed:
            return each[-1]
    return replace(each[0], finding=_together(each))


def findings(subjects: list[Subject], request: Request, explain: bool) -> dict[str, Finding]:
    """For a program that runs in this process."""
    found = {}
    with quietly():
        for route in routes_of(subjects, request):
            concluded = conclusion(subjects, route, request)
            fuller = concluded.explanations() if explain and concluded.finding.failed else ()
            found[route] = [concluded.shown, *fuller][-1]
    return found


def remarking(finding: Finding, remark: str) -> Finding:
    """A failure is left as it is, since its reason is the error."""
    if finding.failed:
        return finding
    return replace(finding, reason="; ".join(filter(None, [finding.reason, remark])))


def live_failure(subject: Subject) -> Conclusion:
    """Of a subject that failed as the program ran. No call was compared after that one."""
    moments = list(subject.findings)
    return Conclusion(subject, subject.route, subject.findings[moments[-1]], moments)


def _concluded(subject: Subject, route: str, request: Request) -> Conclusion:
    moments = list(subject.findings)
    # A call that drew its own random numbers is judged when it is made again with eager's.
    random = [moment for moment in moments if subject.findings[moment].drew_others]
    live = [subject.findings[x] for x in moments if route == subject.route and x not in random]
    is_compiled = isinstance(ROUTES[route], Compiled)
    gradients = request.gradients if is_compiled else False
    if gradients is None and not any(moment.took_gradients for moment in moments):
        gradients = False
    if route != subject.route or (is_compiled and (request.thorough or request.gradients)):
        again = moments
    else:
        again = [x for x in moments if x in random or (x.took_gradients and gradients is None)]
    concluded = Conclusion(subject, route, Finding("ok"), moments, gradients, request.thorough)
    if again:
        try:
            with concluded.call(again) as call:
                found = judge(Reference(call), ROUTES[route])
        except KitError as error:
            found = Finding("skipped", str(error))
        if found.failed:
            return replace(concluded, finding=found, moments=again[: found.call])
        live.append(found)
    if subject.obstacle:
        live.append(Finding("skipped", f"a call could not be compared: {subject.obstacle}"))
    return replace(concluded, finding=_least_certain(live))


def _least_certain(findings: list[Finding]) -> Finding:
    """Of findings that did not fail. A call that compared nothing counts only if all are so."""
    skipped = [finding for finding in findings if finding.verdict == "skipped"]
    compared = [finding for finding in findings if not finding.vacuous]
    return max(skipped or compared or findings, key=lambda finding: bool(finding.reason))


def _together(each: list[Conclusion]) -> Finding:
    compiled = [x for x in each if x.subject.has_graph or x.route != x.subject.route]
    found = _least_certain([x.finding for x in compiled or each])
    if found.verdict == "ok" and not compiled:
        return Finding("skipped", "torch.compile captured no graph, so it all ran in eager")
    if found.verdict != "ok" or found.vacuous:
        return found
    moments = [moment for x in compiled for moment in x.moments]
    total = sum(x.subject.count for x in each)
    notes = [f"compared {len(moments)} of {total:,} call{'' if total == 1 else 's'}"]
    if any(x.gradients is not False for x in each):
        notes[0] += ", with gradients"
    for backend in dict.fromkeys(x.subject.options.get("backend") for x in each):
        if backend and each[0].route == "inductor":
            notes.append(f"with backend {getattr(backend, '__name__', backend)}")
    notes += [x.finding.reason for x in compiled if not x.finding.vacuous]
    if any(found.drew_others for x in compiled for found in x.subject.findings.values()):
        notes.append(OTHER_NUMBERS)
    return Finding("ok", "; ".join(filter(None, dict.fromkeys(notes))))


def _without_backend(call: Call) -> dict[str, object]:
    return {name: value for name, value in call.options.items() if name != "backend"}
