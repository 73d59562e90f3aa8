"""What known versions of torch do with the kit's cases, so that a first list needs no run."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kitlib import paths
from kitlib.patch import installed
from kitlib.programs.files.samples import Sample, Symptom
from kitlib.programs.variants.modes import in_mode
from kitlib.review.reported_bug import ReportedBug

_FOLDER = paths.DATA / "challenges" / "verdicts"


def version() -> str:
    return installed.find().version.partition("+")[0]


def find(name: str, samples: Sequence[Sample], torch: str | None = None) -> ReportedBug | None:
    """None unless this very program was recorded, on these routes, with this version of torch."""
    entry = _recorded(torch or version()).get(name)
    if not entry or entry["program"] != _digest(samples):
        return None
    sample = next(each for each in samples if each.route == entry["route"])
    if mode := entry["setting"]:
        sample = replace(sample, source=in_mode(sample.source, mode), changes=(mode,))
    symptom = entry["symptom"] and Symptom(**entry["symptom"])
    return ReportedBug(sample, symptom, entry["first_wrong"])


def record(found: Mapping[str, tuple[Sequence[Sample], ReportedBug]]) -> None:
    lines = []
    for name, (samples, bug) in found.items():
        entry = {
            "program": _digest(samples),
            "route": bug.sample.route,
            "setting": bug.sample.description,
            "first_wrong": bug.first_wrong,
            "symptom": bug.symptom and dataclasses.asdict(bug.symptom),
        }
        lines.append(f"{json.dumps(name)}: {json.dumps(entry)}")
    _FOLDER.mkdir(exist_ok=True)
    (_FOLDER / f"{version()}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


@functools.cache
def _recorded(version: str) -> dict[str, Any]:
    path = _FOLDER / f"{version}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def _digest(samples: Sequence[Sample]) -> str:
    return paths.digest(samples[0].source, sorted(each.route for each in samples))
