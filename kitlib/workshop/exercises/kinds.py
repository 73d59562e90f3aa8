"""The kinds of exercise: predict, find it, write the fix, and write the test."""

import ast
import contextlib
import dataclasses
import functools
import inspect
import re
import textwrap
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, ClassVar

import torch

from kitlib import catalog, paths, releases
from kitlib.errors import KitError, causes, is_unfinished, why_unavailable
from kitlib.formatting import wrapped
from kitlib.process.timer import TooSlow, time_limit
from kitlib.workshop.exercises.advice import advice_on
from kitlib.workshop.exercises.feedback import (
    Feedback,
    Status,
    Wrong,
    describe,
    feedback_on,
    is_stub_error,
    learners_line,
)
from kitlib.workshop.exercises.learner_code import LatestPrints, forget_prints
from kitlib.workshop.exercises.named_places import guesses_in
from kitlib.workshop.exercises.portable_source import source_with_helpers
from kitlib.workshop.publish import pack
from kitlib.workshop.stubs import is_untouched, without_markers


@dataclass(kw_only=True)
class Exercise:
    number: str
    answer: str  # the name that the notebook gives to the learner's answer
    hints: tuple[str, str, str]
    hints_shown: int = 0
    edition: int = 1  # the first edition of the notebooks that has it
    marked: bool = True  # a warm-up has no mark, and nor has an exercise of a primer
    notebook: str = ""  # needed only where the number does not start with that of a lesson

    # What an old release prints before it runs the learner's function, or the model's.
    headings: ClassVar[tuple[str, str]] = "Your own answer:", "The model answer:"

    def verify(self, answer: Any, *more: Any) -> str | Feedback:
        """Say what a right answer was tried on, or raise `Wrong`."""
        raise NotImplementedError(f"{type(self).__name__} has no check")

    def judge(self, answer: Any, *more: Any) -> Feedback:
        if answer is ... or answer is None:
            advice = (
                "Your answer goes in place of the dots. If you wrote it above, delete their line."
            )
            return Feedback(Status.NOT_ATTEMPTED, advice)
        if isinstance(answer, str) and self._is_stub(answer):
            return Feedback(
                Status.NOT_ATTEMPTED,
                "Write your answer in its cell, run that cell, and then this one.",
            )
        with contextlib.redirect_stdout(LatestPrints()) as prints:
            try:
                passed = self.verify(answer, *more)
                return Feedback(Status.PASSED, passed) if isinstance(passed, str) else passed
            except Exception as error:
                feedback = feedback_on(error)
        if printed := prints.getvalue().rstrip():
            message = f"{feedback.message}\nOn that input, your code printed:\n{printed}"
            return dataclasses.replace(feedback, message=message, listing=printed)
        return feedback

    def check(self, answer: Any, *more: Any) -> None:
        """Try the answer, and show what happened."""
        from IPython.display import display

        from kitlib import show

        feedback = self.judge(answer, *more)
        symbol = {Status.PASSED: "\N{CHECK MARK}", Status.FAILED: "\N{BALLOT X}"}
        print(f"{symbol.get(feedback.status, '-')} Exercise {self.number}: {feedback.status}.")
        if feedback.message:
            print(wrapped(feedback.message.removesuffix(feedback.listing)))
        if feedback.listing:
            display(show.source(feedback.listing, "text"))
        if feedback.tensors:
            reference = "expected" if "expected" in feedback.tensors else None
            display(show.tensors(feedback.tensors, reference=reference))
        if feedback.trace:
            display(show.accesses(feedback.trace))
        if feedback.status in (Status.FAILED, Status.NOT_ATTEMPTED):
            print(f'For help, run exercise("{self.number}").hint() in a new cell.')
        if feedback.status is Status.UNAVAILABLE:
            self.show_recording()

    def show_recording(self) -> None:
        """What the check said of the model answer, for a machine that cannot run the check."""
        from IPython.display import display

        print("So that you can go on, this is a recording of the model answer, and not of yours:")
        for output in self._cells_up_to_check[-1].outputs:
            if output.output_type == "stream":
                print(re.sub(r".* Exercise \S+ passed\.\n", "", output.text), end="")
            else:
                display(output.data, metadata=output.metadata, raw=True)

    def hint(self, which: int | None = None) -> None:
        """Show the next hint, or hint 1, 2 or 3."""
        count = len(self.hints)
        if which not in (None, *range(1, count + 1)):
            raise KitError(f"The hints are numbered 1 to {count}.")
        self.hints_shown = which or min(self.hints_shown + 1, count)
        print(wrapped(f"Hint {self.hints_shown} of {count}: {self.hints[self.hints_shown - 1]}"))
        if self.hints_shown == count:
            print(f'exercise("{self.number}").solution() shows an answer.')

    def solution(self) -> Any:
        """The cell that answers this exercise in the complete lesson."""
        from kitlib import show

        magic = re.match(r"%%(\w+)", self._model_cell)
        return show.source(without_markers(self._model_cell), magic[1] if magic else "python")

    def for_release(self, version: str | Sequence[str], answer: Callable[..., Any]) -> str:
        """Text for `%%on_release --after` that defines the learner's function in those releases.

        Where it cannot run, this is the model answer, which has a recording. The run says which.
        """
        versions = [version] if isinstance(version, str) else version
        absent = [each for each in versions if not releases.is_installed(each)]
        model = self.model_answer
        own = textwrap.dedent(inspect.getsource(answer))
        if ast.dump(ast.parse(own)) != ast.dump(ast.parse(model)):
            if "raise NotImplementedError" in own:
                print(f"Exercise {self.number} is not finished, so the model answer runs below.")
            elif not absent:
                name = f"{self.answer} = {answer.__name__}"
                return f'print("{self.headings[0]}")\n{source_with_helpers(answer)}\n{name}'
            else:
                installs = "; ".join(f"releases.install({each!r})" for each in absent)
                print(
                    wrapped(
                        f"torch {absent[0]} is not installed, so the next cell shows a recording "
                        f"of the model answer to {self.number}, and not yours. To try yours for "
                        "real, run this in a cell, then this cell again:\n"
                        f"    from kitlib import releases; {installs}"
                    )
                )
        return f'print("{self.headings[1]}")\nimport torch\n{model}'

    @functools.cached_property
    def _cells_up_to_check(self) -> list[Any]:
        lesson = self.notebook or catalog.find(self.number.partition(".")[0]).notebook
        notebook = pack.read(paths.NOTEBOOKS / f"{lesson}.ipynb")
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        return cells[: (self.position_in(pack.code_cells(notebook)) or 0) + 1]

    @property
    def _model_cell(self) -> str:
        sources = (cell.source for cell in reversed(self._cells_up_to_check))
        return next(source for source in sources if "BEGIN SOLUTION" in source)

    @property
    def model_answer(self) -> str:
        """The code that answers this exercise in the complete lesson, without its check."""
        return without_markers(self._model_cell).partition("\n\n\nexercise(")[0]

    def _is_stub(self, text: str) -> bool:
        cell = self._model_cell
        return cell.startswith("%%") and is_untouched(text, cell.partition("\n")[2])

    def position_in(self, cells: Sequence[str]) -> int | None:
        """The last cell that checks this exercise."""
        checks = re.compile(rf"exercise\(\s*[\"']?{re.escape(self.number)}[\"']?\s*\)\.check\(")
        return max((i for i, cell in enumerate(cells) if checks.search(cell)), default=None)


