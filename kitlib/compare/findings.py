"""Judge one route against eager."""

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kitlib.catalog import Bug
from kitlib.compare import onnx_runtime, refusals
from kitlib.compare.differences import Comparator, Difference, measured
from kitlib.compare.left_out import LeftOut
from kitlib.compare.reference import Baseline, Reference, is_identical
from kitlib.compare.routes import Exported, Route
from kitlib.errors import why_unavailable
from kitlib.programs.compilers import eagers_random_numbers
from kitlib.programs.files.samples import Symptom
from kitlib.programs.outcomes import Outcome

Verdict = Literal["ok", "mismatch", "error", "skipped"]
GRAD_MODES = {False: "torch.no_grad()", True: "torch.enable_grad()"}
RANDOM = "the model differs from itself in eager: its result depends on the seed"
OTHER_NUMBERS = (
    "it draws random numbers, as dropout does, and by default compiled code draws other ones than "
    "eager, which is the usual reason for two training runs to differ"
)
_MOST_NAMED = 5  # of the parts that were left out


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
    drew_others: bool = False  # than eager's random numbers, so some results were left out
    eagers_numbers: bool = False  # it was compiled with fallback_random, to compare those results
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
        if not self.made_up:
            return f"call {self.call}" if self.call else ""
        which = f"call {self.call}" if self.call else "a call"
        return f"{which} (made up, with {self.made_up})"

    def noting(self, *notes: str) -> "Finding":
        return replace(self, reason="; ".join(filter(None, [self.reason, *notes])))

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
    """Run the route with the user's own settings, and hold it to eager.

    If it draws other random numbers than eager, it runs again with eager's, to compare the rest.
    """
    exported, given = isinstance(route, Exported), reference.calls_given
    onnx = isinstance(route, Exported) and route.onnx
    run = functools.partial(route.run, reference)
    found = judge_run(reference, run, exported, given, own_random_numbers=not exported, onnx=onnx)
    if found.drew_others and not found.failed:
        with eagers_random_numbers():
            found = replace(judge_run(reference, run, exported, given), eagers_numbers=True)
    call, changes = reference.call, []
    if found.call == 1 and call.only_repeats:
        found = replace(found, call=None)
    if found.call and (index := found.call - 1 - reference.calls_given) >= 0:
        changes.append(call.made_up[index].change)
    if found.failed and call.grad_mode is not None:
        changes.append(GRAD_MODES[call.grad_mode])
    return replace(found, made_up=" and ".join(changes) or None)


def judge_run(
    reference: Baseline,
    run: Callable[[], Outcome],
    exported: bool,
    given: int | None = None,
    *,
    own_random_numbers: bool = False,
    onnx: bool = True,
) -> Finding:
    """The verdict on a route's outcome, whether this torch or an old release produced it.

    The calls after the first `given` were made up. With `own_random_numbers`, the route may have
    drawn other numbers than eager, and whatever they reach is left out. Of an export, only the
    first call's tensors are compared, and for `onnx` only those that it returns.
    """
    if exported and onnx and reference.depends_on_the_seed:
        return Finding("skipped", f"{RANDOM}, and ONNX Runtime draws other numbers")
    try:
        actual = run()
    except Exception as error:
        if not (reason := why_unavailable(error)):
            raise
        return Finding("skipped", reason)
    eager = reference.eager
    expected = _exportable(eager, onnx) if exported else _as_far_as_eager_went(eager, given)
    unrepeatable = random = LeftOut()
    if not is_identical(expected, actual):
        if reference.unrepeatable_parts is None:
            return Finding("skipped", reference.unrepeatable or "")
        unrepeatable = reference.unrepeatable_parts
        if own_random_numbers:
            random = reference.random_parts(expected, actual)
    left_out = unrepeatable | random
    if failure := _first_failure(reference, expected, left_out.hidden_in(actual, expected)):
        call = failure.call if expected.later else None
        return replace(failure, call=call, drew_others=bool(random))
    if len(actual.calls) < len(expected.calls):
        return Finding("skipped", "calls were missing from its run")
    if unrepeatable.leaves_nothing(expected):
        reason = f"the model differs from itself in eager, in {_listed(unrepeatable)}"
        found = Finding("skipped", reference.unrepeatable or reason)
    elif left_out.leaves_nothing(expected):
        found = Finding("skipped", "random numbers reach every result, so no value was compared")
    else:
        found = _agreement(eager, expected, actual, exported)
        if unrepeatable:
            found = found.noting(f"left out, as eager does not repeat it: {_listed(unrepeatable)}")
        if random:
            found = found.noting(f"left out, as random numbers reach it: {_listed(random)}")
    return replace(found, drew_others=bool(random))


