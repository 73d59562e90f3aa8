"""The cells of notebooks 07 and 08 that act on a learner's own patch. Run All passes over them."""

from pathlib import Path

import pytest

from kitlib import paths
from kitlib.diagnose import check_file
from kitlib.errors import KitError
from kitlib.patch import Edit
from kitlib.review import runners
from kitlib.workshop import challenge
from kitlib.workshop.challenges import LiveBug, workbench
from kitlib.workshop.publish import pack

LOWERING = "torch/_inductor/lowering.py"
NO_EDIT = "No saved edit was found"


class Learner:
    """Runs a notebook's cells, which are named by their ids, in the current folder."""

    def __init__(self, notebook, capsys):
        self.cells = {cell.id: cell.source for cell in pack.read(paths.NOTEBOOKS / notebook).cells}
        self.names, self.capsys = {"display": print}, capsys
        self.run("imports")

    def run(self, cell, **typed):
        """What the cell prints, once its empty strings are filled in with `typed`."""
        code = self.cells[cell].replace("%load_ext kitlib", "")
        for name, value in typed.items():
            assert f'{name} = ""' in code
            code = code.replace(f'{name} = ""', f"{name} = {value!r}")
        exec(code, self.names)
        return " ".join(self.capsys.readouterr().out.split())


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(folder):
    files = [path for path in folder.rglob("*") if "__pycache__" not in path.parts]
    return {path: path.lstat().st_mtime_ns for path in files if not path.is_dir()}


def test_07_with_no_saved_edit_judges_nothing_and_writes_nothing_to_the_copy(capsys):
    learner = Learner("07_patch_pytorch.ipynb", capsys)
    learner.run("your-copy")
    before = written(Path("pytorch-mask"))
    for cell in ("your-diff", "your-run", "your-test", "your-review", "your-hand-over"):
        assert learner.run(cell) == f"{NO_EDIT} in pytorch-mask. Is the file saved?"
    assert written(Path("pytorch-mask")) == before


@pytest.mark.long
def test_07_never_passes_off_the_kits_patch_as_a_learners_wrong_one(capsys):
    if challenge("mask").mended:
        pytest.skip("this torch has fixed the bug")
    learner = Learner("07_patch_pytorch.ipynb", capsys)
    for cell in ("your-copy", "your-diff", "your-run"):
        learner.run(cell)
    copy = learner.names["mask_copy"]
    copy.edit(Edit(LOWERING, "reduce_any", "to_dtype(", "x = to_dtype(x, torch.uint8)"))
    before = written(copy.folder)
    learner.names["before_and_after"] = lambda copy: ""  # nbval runs it
    shown = learner.run("kits-run")
    assert "not yours" in shown and shown.count("dtype=torch.uint8") == 2
    verdict = learner.run("your-review")
    assert "not fixed" in verdict and f"your patch to {LOWERING}" in verdict
    assert written(copy.folder) == before


@pytest.mark.parametrize(
    ("notebook", "choice", "later"),
    [
        ("07_patch_pytorch.ipynb", "workbench", "workbench-review"),
        ("08_on_your_own.ipynb", "choose", "bench"),
    ],
)
def test_a_mistyped_name_leaves_no_folder_and_no_earlier_choice(notebook, choice, later, capsys):
    learner = Learner(notebook, capsys)
    learner.names |= {"mine": "an earlier copy", "bench": "an earlier bug"}
    with pytest.raises(KitError, match="splitcat"):
        learner.run(choice, name="splitcat")
    assert learner.run(later) == ""
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_08_leads_from_a_symptom_to_a_hand_over(capsys):
    name, function = "multi_margin_of_one_sample", "multi_margin_loss"
    if challenge(name).mended:
        pytest.skip("this torch has fixed the bug")
    learner = Learner("08_on_your_own.ipynb", capsys)
    assert "decompositions.py" not in learner.run("choose", name=name)
    learner.run("suspect")
    assert learner.run("compare").startswith("Write down your suspect")
    learner.run("suspect", my_suspect=function, my_evidence="it makes the input 2-D")
    assert "Among the suspects: it is number" in learner.run("compare")
    assert NO_EDIT in learner.run("diff") and NO_EDIT in learner.run("review")
    assert "Nothing was handed over" in learner.run("hand-over")

    lines = "if target.ndim == 0 and reduction == 0:\n    reduction = 1"
    mine, file = learner.names["bench"].mine, "torch/_decomp/decompositions.py"
    mine.edit(Edit(file, function, "atleast", lines))
    assert f"✓ {name}: fixed" in learner.run("review")
    learner.run("hand-over")
    assert "+        reduction = 1" in Path(f"{name}-pull-request/{name}.diff").read_text("utf-8")
    assert "holds your present patch" in learner.run("hand-over")
    mine.edit(Edit(file, function, "atleast", "# A later thought."))
    assert "is stale" in learner.run("hand-over")


@pytest.mark.parametrize(
    ("suspect", "rank"),
    [
        ("call_method", 1),
        ("DictVariable.call_method", 2),
        ("outer", 3),
        ("inner()", 3),
        ("NoSuchClass.call_method", None),
        ("method", None),
        ("DictVariable", None),
    ],
)
def test_a_suspect_is_confirmed_only_by_its_whole_name(suspect, rank):
    functions = ["ListVariable.call_method", "DictVariable.call_method", "outer.<locals>.inner"]
    assert workbench.rank_of(suspect, functions) == rank


def test_a_trial_file_keeps_its_edits_until_the_program_itself_changes():
    first = workbench._trial_file("mine", "a = 1\n")
    first.write_text(first.read_text() + "b = 2\n")
    assert workbench._trial_file("mine", "a = 1\n") == first
    second = workbench._trial_file("mine", "a = 3\n")
    assert second.read_text().endswith("a = 3\n") and first.read_text().endswith("b = 2\n")


@pytest.mark.long
def test_a_program_that_never_had_a_bug_is_not_called_fixed():
    Path("fine.py").write_text("import torch\nfn = torch.sin\ninputs = lambda: [torch.ones(2)]\n")
    with pytest.raises(KitError, match="gets this program right"):
        workbench.Workbench("fine.py", "dynamo")


@pytest.mark.slow
@pytest.mark.parametrize("difficulty", ["easy", "medium", "hard"])
def test_every_listed_case_fails_in_its_trial_file(difficulty, monkeypatch):
    monkeypatch.setattr(LiveBug, "working_copy", lambda self: None)  # each takes 200 MB
    passing = []
    for row in workbench.open_cases(difficulty):
        bench = workbench.Workbench(row.name)
        if not check_file(bench.trial, routes=bench.route, explain=False).failures:
            passing.append(row.name)
    assert passing == []


@pytest.mark.slow
def test_a_review_in_a_notebook_keeps_its_server_and_hides_no_edit(monkeypatch):
    monkeypatch.setattr(runners, "_in_a_notebook", lambda: True)
    bug = challenge("onnx")
    copy, (fix,) = bug.working_copy(), bug.model_patch
    copy.edit(fix)
    assert bug.check(copy).fixed
    server = runners.Examiner(copy.runner(), bug.routes[0]).python.warm()
    copy.edit(Edit(fix.file, fix.function, "_is_packed_list", "raise ValueError('seen')"))
    assert "seen" in bug.check(copy).reason
    assert runners.Examiner(copy.runner(), bug.routes[0]).python.warm() is server
