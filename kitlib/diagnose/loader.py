"""Any file as a case. A script's case is the compiled call in question: its first that fails.

`loaded` gives that call with its live objects, and `as_case` gives it as the text of a case file.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kitlib.compare.findings import Finding, judge
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import ROUTES
from kitlib.diagnose.launcher import Launcher, tell
from kitlib.diagnose.script_checker import run_watched
from kitlib.diagnose.shrinker.python.flat_cases import flat_cases
from kitlib.diagnose.watch import verdicts
from kitlib.diagnose.watch.moments import Site
from kitlib.diagnose.watch.verdicts import Conclusion, Request
from kitlib.diagnose.watch.watcher import Watcher
from kitlib.errors import KitError
from kitlib.programs.calls import Call
from kitlib.programs.files import cases, cuda_text, sources
from kitlib.programs.files.main_module import MainModule
from kitlib.programs.files.sources import Source
from kitlib.programs.outcomes import observe

TIMEOUT = 300.0
_MOST_FORMS = 16  # of one script, each of which is run to see whether it behaves as the script did


@dataclass(frozen=True)
class CaseText:
    source: str  # of a case file
    route: str | None = None  # the one that a script used
    is_untrusted: bool = False  # it is from a report, and must run confined


class Sighting(NamedTuple):
    """What a program did on a route. For a script, also how it got to the calls in question."""

    finding: Finding
    route: str
    stacks: tuple[tuple[Site, ...], ...] = ()
    options: str = "{}"  # of torch.compile, as Python

    def repeats(self, original: "Sighting") -> bool:
        if original.finding.failed:
            return self.finding.repeats(original.finding)
        return self.finding.verdict == original.finding.verdict


@contextlib.contextmanager
def loaded(source: Source, request: Request = Request()) -> Iterator[tuple[Call, str | None]]:  # noqa: B008
    """The call, and the route that a script made it on. Use this only in a child."""
    if source.is_case:
        yield cases.load(source).call, None
        return
    found = _call_in_question(source, request)
    with found.call(found.needed_moments()) as call:
        yield call, found.route


def as_case(
    file: sources.File,
    args: Sequence[str] = (),
    *,
    route: str | None = None,
    timeout: float = TIMEOUT,
) -> CaseText:
    """A case file is left as it is. A script is run, and rewritten as a case that behaves alike."""
    source = sources.read(file, args)
    is_untrusted = source.is_report and not source.unconfined
    if source.is_case:
        return CaseText(source.text, None, is_untrusted)
    with Launcher(source, altered=True) as launcher:
        script = sighting(launcher, source, route, timeout)
        found = rewritten(launcher, source, script, timeout)
    if not found:
        raise KitError(
            f"{source.path} cannot be rewritten as a case file that behaves as it does. "
            "Move its compiled call to the top level, or run `kitlib check --shrink` on it first."
        )
    return CaseText(found[0].text, script.route, is_untrusted)


def rewritten(
    launcher: Launcher, source: Source, script: Sighting, timeout: float
) -> tuple[Source, Sighting] | None:
    """The first form of a script as a case that behaves as the script did, and how it behaves."""
    stacks = [[site for site in stack if site.file == source.filename] for stack in script.stacks]
    gradients = any(each.kind == "gradient" for each in script.finding.differences[:1])
    text = cuda_text.on_cpu(source.text)  # a sandbox has no GPU
    for form in itertools.islice(
        flat_cases(text, stacks, script.options, gradients, source.args), _MOST_FORMS
    ):
        case = replace(source, text=form, args=())
        with contextlib.suppress(KitError):
            if (found := sighting(launcher, case, script.route, timeout)).repeats(script):
                return case, found
    return None


def sighting(launcher: Launcher, source: Source, route: str | None, timeout: float) -> Sighting:
    """Run a script, or a case just as it is written. It raises KitError if that does not load."""
    steps, fault = launcher.run(_sight, source, route, timeout=timeout)
    if steps and not fault:
        return steps[-1]
    if steps and steps[-1].finding.crashed:
        return steps[-1]._replace(finding=Finding("error", f"it {fault}", crashed=True))
    raise KitError(f"Between the calls that were compared, {source.path} {fault}.")


def eager_raises(source: Source) -> bool:
    with Launcher(source) as launcher:
        return launcher.run(_eager_raises, source, timeout=TIMEOUT)[0] == [True]


def _eager_raises(source: Source) -> Iterator[bool]:
    with quietly():
        yield bool(observe(cases.load(source).call).raised)


def _sight(source: Source, route: str | None) -> Iterator[Sighting]:
    """What it yields before each compiled call stands if the process ends there."""
    crash = Finding("error", crashed=True)

    def announce(own_route: str | None, sites: tuple[Site, ...], number: int) -> None:
        tell(Sighting(crash if own_route else Finding("skipped"), own_route or "", (sites,)))

    with quietly():
        if source.is_case:
            reference, route = Reference(cases.load(source).call), route or "inductor"
            yield Sighting(crash, route)
            yield Sighting(judge(reference, ROUTES[route]), route)
        else:
            found = _call_in_question(source, Request((route,) if route else ()), announce)
            stacks = tuple(moment.sites for moment in found.needed_moments())
            yield Sighting(found.finding, found.route, stacks, _as_python(found.subject.options))


def _call_in_question(source: Source, request: Request, *listeners: Any) -> Conclusion:
    subjects = run_watched(MainModule(source), Watcher(*listeners))
    each = []
    for route in verdicts.routes_of(subjects, request):
        each.append(verdicts.conclusion(subjects, route, request))
        if each[-1].finding.failed:
            return each[-1]
    if not each[0].moments:
        raise KitError(f"In {source.path}, {each[0].finding.reason}.")
    return each[0]


def _as_python(options: dict[str, Any]) -> str:
    """A backend of the script's own is given by its name."""
    values = {name: getattr(value, "__name__", repr(value)) for name, value in options.items()}
    return "{" + ", ".join(f"{name!r}: {value}" for name, value in values.items()) + "}"
