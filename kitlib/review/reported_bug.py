"""Find how the installed torch gets a case wrong, and the first stage that shows it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kitlib import catalog
from kitlib.errors import KitError
from kitlib.programs.files.samples import META, Sample, Symptom
from kitlib.programs.variants import modes
from kitlib.review.runners import Installed

STAGES = {
    **{route: rung.stage for route, rung in catalog.LADDER.items()},
    "export": "torch.export",
    "onnx-torchscript": "TorchScript exporter",
    "onnx-dynamo": "dynamo exporter",
    META: "meta functions",
}


@dataclass(frozen=True)
class ReportedBug:
    sample: Sample  # the case, in the mode in which it fails
    symptom: Symptom | None  # None if the installed torch gets it right
    first_wrong: str  # the first route of the ladder that shows it

    @property
    def stage(self) -> str:
        return STAGES[self.first_wrong]


def require_route(route: str) -> None:
    if route not in STAGES:
        why = ""
        if route in catalog.ROUTES:
            why = "Eager is the judge, and the kit is no part of PyTorch. "
        raise KitError(f"No patch is judged on {route!r}. {why}Choose from: {', '.join(STAGES)}.")


def reproduce(installed: Installed, cases: Sequence[Sample]) -> list[ReportedBug]:
    """Many at once, since their C++ is then built together."""
    found = {}
    for case, seen in zip(cases, installed.all(cases), strict=True):
        if seen.skipped:
            why = re.sub(r"(/.*)?<case \w+>", "the file", seen.skipped)
            raise KitError(f"This case cannot be judged on {case.route}: {why}")
        found[case] = ReportedBug(case, seen.symptom, case.route)
    others = [
        (case, replace(case, source=source, changes=(change,)))
        for case in cases
        if not found[case].symptom and case.route in catalog.LADDER
        for change, source in modes.in_each_mode(case.source, modes.OF_A_CHECK).items()
    ]
    for (case, other), seen in zip(others, installed.all([x for _, x in others]), strict=True):
        if seen.symptom and not found[case].symptom:
            found[case] = ReportedBug(other, seen.symptom, case.route)
    return [_with_first_wrong_route(installed, found[case]) for case in cases]


def _with_first_wrong_route(installed: Installed, bug: ReportedBug) -> ReportedBug:
    def shows_the_failure(route: str) -> bool:
        (seen,) = installed.all([replace(bug.sample, route=route)])
        return bool(seen.symptom and bug.symptom and seen.symptom.repeats(bug.symptom))

    if not bug.symptom:
        return bug
    return replace(bug, first_wrong=catalog.first_wrong_route(bug.first_wrong, shows_the_failure))
