"""What a challenge, a case and the list of them show. Nothing is compiled here."""

import ast
import html
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from kitlib import catalog, paths, process
from kitlib.errors import KitError
from kitlib.patch import installed
from kitlib.programs.files.samples import Symptom
from kitlib.programs.files.scripts import Script
from kitlib.review.seen import Role
from kitlib.show.installed import lines_of
from kitlib.workshop import challenge
from kitlib.workshop.challenges import Review, live_bugs, saved_diffs, shipped

NOTEBOOK = paths.NOTEBOOKS / "07_patch_pytorch.ipynb"
each_challenge = pytest.mark.parametrize("name", [entry.name for entry in catalog.CHALLENGES])


def test_each_lesson_has_one_challenge():
    assert [entry.bug for entry in catalog.CHALLENGES] == [bug.name for bug in catalog.BUGS]


@each_challenge
def test_the_script_is_a_case_file_that_needs_no_kit(name):
    names = {getattr(node, "name", None) for node in ast.parse(challenge(name).script).body}
    assert names >= {"fn", "inputs"} and "kitlib" not in challenge(name).script


@each_challenge
def test_hints_narrow_from_the_stage_to_the_file_to_the_function(name):
    stage, file, function, _ = challenge(name).hints
    (edit,) = challenge(name).model_patch
    assert Path(edit.file).name not in stage
    assert Path(edit.file).name in file
    assert edit.function in function


@each_challenge
def test_a_model_patch_quotes_no_line_of_the_function_that_it_fixes(name):
    (edit,) = challenge(name).model_patch
    text = (Path(installed.find().folder).parent / edit.file).read_text(encoding="utf-8")
    first, last = lines_of(edit.function, text)
    lines = (line.strip() for line in text.split("\n")[first - 1 : last])
    theirs = {line for line in lines if " " in line}  # anyone may write `)` or `torch._check(`
    assert not theirs & {edit.anchor, *(line.strip() for line in edit.lines.splitlines())}


def test_hints_come_in_turn_or_by_number(monkeypatch):
    monkeypatch.setattr(mask := challenge("mask"), "hints_shown", 0)
    assert [mask.hint()[5] for _ in range(5)] == list("12344")
    assert mask.hint(2).startswith("Hint 2 of 4.")
    with pytest.raises(KitError, match="from 1 to 4"):
        mask.hint(0)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(KitError, match="split_cat, index_put, mask, onnx, clamp"):
        challenge("worker")


def test_a_mistyped_name_makes_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KitError, match="No challenge or case is called 'splitcat'"):
        challenge("splitcat").working_copy()
    assert not list(tmp_path.iterdir())


def test_a_bad_case_file_or_route_is_named(tmp_path):
    (tmp_path / "broken.py").write_text("def fn(:")
    for file, words in [("broken.py", "not valid Python"), ("gone.py", "Cannot read")]:
        with pytest.raises(KitError, match=words):
            challenge(tmp_path / file)
    with pytest.raises(KitError, match="Eager is the judge"):
        challenge("mask", "eager")


@pytest.mark.parametrize(
    ("file", "route"),
    [
        ("torch/_dynamo/utils.py", "inductor"),
        ("torch/onnx/_internal/torchscript_exporter/utils.py", "onnx-torchscript"),
        ("torch/onnx/_internal/exporter/_core.py", "onnx-dynamo"),
    ],
)
def test_the_edited_files_choose_the_route_of_a_case_file(file, route):
    (sample,) = challenge(paths.DATA / "cases" / "onnx_mask_fill.py").samples([file])
    assert sample.route == route


def test_a_report_is_not_opened_outside_a_sandbox_unasked(tmp_path):
    program = challenge("mask").source
    (report := tmp_path / "report.md").write_text(f"It is wrong.\n\n```python\n{program}```\n")
    with pytest.raises(KitError, match="stranger's code"):
        challenge(report)
    assert challenge(report, unconfined=True).source == program


def test_a_verdict_comes_out_of_the_sandbox_whole(monkeypatch):
    program = Script(challenge("mask").samples()[0], Symptom("dtype", "it is bool"))
    review = Review("mask", False, "Why.", True, Role.RELATIVE, program=program)
    monkeypatch.setattr(saved_diffs, "check_diff", lambda *args, **options: review)
    (text,) = saved_diffs._check("mask", "a.diff", None, [], 60)
    back = saved_diffs._from_plain_data(json.loads(text))
    assert (repr(back), back.program.script) == (repr(review), program.script)


@pytest.fixture
def no_runs(monkeypatch):
    if not shipped.find("mask", challenge("mask").samples()):
        pytest.skip("no verdicts ship for this version")
    monkeypatch.setattr(process, "Child", None)


def test_a_first_list_runs_nothing_and_says_so(no_runs):
    listing = live_bugs()
    assert "ship with the kit" in listing.origin
    assert [row.name for row in listing.rows[:5]] == [entry.name for entry in catalog.CHALLENGES]
    cases = listing.rows[5:]
    assert len(cases) > 20 and all(row.stage and row.difficulty for row in cases)
    assert "index_put_int32" not in [row.name for row in cases]  # every torch here gets it right
    assert "pytorch/pytorch#191499" in repr(listing)


def test_a_case_is_shown_without_a_run(no_runs):
    case = challenge("mask_uint8_min")
    assert "does not do what eager does" in repr(case.report) and "u.min()" in case.script
    with pytest.raises(KitError, match="no model patch"):
        case.solution()
    assert "already fixed" in repr(challenge("index_put_int32").report)


def test_a_shipped_verdict_is_not_used_for_an_edited_case(no_runs):
    (sample,) = challenge("mask").samples()
    assert shipped.find("mask", [replace(sample, source=f"{sample.source}# edited")]) is None


@pytest.mark.parametrize("entry", catalog.CHALLENGES, ids=lambda entry: entry.name)
def test_the_manual_and_the_notebook_have_each_challenge(entry):
    manual = (Path(__file__).parents[3] / "docs" / "patch.md").read_text(encoding="utf-8")
    assert f"| `{entry.name}` | {entry.title}. | {entry.scope} |" in manual
    assert entry.title in NOTEBOOK.read_text(encoding="utf-8")


def test_the_notebook_stores_none_of_the_source_that_it_shows():
    text = (Path(installed.find().folder) / "_inductor" / "lowering.py").read_text(encoding="utf-8")
    first, last = lines_of("reduce_any", text)
    stored = html.unescape(re.sub("<.*?>", "", NOTEBOOK.read_text(encoding="utf-8")))
    stored = stored.replace("\\", "")
    assert [line for line in text.split("\n")[first - 1 : last] if line.strip() in stored] == []
