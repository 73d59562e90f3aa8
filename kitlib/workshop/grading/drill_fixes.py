"""Mark the drills in a hand-in. Each is made again from its seed, and given the student's diff."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kitlib.errors import KitError, Unavailable
from kitlib.review.verdict import Review
from kitlib.workshop import drills
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading import reviews
from kitlib.workshop.grading.files import File
from kitlib.workshop.grading.marks import Mark, Marked
from kitlib.workshop.grading.workers import Workers
from kitlib.workshop.lab_archive import DRILL_RECORD


@dataclass
class DrillFix:
    file: File  # the record
    record: dict[str, Any]  # empty if it cannot be read
    diffs: list[File]  # against the planted state, the newest first. None, if it was not edited.

    @property
    def identity(self) -> str:
        """The same for each attempt at one drill."""
        facts = [str(self.record.get(key)) for key in ("seed", "stage", "level")]
        return " ".join(facts) if self.record else str(self.file.shown)

    @property
    def hints(self) -> int:
        count = self.record.get("hints")
        return count if isinstance(count, int) else 0

    def __str__(self) -> str:
        name = self.file.shown.name.removesuffix(DRILL_RECORD)
        if not self.record:
            return name
        seed, stage, level = (self.record.get(key) for key in ("seed", "stage", "level"))
        text = f"{name} (seed {seed}, {stage}, {level}), with hints used: {self.hints}"
        if self.record.get("revealed"):
            text += ", and the answer revealed"
        return text


def fixes_in(files: list[File]) -> list[DrillFix]:
    """`kitlib hand-in` puts a drill's record and its diff side by side, under one name."""
    by_path = {str(file.shown): file for file in files if not file.problem}
    found = []
    for path, file in by_path.items():
        if file.is_drill_record and file.is_work:
            try:
                record = dict(json.loads(file.path.read_bytes()))
            except (ValueError, TypeError):
                record = {}
            stem = path.removesuffix(DRILL_RECORD)
            names = [f"{stem} (2).diff", f"{stem}.diff"]
            found.append(DrillFix(file, record, [by_path[n] for n in names if n in by_path]))
    return found


def mark_fix(workers: Workers, fix: DrillFix, column: str) -> Marked:
    if not fix.record:
        mark = Mark(Status.CORRUPT, f"{fix.file.shown} cannot be read.")
    elif not fix.diffs:
        mark = Mark(Status.NOT_ATTEMPTED)
    else:
        mark, _ = reviews.review(workers, fix.diffs[0], functools.partial(_check, fix.record))
    return Marked({column: mark})


def _check(record: dict[str, Any], diff: Path) -> Review:
    drill = drills.remake("drill", record)
    try:
        drill.copy.apply(diff)
        return drill.check()
    except Unavailable:
        raise
    except KitError as error:
        return Review("drill", False, str(error), failed="diff")
