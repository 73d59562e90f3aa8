"""Judge one route against eager."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kitlib.catalog import Bug
from kitlib.compare import onnx_runtime
from kitlib.compare.differences import Comparator, Difference, measured
from kitlib.compare.reference import Baseline, Reference
from kitlib.compare.routes import Exported, Route
from kitlib.errors import why_unavailable
from kitlib.programs.files.samples import Symptom
from kitlib.programs.outcomes import Outcome

Verdict = Literal["ok", "mismatch", "error", "skipped"]
GRAD_MODES = {False: "torch.no_grad()", True: "torch.enable_grad()"}
RANDOM = "the model differs from itself in eager: its result depends on the seed"


class Suspect(dict[str, Any]):
    """One of PyTorch's functions, and the evidence against it. It reads as its JSON does."""

    file = property(lambda self: self["file"])  # relative to the torch package
    function = property(lambda self: self["function"])  # its qualified name
    line = property(lambda self: self["line"])
    why = property(lambda self: self["why"])
    ran: tuple[range, ...] = ()  # in a long function, the stretches of lines that ran


@dataclass(frozen=True)
class Finding:
    """What one route, or one release, did with the call."""

    verdict: Verdict
    reason: str = ""  # the error, why it was skipped, or what an "ok" leaves out
    differences: tuple[Difference, ...] = ()
    crashed: bool = False  # it ended its process, or was stopped
    stage: str | None = None  # the first stage that is wrong
    cured: bool | None = None  # by the kit's passes; None if they were not tried
    lessons: tuple[Bug, ...] = ()
    route: str | None = None
    call: int | None = None  # the first call that failed, counted from 1, if there were several
    made_up: str | None = None  # how that call differs from the user's, if it is not theirs
    lines: tuple[str, ...] = ()  # of the user's code, as in "model.py:41, in layers.2"
    vacuous: bool = False  # it is ok, but no value was compared
    # The keywords of `check` that led to it, for `shrink`.
    setup: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    source: tuple[Suspect, ...] = field(default=(), hash=False)  # the likeliest first

    @property
    def failed(self) -> bool:
        return self.verdict in ("mismatch", "error")

    @property
    def summary(self) -> str:
        what = str(self.differences[0]) if self.differences else self.reason
        return f"{self.which_call}: {what}" if self.which_call else what

    @property
    def which_call(self) -> str:
        how = f" (made up, with {self.made_up})" if self.made_up else ""
        return f"call {self.call}{how}" if self.call else how and f"a call{how}"

    def repeats(self, original: "Finding") -> bool:
        """Is this the same failure as the original?"""
        return self.failed and Symptom.of(self).repeats(Symptom.of(original))

    def led_by(self, original: "Finding") -> "Finding":
        """This finding, with the differences of the original's kind first."""
        kinds = [difference.kind for difference in original.differences[:1]]
        ordered = sorted(self.differences, key=lambda difference: difference.kind not in kinds)
        return replace(self, differences=tuple(ordered))

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "differences": [difference.to_json() for difference in self.differences],
            "call": self.call,
            "made_up": self.made_up,
            "lines": list(self.lines),
            "stage": self.stage,
            "source": [dict(suspect) for suspect in self.source],
            "cured_by_kit": self.cured,
            "lessons": [bug.notebook for bug in self.lessons],
        }


def judge(reference: Reference, route: Route) -> Finding:
    exported = isinstance(route, Exported)
    found = judge_run(reference, lambda: route.run(reference), exported, reference.calls_given)
    call, changes = reference.call, []
    if found.call == 1 and call.only_repeats:
        found = replace(found, call=None)
    if found.call and (index := found.call - 1 - reference.calls_given) >= 0:
        changes.append(call.made_up[index].change)
    if found.failed and call.grad_mode is not None:
        changes.append(GRAD_MODES[call.grad_mode])
    return replace(found, made_up=" and ".join(changes) or None)


def judge_run(
    reference: Baseline, run: Callable[[], Outcome], exported: bool, given: int | None = None
) -> Finding:
    """The verdict on a route's outcome, whether this torch or an old release produced it.

    The calls after the first `given` were made up.
    """
    if exported and reference.depends_on_the_seed:
        return Finding("skipped", f"{RANDOM}, and ONNX Runtime draws other numbers")
    try:
        actual = run()
    except Exception as error:
        if not (reason := why_unavailable(error)):
            raise
        return Finding("skipped", reason)
    expected = onnx_runtime.comparable(reference.eager) if exported else reference.eager
    if given is not None:  # eager took each made-up call alone, but may reject one after others
        kept = itertools.takewhile(lambda call: not call.raised, expected.calls[given:])
        expected = replace(expected, later=[*expected.calls[:given], *kept][1:])
    found = _first_failure(reference, expected, actual)
    if found or len(actual.calls) < len(expected.calls):
        if reference.unrepeatable or not found:
            return Finding("skipped", reference.unrepeatable or "calls were missing from its run")
        return found if expected.later else replace(found, call=None)
    return _agreement(reference.eager, expected, exported)


def _first_failure(reference: Baseline, expected: Outcome, actual: Outcome) -> Finding | None:
    differences = reference.differences(actual, expected)
    for number, (want, got) in enumerate(zip(expected.calls, actual.calls, strict=False), 1):
        if got.raised and not want.raised:
            return replace(judge_raising(want, got), call=number)
        if found := tuple(each for each in differences if each.call == number):
            in_doubt = any(each.tolerance.rtol for each in found) and reference.exact.raised
            caveat = "the model does not run in float64, so this may be rounding"
            return Finding("mismatch", caveat if in_doubt else "", found, call=number)
    return None


def _agreement(eager: Outcome, expected: Outcome, exported: bool) -> Finding:
    """No difference was found. That is ok only as far as there was something to compare."""
    for call in expected.calls:
        if call.raised:
            return judge_raising(call, call)
    for call in expected.calls:
        for where in call.unreadable:
            reason = f"{where} is a {call.types[where]}, which cannot be compared; the rest agrees"
            return Finding("skipped", reason)
    seen = (value for call in expected.calls for value in measured(call).values())
    if all(value is None for value in seen):
        return Finding("ok", "it returns no value and changes none", vacuous=True)
    if not exported:
        return Finding("ok")
    limits = {
        "ONNX cannot write to its inputs: only outputs compared": eager.after,
        "an export is for one call: only the first compared": eager.later,
    }
    return Finding("ok", "; ".join(limit for limit, applies in limits.items() if applies))


def judge_eager(
    eager: Outcome, expected: dict[str, Any] | None, yardstick: Comparator | Baseline
) -> Finding:
    if eager.raised:
        return Finding("error", eager.raised)
    if expected is None:
        return Finding(
            "ok", "it runs and repeats its result; there is no expected() to compare", vacuous=True
        )
    return judge_differences(yardstick.compare(Outcome(expected), Outcome(eager.outputs)))


def judge_raising(eager: Outcome, actual: Outcome) -> Finding:
    if eager.raised:
        return Finding("ok", f"it raises, as eager does ({eager.raised})", vacuous=True)
    return Finding("error", actual.raised or "")


def judge_differences(differences: list[Difference], limits: str = "") -> Finding:
    return Finding("mismatch", "", tuple(differences)) if differences else Finding("ok", limits)
