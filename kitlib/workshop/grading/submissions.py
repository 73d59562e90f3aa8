"""Grade a class, or only show who gets which files."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from kitlib.errors import KitError
from kitlib.process.confinement import require_confinement
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading.assignment import assignment
from kitlib.workshop.grading.files import File, handed_in, listing
from kitlib.workshop.grading.gradebook import Excused, Gradebook, printable
from kitlib.workshop.grading.notebooks import is_untouched
from kitlib.workshop.grading.rows import PendingRow
from kitlib.workshop.grading.students import roster
from kitlib.workshop.grading.students.roster import Roster
from kitlib.workshop.grading.workers import Workers
from kitlib.workshop.lab import EXERCISES

_WHOSE = """\
Nothing says whose these files are, so they are not graded:
{files}
Give --student-pattern, a regular expression whose first group picks the student from such a path:
  '^([^_]+)_'       for ann_01_split_cat.ipynb
  '([^/]+) - '      for Ann Lee - 01_split_cat.ipynb
  '^[^/]+/([^/]+)'  for week1/ann/01_split_cat.ipynb
  '.+'              for a row for each file
Or give --class-list, if a folder or file has a student's whole name or id as its own."""

log = logging.getLogger("kitlib")


def grade(
    folder: Path,
    *,
    timeout: float = 60,
    lessons: Sequence[str | int] = (),
    challenges: Sequence[str] = (),
    drills: bool = False,
    student_pattern: str | None = None,
    class_list: Path | None = None,
    confined: bool = True,
) -> Gradebook:
    """One row for each student in a folder or a zip. docs/grading.md gives the rules.

    `timeout` is in seconds, for one statement of a student's.
    """
    assigned = assignment(lessons, challenges, drills)
    if confined:
        require_confinement()
    with (
        _roster_of(Path(folder), student_pattern, class_list) as found,
        Workers(timeout, confined=confined) as workers,
    ):
        book = Gradebook()
        book.question = _question(found)
        if not any(found.students.values()):
            raise KitError(book.question or _no_work(folder, found))
        book.notes = listing("not graded, and no student's", _other_files(found))
        # Every row is queued before any is waited for, so that the workers mark in parallel.
        rows = [PendingRow(name, own, assigned, workers) for name, own in found.students.items()]
        for number, (name, pending) in enumerate(zip(found.students, rows, strict=True), 1):
            log.info("Marking %s (%d of %d)", printable(name), number, len(rows))
            book.append(row := pending.finish())
            row.notes[:0] = found.notes[name]
            if book.question and Status.MISSING in row.marks.values():
                row.notes.append("what is missing may be among the files that no student was given")
    _align_columns(book, assigned.challenges)
    return book


def _align_columns(rows: Gradebook, challenges: list[str]) -> None:
    """Give every row the same columns, and drop each challenge that nobody attempted."""
    columns = list(dict.fromkeys(column for row in rows for column in row.marks))
    for name in challenges:
        if all(row.marks[name] is Excused.NOT_SET for row in rows):
            columns.remove(name)
    for row in rows:
        row.marks = {column: row.marks.get(column, Excused.NOT_SET) for column in columns}


def who_gets_what(
    folder: Path, *, student_pattern: str | None = None, class_list: Path | None = None
) -> tuple[list[str], str | None]:
    """The lines that show each student's files, and any question for the teacher. Nothing runs."""
    with _roster_of(Path(folder), student_pattern, class_list) as found:
        if not found.students and not _question(found):
            raise KitError(_no_work(folder, found))
        lines = []
        for name, files in found.students.items():
            work = [file for file in files if file.is_work or file.problem]
            shown = [f"{file.shown} {file.problem or ''}".rstrip() for file in work]
            shown += listing("not graded", [file for file in files if file not in work])
            lines += [name, *(f"  {line}" for line in found.notes[name] + (shown or ["nothing"]))]
        return [*lines, *listing("no student's", _other_files(found))], _question(found)


@contextlib.contextmanager
def _roster_of(source: Path, pattern: str | None, class_list: Path | None) -> Iterator[Roster]:
    """Who handed in what. Unpacked files are deleted when the block ends."""
    name = source.resolve().name if source.is_dir() else source.stem
    with tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
        files = handed_in(source, Path(scratch))
        yield roster.find(files, name, pattern, Path(class_list) if class_list else None)


def _unplaced_work(found: Roster) -> list[File]:
    """Work with no known owner, except for the teacher's own untouched exercises/."""
    work = [file for file in found.unclaimed if file.is_work]
    return [file for file in work if EXERCISES not in file.shown.parts or not is_untouched(file)]


def _other_files(found: Roster) -> list[File]:
    unplaced = set(_unplaced_work(found))
    return [file for file in found.unclaimed if file not in unplaced]


def _question(found: Roster) -> str | None:
    """Ask the teacher whose the unplaced work is, if there is any."""
    lines = [f"  {printable(str(file.shown))}" for file in _unplaced_work(found)]
    return _WHOSE.format(files="\n".join(lines)) if lines else None


def _no_work(folder: Path, found: Roster) -> str:
    unclaimed = printable("".join(listing("Not graded", found.unclaimed)))
    return f"{folder} holds no student's work. {unclaimed}"
