"""Run a student's cells and report each check. This is the body of a process that may die."""

import ast
import dis
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.utils.text import SList
from traitlets.config import Config

from kitlib import process
from kitlib.errors import causes
from kitlib.internals.compiler_setup import prepare_compiler
from kitlib.workshop.cells import names_in
from kitlib.workshop.exercises.feedback import Feedback, Status, feedback_on
from kitlib.workshop.exercises.kinds import Exercise
from kitlib.workshop.grading.marks import Mark
from kitlib.workshop.grading.runs import command_guard


@dataclass(frozen=True)
class Job:
    cells: Sequence[str]
    numbers: Sequence[str]  # the exercises to check
    stops: Mapping[int, int]  # by cell, the statement that ended an earlier process


def run(job: Job) -> None:
    """Run the cells in the current folder. The supervisor's `_Observer.take` reads the reports."""
    folder = Path.cwd()
    sys.path.insert(0, str(folder))
    os.environ["MPLBACKEND"] = "agg"
    with Path(os.devnull).open("r+") as nowhere:
        for stream in (0, 1, 2):
            os.dup2(nowhere.fileno(), stream)
    torch.set_num_threads(1)
    prepare_compiler()
    command_guard.forbid(folder)

    shell = StudentShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_all(job)


class StudentShell(InteractiveShell):
    """Runs cells as Jupyter does, except for commands and for what only this machine lacks."""

    def run_all(self, job: Job) -> None:
        self.job = job
        self.lost: dict[str, Mark] = {}  # why a name was never bound
        self.skipped: set[str] = set()  # those that are no fault of the student's
        self.ast_transformers.append(_OneImportAtATime())
        self._watch_checks()
        for self.cell, source in enumerate(job.cells):
            self.statement = 0
            self.failure: Mark | None = None
            process.send(("started", self.cell, self.statement))
            if error := self.run_cell(source, store_history=True).error_before_exec:
                line = f" on line {error.lineno}" if isinstance(error, SyntaxError) else ""
                what = getattr(error, "msg", error)
                self._fail(Mark(Status.FAILED, f"A cell has a syntax error{line}: {what}."))
            if self.failure:
                # A cell that cannot be parsed may have been meant to bind any word in it.
                names = re.findall(r"\w+", source) if error else names_in(source).bound
                self.lost = dict.fromkeys(names, self.failure) | self.lost

    async def run_code(self, code: CodeType, result: Any = None, *, async_: bool = False) -> bool:
        """IPython calls this for each top-level statement, and ends the cell on True."""
        if self.statement == self.job.stops.get(self.cell):
            return True
        process.send(("started", self.cell, self.statement))
        self.statement += 1
        own = ExecutionResult(None)
        if not await super().run_code(code, own, async_=async_) or not own.error_in_exec:
            return False
        error = own.error_in_exec
        missing = error.name if isinstance(error, NameError) else None
        feedback = feedback_on(error)
        mark = self.lost.get(missing or "") or Mark(feedback.status, feedback.message)
        self._fail(mark)
        if missing in self.skipped or mark.status is Status.UNAVAILABLE or self._excuse(error):
            # The fault is this machine's, so the cell goes on without this statement's names.
            stored = {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_NAME"}
            self.lost |= dict.fromkeys(stored, mark)
            self.skipped |= stored
            return False
        return True

    def _fail(self, mark: Mark) -> None:
        self.failure = mark
        process.send(("raised", mark.status.value, str(mark.reason)))

    def _excuse(self, error: BaseException) -> bool:
        """Whether the statement may well have run on the student's own machine."""
        for cause in causes(error):
            if isinstance(cause, command_guard.Refused):
                self.system(str(cause))
                return True
        name = error.name or "" if isinstance(error, ModuleNotFoundError) else ""
        if name == "google.colab" or (name and not sys.modules.get(name.partition(".")[0])):
            process.send(("noted", f"skipped the import of {name}, which is not installed"))
            return True
        return False

    def _watch_checks(self) -> None:
        """Make each `exercise(...).check` report its mark, or do nothing if it is not wanted."""
        check = Exercise.check

        def watched(task: Exercise, *answers: Any, **named: Any) -> None:
            # An earlier process has reported every check up to its last statement.
            if task.number not in self.job.numbers or self.cell <= max(self.job.stops, default=-1):
                return
            judge = task.judge

            def reporting(*args: Any, **kwargs: Any) -> Feedback:
                feedback = judge(*args, **kwargs)
                process.send(("judged", feedback.status.value, str(feedback.message)))
                return feedback

            process.send(("checking", task.number))
            task.judge = reporting  # type: ignore[method-assign]
            try:
                check(task, *answers, **named)
            finally:
                del task.judge

        Exercise.check = watched  # type: ignore[method-assign, assignment]

    def system(self, cmd: str) -> None:
        process.send(("noted", f"did not run the command `{cmd[:80]}`"))

    system_raw = system_piped = system

    def getoutput(self, cmd: str, *args: Any, **kwargs: Any) -> SList:
        self.system(cmd)
        return SList()

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        if magic_name in command_guard.MAGICS:
            return self.getoutput(f"%{magic_name} {line}")
        return super().run_line_magic(magic_name, line, _stack_depth + 1)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        if magic_name in command_guard.MAGICS:
            return self.system(f"%%{magic_name} {line} {cell}")
        return super().run_cell_magic(magic_name, line, cell)

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        return None, "agg"

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """Nobody reads the output."""


class _OneImportAtATime(ast.NodeTransformer):
    """So that `import seaborn, torch` imports torch where there is no seaborn."""

    def visit_Import(self, node: ast.Import) -> list[ast.Import]:
        return [ast.copy_location(ast.Import([name]), node) for name in node.names]
