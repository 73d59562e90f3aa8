"""The check, tried on real copies of the installed torch with right and wrong patches."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kitlib import catalog, patch, paths
from kitlib.errors import KitError
from kitlib.patch import Edit, installed
from kitlib.workshop import challenge
from kitlib.workshop.challenges import check_diff
from tests.command import kitlib
from tests.unprepared.bugs import BUGS
from tests.workshop.challenges import patches

NAMES = [entry.name for entry in catalog.CHALLENGES]
each_challenge = pytest.mark.parametrize("name", NAMES)
long = pytest.mark.long


def by_cost(name, *more):
    """A whole review in Inductor builds dozens of kernels in each torch, which takes minutes."""
    return pytest.param(name, *more, marks=long if name in ("onnx", "clamp") else pytest.mark.slow)


def state_of_installed():
    files = Path(installed.find().folder).rglob("*")
    return {f: f.stat().st_ctime_ns for f in files if f.is_file() and f.suffix != ".pyc"}


@pytest.fixture(scope="module")
def shared_copy():
    before = state_of_installed()
    with patch.temporary() as copy:
        yield copy
    assert state_of_installed() == before


@pytest.fixture
def copy(shared_copy):
    yield shared_copy
    for file in shared_copy.changed():
        shared_copy.undo(file)


def verdict(copy, name, *edits, **options):
    if not challenge(name).is_alive():
        pytest.skip("the installed torch has fixed this bug")
    copy.edit(*edits)
    return challenge(name).check(copy, **options)


@pytest.mark.slow
@each_challenge
def test_the_untouched_copy_fails(copy, name):
    result = verdict(copy, name)
    assert (result.fixed, result.failed, result.location) == (False, "reported", None)
    assert result.program.script == challenge(name).script
    assert result.patch == "none" and "No saved edit was found" in result.reason


@pytest.mark.parametrize("name", [by_cost(name) for name in NAMES])
def test_the_model_patch_passes(copy, name):
    result = verdict(copy, name, *challenge(name).model_patch)
    assert result.fixed, result
    assert result.patch == "model" and "not your own" in result.reason
    assert min(result.ran["relative"], result.ran["neighbour"]) >= 5
    assert f" {result.ran['neighbour']} neighbours" in result.reason


@pytest.mark.slow
@each_challenge
def test_a_differently_written_patch_passes(copy, name):
    result = verdict(copy, name, patches.OTHER_RIGHT[name])
    assert result.fixed and result.patch == "yours", result


@pytest.mark.slow
@pytest.mark.parametrize("style", patches.MORE_RIGHT)
def test_a_patch_in_yet_another_style_passes(copy, style):
    result = verdict(copy, *patches.MORE_RIGHT[style])
    assert result.fixed, result


@pytest.mark.parametrize(("name", "flaw"), [by_cost(n, x) for n in NAMES for x in patches.WRONG[n]])
def test_a_wrong_patch_fails(copy, name, flaw):
    caught_by, edit = patches.WRONG[name][flaw]
    result = verdict(copy, name, edit)
    print(result)
    assert (result.fixed, result.failed) == (False, caught_by)


@pytest.mark.parametrize(
    "part",
    [
        pytest.param(part, marks=long if part == "its fusion" else pytest.mark.slow)
        for part in patches.SWITCHED_OFF
    ],
)
def test_switching_off(copy, part):
    result = verdict(copy, *patches.SWITCHED_OFF[part])
    assert result.failed == "canary" and part in result.reason, result


@pytest.mark.slow
def test_switching_off_the_fusion_of_updates_in_place(copy):
    edit = Edit("torch/_inductor/scheduler.py", "fusable_weak_dep", "if ", "return False")
    result = verdict(copy, "index_put", edit)
    assert result.failed == "canary" and "loops go from" in result.reason, result


@pytest.mark.slow
def test_the_lines_that_no_program_reached_are_named(copy):
    never = patches.with_a_mask("if self is None:\n    never = 1")
    result = verdict(copy, "onnx", *challenge("onnx").model_patch, never)
    number = (copy.folder / never.file).read_text().partition("never = 1")[0].count("\n") + 1
    assert result.fixed and result.unreached == (f"{never.file}, {number}",)
    assert f"`self is None` was always False ({never.file}, line {number - 1})" in result.one_way


@pytest.mark.slow
@pytest.mark.parametrize("bug", [x for x in BUGS if "half" in x.patches], ids=lambda x: x.name)
def test_half_a_fix_is_refused_with_a_program(copy, bug):
    bug.patches["half"].apply(copy)
    result = verdict(copy, bug.name)
    assert result.failed == "relative" and result.program, result


@long
def test_a_program_of_the_learners_own_counts(copy, tmp_path):
    bug = next(each for each in BUGS if each.name == "onnx_row_mask_scalar")
    (own := tmp_path / "deeper.py").write_text(f"import torch\n{bug.patches['narrow'].shown_by}")
    bug.patches["narrow"].apply(copy)
    result = verdict(copy, bug.name, also=[own])
    assert result.failed == "relative" and "(your program deeper.py)" in result.reason


@long
def test_a_saved_diff_is_never_taken_for_the_patch_in_hand(copy, tmp_path):
    (saved := tmp_path / "onnx.diff").write_text("an earlier try")
    passed = verdict(copy, "onnx", patches.OTHER_RIGHT["onnx"], save_diff=saved)
    assert saved.read_text() == (diff := copy.diff()) and "is saved as" in passed.notes[0]
    assert Path(passed.notes[1].partition("kept in ")[2][:-1]).read_text() == "an earlier try"
    copy.undo(patches.SYMBOLIC)
    failed = verdict(copy, "onnx", save_diff=saved)
    assert saved.read_text() == diff and "not about that file" in repr(failed)


@long
def test_from_a_case_file_to_a_pull_request(copy, tmp_path):
    bug = next(each for each in BUGS if each.name == "onnx_row_mask_scalar")
    if not challenge(bug.case, bug.route).is_alive():
        pytest.skip("the installed torch has fixed this bug")
    command = ("patch", "hand-over", copy.folder, bug.case, out := tmp_path / "out")
    bug.patches["narrow"].apply(copy)
    assert kitlib(*command).returncode == 1 and not out.exists()
    copy.undo(patches.SYMBOLIC)
    bug.patches["right"].apply(copy)
    assert kitlib(*command).returncode == 0
    files = {path.name: path.read_text() for path in out.iterdir()}
    assert files[f"{bug.name}.diff"] == copy.diff()
    assert "FAILED" in files["before.txt"] and "\nOK" in files["after.txt"]
    assert "def observe" not in files[f"test_{bug.name}.py"]
    for kind in ("narrow", "breaking"):
        copy.undo(patches.SYMBOLIC)
        bug.patches[kind].apply(copy)
        assert not copy.run([sys.executable, out / f"test_{bug.name}.py"]).ok, kind
    assert "test/onnx/" in files["README.md"] and "own words" in files["pull_request.md"]
    again = kitlib(*command)
    assert again.returncode == 2 and "exists already" in again.stderr


def test_a_stray_duplicate_stops_the_hand_over(copy, tmp_path):
    shutil.copy(copy.folder / patches.LOWERING, copy.folder / "torch/_inductor/lowering-Copy1.py")
    with pytest.raises(KitError, match=r"new.*torch/_inductor/lowering-Copy1\.py"):
        challenge("mask").hand_over(copy, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_model_patch_gets_a_copy_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path))
    model = challenge("mask").model_copy()
    diff = model.diff()
    model.edit(patches.any_lowering("pass"))
    assert model.folder.is_relative_to(tmp_path) and challenge("mask").model_copy().diff() == diff


@pytest.mark.slow
def test_changing_eager_to_match_the_bug_fails(copy):
    same_bug = "Tensor.any = lambda self, **options: torch.any(self, **options).bool()"
    edit = Edit("torch/_tensor.py", None, "def _convert(", same_bug)
    assert verdict(copy, "mask", edit).failed == "reported"


@long
@pytest.mark.parametrize(
    ("edit", "failed", "words"),
    [
        (Edit(patches.REFS, None, "clamp_ = ", "oops("), "import", "SyntaxError"),
        (patches.in_place("oops"), "reported", "NameError: name 'oops'"),
        (patches.in_place("import ctypes; oops = ctypes.string_at(0)"), "reported", "crashed"),
        (patches.in_place("import time; oops = time.sleep(600)"), "reported", "hangs"),
    ],
    ids=["import", "error", "crash", "hang"],
)
def test_a_broken_patch_is_told_its_line(copy, edit, failed, words):
    result = verdict(copy, "clamp", edit, timeout=20 if words == "hangs" else 60)
    lines = (copy.folder / edit.file).read_text(encoding="utf-8").split("\n")
    number = next(n for n, line in enumerate(lines, 1) if edit.lines in line)
    assert (result.failed, result.location) == (failed, f"{edit.file}, line {number}")
    assert words in result.reason


@long
def test_leaving_early_is_no_pass(copy):
    result = verdict(copy, "clamp", patches.in_place("import os; os._exit(0)"))
    assert not result.fixed and "exited early" in result.reason


@pytest.mark.slow  # grading's test of real diffs goes the same way
def test_from_a_saved_diff(copy, tmp_path):
    copy.edit(*challenge("onnx").model_patch)
    (saved := tmp_path / "onnx.diff").write_text(copy.diff(), newline="\r\n")
    assert check_diff("onnx", saved).fixed
    saved.write_text("I ran out of time.")
    assert check_diff("onnx", saved).failed == "diff"


@pytest.mark.slow
def test_someone_elses_patch_gets_its_counterexample(copy, tmp_path):
    bug = next(each for each in BUGS if each.name == "onnx_row_mask_scalar")
    bug.patches["narrow"].apply(copy)
    (diff := tmp_path / "theirs.diff").write_text(copy.diff())
    (report := tmp_path / "report.md").write_text(f"Wrong:\n```python\n{bug.case.read_text()}```\n")
    done = kitlib("patch", "review", diff, report, "--save", saved := tmp_path / "found.py")
    assert done.returncode == 1 and "theirs.diff changes" in done.stdout, done.stderr
    assert "def fn" in saved.read_text()


@long
def test_a_torch_that_has_fixed_the_bug_says_so(copy):
    copy.edit(*challenge("clamp").model_patch)
    program = "from kitlib.workshop import challenge; print(challenge('clamp').is_alive())"
    assert copy.run([sys.executable, "-c", program]).stdout == "False\n"


def test_the_command_line_from_report_to_verdict(copy, tmp_path):
    repro, failing = tmp_path / "repro.py", tmp_path / "failing.py"
    assert kitlib("patch", "show", "clamp", "--save", repro).returncode == 0
    before = kitlib("patch", "check", copy.folder, "clamp", "--json", "--save", failing)
    found = json.loads(before.stdout)
    if not found["alive"]:
        pytest.skip("the installed torch has fixed this bug")
    assert (before.returncode, found["fixed"]) == (1, False)
    assert found["program"] == failing.read_text() == repro.read_text()
    copy.edit(*challenge("clamp").model_patch)
    assert "meta: raises" in kitlib("patch", "run", copy.folder, "--", "python", repro).stdout


@long
def test_exit_statuses(copy, tmp_path):
    copy.edit(*challenge("onnx").model_patch)
    assert kitlib("patch", "check", copy.folder, "onnx").returncode == 0
    right = paths.DATA / "cases" / "onnx_mask_fill.py"
    for folder, name in [(copy.folder, "nope"), (tmp_path, "onnx"), (copy.folder, right)]:
        done = kitlib("patch", "check", folder, name)
        assert done.returncode == 2 and "Traceback" not in done.stderr


@pytest.mark.slow
@each_challenge
def test_the_saved_script_runs_with_torch_alone(name, tmp_path):
    (tmp_path / "repro.py").write_text(challenge(name).script)
    shown = subprocess.check_output([sys.executable, "repro.py"], cwd=tmp_path, text=True)
    print(shown)
    assert len({line.partition(": ")[0] for line in shown.splitlines() if ": " in line}) == 2


@pytest.mark.slow
def test_an_edited_header_takes_effect(copy):
    program = [sys.executable, "-c", "import torch; torch.compile(torch.neg)(torch.ones(2))"]
    assert copy.run(program, timeout=600).ok
    header = "torch/include/torch/csrc/inductor/cpp_prefix.h"
    copy.edit(Edit(header, None, "#include", "#error edited"))
    assert "#error edited" in copy.run(program, timeout=600).stderr