def _exportable(eager: Outcome, onnx: bool) -> Outcome:
    returned = onnx_runtime.comparable(eager)
    return returned if onnx else replace(returned, before=eager.before, after=eager.after)


def _as_far_as_eager_went(eager: Outcome, given: int | None) -> Outcome:
    """Eager took each made-up call alone, but may reject one after others. The rest are dropped."""
    if given is None:
        return eager
    kept = itertools.takewhile(lambda call: not call.raised, eager.calls[given:])
    return replace(eager, later=[*eager.calls[1:given], *kept])


def _first_failure(reference: Baseline, expected: Outcome, actual: Outcome) -> Finding | None:
    differences = reference.differences(actual, expected)
    for number, (want, got) in enumerate(zip(expected.calls, actual.calls, strict=False), 1):
        if got.raised and (not want.raised or refusals.is_a_crash(want, got)):
            eagers = f" (eager raises {want.raised})" if want.raised else ""
            return Finding("error", got.raised + eagers, call=number)
        if found := tuple(each for each in differences if each.call == number):
            in_doubt = any(each.tolerance.rtol for each in found) and reference.exact.raised
            caveat = "the model does not run in float64, so this may be rounding"
            return Finding("mismatch", caveat if in_doubt else "", found, call=number)
    return None


def _agreement(eager: Outcome, expected: Outcome, actual: Outcome, exported: bool) -> Finding:
    """No difference was found. That is ok only as far as there was something to compare."""
    for want, got in zip(expected.calls, actual.calls, strict=False):
        if want.raised:
            return _both_raise(want, got)
    for call in expected.calls:
        for where in call.unreadable:
            reason = f"{where} is a {call.types[where]}, which cannot be compared; the rest agrees"
            return Finding("skipped", reason)
    seen = (value for call in expected.calls for value in measured(call).values())
    if all(value is None for value in seen):
        return Finding("ok", "it returns no value and changes none", vacuous=True)
    found = Finding("ok")
    if exported and eager.after and not expected.after:
        found = found.noting("ONNX cannot write to its inputs: only outputs compared")
    if exported and eager.state:
        found = found.noting("an export has no Python state: only tensors compared")
    if exported and eager.later:
        found = found.noting("an export is for one call: only the first compared")
    return found


def _both_raise(eager: Outcome, actual: Outcome) -> Finding:
    if refusals.says_the_same(eager, actual):
        return Finding("ok", f"it raises, as eager does ({eager.raised})", vacuous=True)
    if refusals.is_the_compilers(actual):
        reason = f"the compiler fails with {actual.raised}, and eager raises {eager.raised}"
        return Finding("skipped", reason)
    return Finding("ok", f"it raises {actual.raised}, and eager {eager.raised}", vacuous=True)


def _listed(left_out: LeftOut) -> str:
    names = left_out.names
    listed = ", ".join(names[:_MOST_NAMED])
    return f"{listed} and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else listed


def judge_eager(
    eager: Outcome, expected: dict[str, Any] | None, comparator: Comparator | Baseline
) -> Finding:
    if eager.raised:
        return Finding("error", eager.raised)
    if expected is None:
        return Finding(
            "ok", "it runs and repeats its result; there is no expected() to compare", vacuous=True
        )
    return judge_differences(comparator.compare(Outcome(expected), Outcome(eager.outputs)))


def judge_differences(differences: list[Difference], limits: str = "") -> Finding:
    return Finding("mismatch", "", tuple(differences)) if differences else Finding("ok", limits)
