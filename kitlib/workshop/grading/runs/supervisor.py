"""Mark a notebook in a process of its own, and go on past a cell that hangs or crashes."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from kitlib import process
from kitlib.catalog import BUGS
from kitlib.errors import KitError
from kitlib.process.confinement import Sandbox
from kitlib.workshop.cells import checks_in
from kitlib.workshop.exercises import exercise
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading.editions import is_unchanged
from kitlib.workshop.grading.files import copy_into
from kitlib.workshop.grading.marks import Mark, Marked
from kitlib.workshop.grading.runs import student_shell
from kitlib.workshop.grading.runs.needed_cells import cells_to_run
from kitlib.workshop.grading.runs.student_shell import Job
from kitlib.workshop.grading.workers import Workers

COMPILE_SECONDS = 180  # on top of the timeout, for the kit's own cells and the checks that compile
MAX_MEMORY_BYTES = 4_000_000_000
MAX_BYTES_BESIDE = 50_000_000
MAX_STOPS = 5  # cells of one notebook that may hang or crash
_PRELOAD = (
    student_shell.__name__,
    *(f"kitlib.workshop.exercises.{bug.name}" for bug in BUGS),
    *("kitlib.workshop.extension.entry_point", "torch._dynamo"),
)

Neighbours = Mapping[PurePosixPath, Path]  # the files to copy, by their path from the notebook


def mark_notebook(
    workers: Workers, cells: Sequence[str], numbers: Sequence[str], beside: Neighbours
) -> Marked:
    """An exercise's mark is what its last check shows, or else the error that stood in its way."""
    cells = cells_to_run(cells, numbers)
    seen = _Observer(cells, workers.timeout)
    if cells:
        _run(workers, numbers, beside, seen)
    marked = Marked(seen.marks, list(dict.fromkeys(seen.notes)))
    for number in numbers:
        blocked = [cell for cell in sorted(seen.errors) if number in checks_in(cells[cell])]
        if number in seen.checked_in:
            if blocked and blocked[-1] > seen.checked_in[number]:
                why = seen.errors[blocked[-1]].reason
                marked.notes.append(f"a later check of {number} is never reached: {why}")
        elif blocked:
            marked.marks[number] = seen.errors[blocked[-1]]
        else:
            marked.marks[number] = Mark(Status.NOT_ATTEMPTED)
            marked.notes.append(f"{number} is never checked")
    return marked


class _Observer:
    """What a notebook's process has reported so far."""

    def __init__(self, cells: Sequence[str], timeout: float) -> None:
        self.cells, self.timeout = cells, timeout
        self.marks: dict[str, Mark] = {}  # of each exercise's last check
        self.checked_in: dict[str, int] = {}  # the cell of that check
        self.errors: dict[int, Mark] = {}  # by cell
        self.notes: list[str] = []
        self.cell = self.statement = 0  # what is running
        self.number: str | None = None  # the exercise that is being checked

    def take(self, report: object) -> None:
        match report:
            case ("started", int(cell), int(statement)) if 0 <= cell < len(self.cells):
                self.cell, self.statement, self.number = cell, statement, None
            case ("checking", str(number)):
                self.number = number
            case ("judged", str(status), str(reason)):
                self._end_the_check(Mark(Status(status), reason))
            case ("raised", str(status), str(reason)):
                self.fail(Mark(Status(status), reason))
            case ("noted", str(note)):
                self.notes.append(note)

    def fail(self, mark: Mark) -> None:
        self.errors[self.cell] = mark
        self._end_the_check(mark)

    def _end_the_check(self, mark: Mark) -> None:
        if self.number:
            self.marks[self.number], self.checked_in[self.number] = mark, self.cell
        self.number = None

    @property
    def seconds(self) -> float:
        """How long the running statement may take."""
        # No check of the first edition runs a compiler.
        may_compile = self.number and exercise(self.number).edition > 1
        if may_compile or is_unchanged(self.cells[self.cell]):
            return self.timeout + COMPILE_SECONDS
        return self.timeout


def _run(workers: Workers, numbers: Sequence[str], beside: Neighbours, seen: _Observer) -> None:
    """After a hang or a crash the notebook starts again, and that cell ends where it stood."""
    stops: dict[int, int] = {}
    while mark := _run_once(workers, Job(seen.cells, numbers, stops), beside, seen):
        seen.fail(mark)
        opening = seen.cells[seen.cell].strip()[:40]
        seen.notes.append(f"in the cell that begins `{opening}`, {mark.reason}")
        is_stuck = stops.get(seen.cell) == seen.statement
        stops[seen.cell] = seen.statement
        if is_stuck or len(stops) == MAX_STOPS:
            seen.errors |= dict.fromkeys(range(seen.cell, len(seen.cells)), mark)
            return


def _run_once(workers: Workers, job: Job, beside: Neighbours, seen: _Observer) -> Mark | None:
    """None if the process ran to its end, and else the mark for how it did not."""
    limits = process.Limits(workers.timeout + COMPILE_SECONDS, MAX_MEMORY_BYTES)
    has_begun = False  # a failure before the student's first statement is the kit's own
    with Sandbox(confined=workers.confined) as sandbox:
        copy_into(sandbox.folder, beside, MAX_BYTES_BESIDE)
        child = sandbox.child(student_shell.run, job, preload=_PRELOAD, limits=limits)
        try:
            with workers.watching(child):
                for report in child:
                    has_begun = True
                    seen.take(report)
                    child.allow(seen.seconds)
        except KitError as error:
            if not has_begun:
                raise
            return Mark(Status.CRASHED, f"the code broke the shell that ran it ({error})")
    if not child.fault:
        return None
    if child.fault.kind == "memory":
        return Mark(Status.CRASHED, f"the code took over {MAX_MEMORY_BYTES / 1e9:g} GB")
    if not has_begun:
        raise KitError(f"The process that runs the notebooks {child.fault}.")
    if child.fault.kind == "time":
        return Mark(Status.TIMED_OUT, f"the code was stopped after {seen.seconds:g} s")
    return Mark(Status.CRASHED, "the code ended its process")
