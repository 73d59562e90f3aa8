"""A class's marks, as a table for the terminal and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from kitlib import paths
from kitlib.workshop.exercises.feedback import Status


class Excused(StrEnum):
    NOT_SET = "not set"  # newer than the student's notebook, or optional


_SYMBOLS = {
    Status.PASSED: "ok",
    Status.FAILED: "x",
    Status.NOT_ATTEMPTED: "-",
    Status.UNAVAILABLE: "n/a",
    Status.TIMED_OUT: "T",
    Status.CRASHED: "!",
    Status.MISSING: "M",
    Status.CORRUPT: "C",
    Excused.NOT_SET: ".",
}


@dataclass
class Row:
    student: str
    marks: dict[str, Status | Excused] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    hints: int = 0  # used in all their drills

    @property
    def passed(self) -> int:
        return sum(status is Status.PASSED for status in self.marks.values())

    @property
    def possible(self) -> int:
        left_out = (Status.UNAVAILABLE, Excused.NOT_SET)
        return sum(status not in left_out for status in self.marks.values())


class Gradebook(list[Row]):
    """The rows, and what there is to say of the files that belong to no student."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        super().__init__(rows)
        self.notes: list[str] = []
        self.question: str | None = None  # if any work was left ungraded for want of a student


def as_text(rows: Gradebook) -> str:
    """Students by exercises, then the key and the notes. It is never squeezed to fit."""
    width = max(cell_len(printable(name)) for name in ["student", *(r.student for r in rows)])

    def line(name: str, marks: Sequence[str], score: str) -> str:
        cells = [m.rjust(max(3, len(c))) for m, c in zip(marks, rows[0].marks, strict=True)]
        return " ".join([set_cell_size(printable(name), width), *cells, score])

    notes = [f"{row.student}: {note}" for row in rows for note in row.notes]
    used = {status for row in rows for status in row.marks.values()}
    return "\n".join(
        [
            line("student", list(rows[0].marks), "score"),
            *(
                line(r.student, [_SYMBOLS[m] for m in r.marks.values()], f"{r.passed}/{r.possible}")
                for r in rows
            ),
            "",
            ", ".join(f"{mark} = {status}" for status, mark in _SYMBOLS.items() if status in used),
            *map(printable, notes + rows.notes),
        ]
    )


def write_csv(rows: Sequence[Row], path: Path) -> None:
    writer = csv.writer(table := io.StringIO())
    totals = ["passed", "possible"]
    if "drill 1" in rows[0].marks:
        totals.append("hints")
    writer.writerow(["student", *rows[0].marks, *totals, "notes"])
    for row in rows:
        name, notes = _inert(row.student), _inert("; ".join(row.notes))
        writer.writerow([name, *row.marks.values(), *(getattr(row, t) for t in totals), notes])
    # The byte order mark is what makes Excel read accents.
    paths.write_new(path, table.getvalue().encode("utf-8-sig"))


def printable(text: str) -> str:
    """Names and errors are the students' text: no line break, terminal code or broken character."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def _inert(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
