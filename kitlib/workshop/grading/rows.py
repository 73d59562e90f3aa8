"""One student's row: mark each of their notebooks, diffs and drills, and account for the rest."""

import hashlib
from concurrent.futures import Future
from pathlib import Path, PurePosixPath

from kitlib.catalog import BUGS
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.exercises.kinds import Exercise
from kitlib.workshop.grading import diffs, drill_fixes, editions, notebooks
from kitlib.workshop.grading.assignment import Assignment
from kitlib.workshop.grading.drill_fixes import DrillFix
from kitlib.workshop.grading.files import File, is_zip, listing
from kitlib.workshop.grading.gradebook import Excused, Row
from kitlib.workshop.grading.marks import Mark, Marked
from kitlib.workshop.grading.notebooks import Notebook
from kitlib.workshop.grading.runs import supervisor
from kitlib.workshop.grading.students import stamps
from kitlib.workshop.grading.workers import Workers
from kitlib.workshop.lab import LESSONS
from kitlib.workshop.signature import SIGNATURE

MAX_FILES_BESIDE = 200
MAX_REASON = 400  # characters


class PendingRow:
    """Making one gives the student's work to the workers. `finish` waits for their marks."""

    def __init__(
        self, name: str, files: list[File], assigned: Assignment, workers: Workers
    ) -> None:
        # The notes are shorter without the name of the student's own folder.
        if all(PurePosixPath(name) in file.shown.parents for file in files):
            files = [file.within(PurePosixPath(name)) for file in files]
        self.row, self.files, self.assigned = Row(name), files, assigned
        self.work = [file for file in files if file.is_work]
        self.notebooks = [notebooks.read(file) for file in self.work if file.is_notebook]
        self.fixes = drill_fixes.fixes_in(files)
        self.pending: dict[File, Future[Marked]] = {}
        self.drills: dict[str, dict[File, DrillFix]] = {}  # by column, the attempts at each
        self._start_notebooks(workers)
        self._start_diffs(workers)
        if assigned.drills:
            self._start_drills(workers)

    def finish(self) -> Row:
        for lesson, tasks in self.assigned.lessons.items():
            self._enter_lesson(lesson, tasks)
        for name in self.assigned.challenges:
            self._enter_challenge(name)
        for column, attempts in self.drills.items():
            self._enter_drill(column, attempts)
        self._account_for_the_rest()
        self.row.notes = list(dict.fromkeys(self.row.notes))
        return self.row

    def _start_notebooks(self, workers: Workers) -> None:
        for notebook in self.notebooks:
            if not notebook.problem and (numbers := self._exercises_in(notebook)):
                self.pending[notebook.file] = workers.submit(
                    supervisor.mark_notebook, notebook.cells, numbers, self._beside(notebook.file)
                )

    def _start_diffs(self, workers: Workers) -> None:
        # A review takes minutes, and one fix is often there as a saved diff and as a fresh one.
        reviews: dict[tuple[object, ...], Future[Marked]] = {}
        of_drills = {diff for fix in self.fixes for diff in fix.diffs}
        for file in self.work:
            names = diffs.challenges_for(file, self.assigned) if file.is_diff else []
            if names and not file.problem and file not in of_drills:
                key = (hashlib.sha256(file.path.read_bytes()).digest(), *names)
                if key not in reviews:
                    reviews[key] = workers.submit(diffs.mark_diff, file, names)
                self.pending[file] = reviews[key]

    def _start_drills(self, workers: Workers) -> None:
        columns: dict[str, str] = {}
        for fix in self.fixes:
            column = columns.setdefault(fix.identity, f"drill {len(columns) + 1}")
            self.drills.setdefault(column, {})[fix.file] = fix
            self.pending[fix.file] = workers.submit(drill_fixes.mark_fix, fix, column)

    def _marked(self, file: File) -> Marked:
        return self.pending[file].result()

    def _exercises_in(self, notebook: Notebook) -> list[str]:
        """The numbers of those that were set, and that this edition of the lesson has."""
        return [
            task.number
            for lesson, tasks in self.assigned.lessons.items()
            for task in tasks
            if lesson in notebook.lessons and task.edition <= notebook.edition
        ]

    def _beside(self, notebook: File) -> dict[PurePosixPath, Path]:
        """The student's other files in the notebook's folder, under the names they gave them."""

        def stamp(file: File) -> str:
            return file.shown.name.removesuffix(stamps.own_name(file.shown.name))

        folder = notebook.shown.parent
        near = [file for file in self.files if file.shown.is_relative_to(folder)]
        near = [file for file in near if not file.problem and not file.is_notebook]
        near = sorted(near, key=lambda file: len(file.shown.parts))[:MAX_FILES_BESIDE]
        # Of two attempts' modules, the one that was stamped like this notebook comes last and wins.
        near.sort(key=lambda file: stamp(file) == stamp(notebook))
        return {
            file.shown.relative_to(folder).with_name(name): file.path
            for file in near
            for name in (file.shown.name, stamps.own_name(file.shown.name))
        }

    def _enter_lesson(self, lesson: str, tasks: list[Exercise]) -> None:
        name, numbers = f"{lesson}.ipynb", [task.number for task in tasks]
        copies = [each for each in self.notebooks if lesson in each.lessons]
        readable = sorted(
            (each.file for each in copies if each.file in self.pending),
            key=lambda file: (stamps.own_name(file.shown.name) != name, len(file.shown.parts)),
        )
        if readable:
            best = self._best(readable, numbers)
            marks = self._marked(best).marks
            if stamps.own_name(best.shown.name) != name and len(readable) == 1:
                self.row.notes.append(f"{name} was renamed to {best.shown.name}")
            self.row.notes += self._marked(best).notes
        else:
            marks = self._marks_for_no_notebook(name, tasks, copies)
        for number in numbers:
            self._enter(number, marks.get(number))

    def _marks_for_no_notebook(
        self, name: str, tasks: list[Exercise], copies: list[Notebook]
    ) -> dict[str, Mark]:
        has_a_broken_zip = any(file.problem and is_zip(file.shown.name) for file in self.work)
        is_corrupt = has_a_broken_zip or any(copy.problem for copy in copies)
        if not copies and not is_corrupt:
            self.row.notes.append(f"{name} is missing")
        # A lesson that is missing is taken to be as old as those that were handed in.
        others = [each for each in self.notebooks if each.cells and self._exercises_in(each)]
        newest = max((each.edition for each in others), default=editions.TODAY)
        edition = min([newest, *(copy.edition for copy in copies)])
        mark = Mark(Status.CORRUPT if is_corrupt else Status.MISSING)
        return {task.number: mark for task in tasks if task.edition <= edition}

    def _enter_challenge(self, name: str) -> None:
        tried = [file for file in self.pending if name in self._marked(file).marks]
        if tried:
            self._enter(name, self._marked(self._best(tried, [name])).marks[name])
        elif self.assigned.challenges_are_optional:
            self._enter(name, None)
        else:
            self._enter(name, Mark(Status.MISSING, f"There is no diff, such as {name}.diff."))

    def _enter_drill(self, column: str, attempts: dict[File, DrillFix]) -> None:
        best = self._best(list(attempts), [column])
        self.row.hints += attempts[best].hints
        self.row.notes.append(f"{column} is {attempts[best]}")
        self._enter(column, self._marked(best).marks[column])

    def _enter(self, column: str, mark: Mark | None) -> None:
        """With no mark, the column is left out of the student's total."""
        self.row.marks[column] = mark.status if mark else Excused.NOT_SET
        if mark and mark.reason and mark.status not in (Status.PASSED, Status.NOT_ATTEMPTED):
            self.row.notes.append(f"{column}: {' '.join(mark.reason.split())[:MAX_REASON]}")

    def _best(self, copies: list[File], columns: list[str]) -> File:
        """The copy with the most passes, then with the most attempts, then the first."""

        def score(file: File) -> tuple[int, int]:
            marks = self._marked(file).marks
            statuses = [marks[column].status for column in columns if column in marks]
            attempts = len(statuses) - statuses.count(Status.NOT_ATTEMPTED)
            return statuses.count(Status.PASSED), attempts

        best = max(copies, key=score)
        rest = [file for file in copies if self.pending[file] is not self.pending[best]]
        if others := [f"{file.shown} ({score(file)[0]})" for file in rest]:
            self.row.notes.append(
                f"graded {best.shown} ({score(best)[0]} passed) and not {', '.join(others)}"
            )
        return best

    def _account_for_the_rest(self) -> None:
        notes = self.row.notes
        for file in self.pending:
            if file.is_diff:
                notes += self._marked(file).notes
            if any(map(stamps.is_late, file.shown.parts)):
                notes.append(f"{file.shown.name} came in late")
        problems = {file: file.problem for file in self.files}
        problems |= {notebook.file: notebook.problem for notebook in self.notebooks}
        notes += [f"{file.shown} {problem}" for file, problem in problems.items() if problem]
        numbers = [task.number for tasks in self.assigned.lessons.values() for task in tasks]
        if any(self.row.marks[number] is Excused.NOT_SET for number in numbers):
            notes.append("exercises newer than these notebooks are left out of the total")

        # A primer, or a notebook such as the first, has no exercise and so is worth no note.
        graded = {bug.notebook for bug in BUGS}
        expected = {*self.pending, *(each.file for each in self.notebooks if each.lessons - graded)}
        expected |= {diff for fix in self.fixes if fix.file in self.pending for diff in fix.diffs}
        rest = [file for file in self.files if file not in expected and not problems[file]]
        rest = [file for file in rest if file.shown.name != SIGNATURE]
        solutions = [file for file in rest if LESSONS in file.shown.parts]
        notes += listing(f"not graded, since {LESSONS}/ holds the solutions", solutions)
        notes += listing("not graded", [file for file in rest if file not in solutions])