@dataclass(kw_only=True)
class Predict(Exercise):
    right: str
    explanations: Mapping[str, str]  # by letter
    answer: str = "prediction"

    def verify(self, answer: Any, *more: Any) -> str:
        letter = str(answer).strip(" ().").lower()
        if letter not in self.explanations:
            raise Wrong(f"Answer with one of {list(self.explanations)}, in quotes.")
        if letter != self.right:
            raise Wrong(self.explanations[letter])
        return self.explanations[letter]


@dataclass(kw_only=True)
class FindIt(Exercise):
    """The learner names where the fault is, and hears what the evidence says of that place.

    Each key lists the names that one place goes by, with spaces between them.
    """

    right: str  # a key of `evidence`
    evidence: Mapping[str, str]
    wanted: str  # what kind of name is asked for, and where to look for it
    around: str = ""  # the names of what holds the right place, which an answer may give too
    answer: str = "suspect"
    edition: int = 3

    def verify(self, answer: Any, *more: Any) -> str:
        name = str(getattr(answer, "__qualname__", answer))
        guesses = guesses_in(name, self.evidence, self.around)
        if len(guesses) > 1:
            raise Wrong(f"That reads as more than one guess. Give one name alone. {self.wanted}")
        place = guesses[0] if guesses else None
        if place is None:
            raise Wrong(f"Nothing in the evidence points to {name!r}. {self.wanted}")
        if place != self.right:
            raise Wrong(self.evidence[place])
        return self.evidence[place]


