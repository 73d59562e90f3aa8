"""The learner names the fault before the lesson does, and sees their own test fail on it."""

import itertools
import re

import pytest
import torch

from kitlib import catalog, paths
from kitlib.bugs import clamp_structured, split_cat
from kitlib.errors import Unavailable
from kitlib.workshop import exercise
from kitlib.workshop.exercises import of_bug
from kitlib.workshop.exercises.kinds import FindIt, Status, WriteTheTest
from kitlib.workshop.exercises.portable_source import source_with_helpers
from kitlib.workshop.publish import pack
from tests.workshop.exercises.answers import TASKS, model, run_cell
from tests.workshop.exercises.test_other_styles import ANSWERS

each_bug = pytest.mark.parametrize("bug", catalog.BUGS, ids=lambda bug: bug.name)
each_search = pytest.mark.parametrize(
    "task", [task for task in TASKS if isinstance(task, FindIt)], ids=lambda task: task.number
)


def cells_of(bug):
    return pack.read(paths.NOTEBOOKS / f"{bug.notebook}.ipynb").cells


def the(kind, bug):
    (task,) = (task for task in of_bug(bug) if isinstance(task, kind))
    return task


@each_search
def test_each_suspect_is_told_its_own_evidence(task):
    for place, evidence in task.evidence.items():
        for name in place.split():
            feedback = task.judge(name)
            assert feedback.message == evidence, name
            assert (feedback.status is Status.PASSED) == (place == task.right)


@each_search
def test_a_guess_or_a_list_of_guesses_does_not_pass(task):
    right, wrong = (place.split()[0] for place in list(task.evidence)[:2])
    assert right in task.right
    guesses = ["", 3, "relu", [wrong, right]]
    for other, between in itertools.product([wrong, "relu"], [" or ", ", ", "/", " | ", "; "]):
        guesses += [between.join([other, right]), between.join([right, other])]
    for guess in guesses:
        feedback = task.judge(guess)
        assert feedback.status is Status.FAILED, guess
        assert task.wanted in feedback.message


@pytest.mark.parametrize("number", ["1.5", "1.6", "2.9", "3.6", "4.6", "5.7"])
def test_nothing_that_a_student_sees_unfolded_names_the_fault(number, tmp_path):
    task = exercise(number)
    pack.write(tmp_path, solutions=False)
    cells = pack.read(tmp_path / f"{catalog.find(number[0]).notebook}.ipynb").cells
    name = task.right.split()[0]
    for cell in cells:
        if name in cell.source:
            assert "<details>" in cell.source or cell.metadata.jupyter.source_hidden
    assert name not in (paths.DATA / "symptoms" / f"{catalog.find(number[0]).name}.py").read_text()


@each_bug
def test_the_search_comes_before_the_cause_and_the_optional_parts_come_last(bug):
    text = "\n".join(cell.source for cell in cells_of(bug) if cell.cell_type == "markdown")
    headings = re.findall(r"(?m)^## (.*)", text)
    end = headings.index("Takeaways") + 1
    assert headings[:3] == ["Reproduce", "Find it", "The cause"]
    assert [h.endswith("(optional)") for h in headings] == [i >= end for i in range(len(headings))]


@each_bug
def test_the_stored_symptom_fails_and_then_the_fix_ends_it(bug):
    runs = [c for c in cells_of(bug) if c.cell_type == "code" and "hunt.run(" in c.source]
    first, last = (cell.outputs[-1].data["text/plain"] for cell in (runs[0], runs[-1]))
    assert "status 1" in first and "succeeded" in last


@each_bug
def test_the_learner_writes_code_before_the_prediction(bug):
    first = next(cell for cell in cells_of(bug) if "BEGIN SOLUTION" in cell.source)
    assert first.source.startswith("def ")


@each_bug
def test_the_stored_proof_fails_on_the_bug_and_then_passes(bug):
    outputs = [output for cell in cells_of(bug) for output in cell.get("outputs", [])]
    lines = "".join(output.get("text", "") for output in outputs).splitlines()
    verdicts = [line for line in lines if line[1:].startswith(" Your test")]
    assert all(line.startswith("✓") for line in verdicts)
    assert "fails on" in verdicts[0] and "passes on" in verdicts[-1]


@each_bug
def test_a_proof_that_shows_nothing_is_not_called_one(bug, capsys):
    task = the(WriteTheTest, bug)
    test, original = run_cell(task.number, model(task.number)), next(iter(task.faults.values()))
    task.must_fail(test, task.fixed, on="the bug")
    assert capsys.readouterr().out.startswith("✗ Your test passes on the bug")
    task.must_pass(test, original, on="your fix")
    assert capsys.readouterr().out.startswith("✗ Your test fails on your fix.\n  Line ")


def test_a_stub_or_a_missing_compiler_is_not_taken_for_the_bug():
    def no_compiler(*args):
        raise Unavailable("No C++ compiler was found.")

    task = exercise("3.3")
    with pytest.raises(Unavailable):
        task.must_fail(run_cell("3.3", model("3.3")), no_compiler, on="the bug")
    stub = run_cell("3.3", "def test_pick(compiled_pick):\n    raise NotImplementedError")
    with pytest.raises(NotImplementedError):
        task.must_fail(stub, task.fixed, on="the bug")


@pytest.mark.long
def test_a_test_on_dim_0_fails_on_the_real_inductor_too(capsys):
    (cell,) = (c for c in cells_of(catalog.BUGS[0]) if c.source.startswith("def compiled_split"))
    names = {"torch": torch}
    exec(cell.source.partition("\nwith ")[0], names)
    with split_cat.reintroduced():
        test = run_cell("1.3", ANSWERS["1.3"][0])
        exercise("1.3").must_fail(test, names["compiled_split_cat"], on="the bug")
    said = capsys.readouterr().out
    assert said.startswith("✓") and "assert result.tolist() ==" in said


def test_the_old_variants_have_the_fault_in_the_functional_one_alone():
    x, lo = torch.tensor([0, 1]), torch.tensor([0.5, 0.5])
    with clamp_structured.old_variants():
        with pytest.raises(RuntimeError, match="can't be cast"):
            x.clamp(min=lo)
        assert lo.clamp(max=lo.double()).dtype == torch.float32
        assert torch.clamp(x, lo, out=torch.empty(0)).tolist() == [0.5, 1]
        assert x.float().clamp_(max=lo).tolist() == [0, 0.5]
    assert x.clamp(min=lo).tolist() == [0.5, 1]


def test_a_test_takes_the_notebooks_tensors_to_an_old_release():
    cell = "a = torch.tensor([[torch.nan], [-torch.inf]]).double()\ndef test_pick(_):\n    return a"
    test, names = run_cell("3.3", cell), {}
    exec(source_with_helpers(test), names)
    torch.testing.assert_close(names["test_pick"](None), test(None), equal_nan=True)