@dataclass(kw_only=True)
class WriteTheFix(Exercise):
    checker: Callable[..., str | Feedback]
    builds_on: Exercise | None = None  # an earlier exercise, whose answer this one's may call

    def verify(self, answer: Any, *more: Any) -> str | Feedback:
        try:
            return self.checker(answer, *more)
        except Exception as error:
            earlier = self.builds_on
            if not earlier or not _reached_stub(error, earlier.answer):
                raise
        # The learner has skipped the earlier exercise, which says nothing of this answer.
        model: dict[str, Any] = {}
        exec(earlier.model_answer, model)
        names = answer.__globals__ | {earlier.answer: model[earlier.answer]}
        with_model = FunctionType(answer.__code__, names, None, None, answer.__closure__)
        passed = self.checker(with_model, *more)
        return f"{passed}\nExercise {earlier.number} is not finished, so its model answer stood in."


def _reached_stub(error: Exception, function: str) -> bool:
    stubs = filter(is_stub_error, causes(error))
    return any(traceback.extract_tb(stub.__traceback__)[-1].name == function for stub in stubs)


@dataclass(kw_only=True)
class WriteTheTest(Exercise):
    """The learner's test takes an implementation. It must pass the fix and fail each fault."""

    fixed: Callable[..., torch.Tensor]
    faults: Mapping[str, Callable[..., torch.Tensor]]  # by what is wrong; the original bug first

    headings = "Tried by your own test:", "Tried by the model test:"

    def verify(self, answer: Any, *more: Any) -> str:
        false_alarm = _failure(answer, self.fixed)
        faults = {} if false_alarm else self.faults
        missed = [fault for fault, code in faults.items() if not _failure(answer, code)]
        # Again at the end, or a test that passes only the first time would catch everything.
        if false_alarm := false_alarm or _failure(answer, self.fixed):
            message = f"Your test fails on the correct code, with {describe(false_alarm)}"
            line = learners_line(traceback.walk_tb(false_alarm.__traceback__))
            advice = advice_on(f"{message}\n{line}")
            raise Wrong("\n".join(filter(None, [message, line, advice]))) from false_alarm
        if missed:
            caught = (
                f"Your test caught {len(self.faults) - len(missed)} of {len(self.faults)} faults."
            )
            if len(missed) == len(self.faults):
                caught += " (A test fails by raising: use assert, not return.)"
            raise Wrong("\n  - ".join([f"{caught} It still passes code that:", *missed]))
        return f"Your test passes the fix and catches all {len(self.faults)} faults."

    def must_fail(self, test: Callable[..., Any], code: Callable[..., Any], *, on: str) -> None:
        """Run the learner's test on code that has the bug, and say whether it saw the bug."""
        if failure := _how_it_fails(test, code):
            print(f"\N{CHECK MARK} Your test fails on {on}, as it should.\n{failure}")
        else:
            print(
                wrapped(
                    f"\N{BALLOT X} Your test passes on {on}, so it proves nothing yet. Either its "
                    "inputs do not reach the bug, or this release of PyTorch has fixed it."
                )
            )

    def must_pass(self, test: Callable[..., Any], code: Callable[..., Any], *, on: str) -> None:
        """Run the learner's test on their fix, and say whether it passed."""
        if failure := _how_it_fails(test, code):
            print(f"\N{BALLOT X} Your test fails on {on}.\n{failure}")
        else:
            print(f"\N{CHECK MARK} Your test passes on {on}.")


def _how_it_fails(test: Callable[..., Any], code: Callable[..., Any]) -> str | None:
    """The test's error and its line. There is no time limit, since `code` may compile."""
    error = _failure(test, code, contextlib.nullcontext)
    if error is None:
        return None
    if is_unfinished(error) or why_unavailable(error):  # that says nothing of the bug
        raise error
    frames = traceback.walk_tb(error.__traceback__)
    line = learners_line(f for f in frames if f[0].f_code is getattr(test, "__code__", None))
    line = re.sub(r", in \w+", "", line, count=1)  # the learner knows which function that is
    return textwrap.indent(f"{line}\n{wrapped(describe(error))}".strip(), "  ")


def _failure(
    test: Callable[..., Any], code: Callable[..., torch.Tensor], limit: Callable = time_limit
) -> Exception | None:
    def under_test(*args: Any, **kwargs: Any) -> torch.Tensor:  # every version looks the same
        return code(*args, **kwargs)

    forget_prints()
    with torch.random.fork_rng(devices=[]):  # the same random inputs for each version
        torch.manual_seed(0)
        try:
            with limit():
                test(under_test)
        except (KeyboardInterrupt, TooSlow):
            raise
        except BaseException as error:  # pytest.raises fails with a BaseException
            return error if isinstance(error, Exception) else AssertionError(str(error))
    return None
