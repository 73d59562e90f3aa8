import json

import nbformat
import pytest

from kitlib import paths
from kitlib.workshop import lab
from kitlib.workshop.publish import pack
from tests.command import kitlib


def test_the_student_pack_has_no_solution_and_no_output(tmp_path):
    assert kitlib("workshop", tmp_path / "é é").returncode == 0
    assert len(pack.primers()) == 4
    for lesson in pack.notebooks():
        notebook = pack.read(tmp_path / "é é" / lesson.relative_to(paths.NOTEBOOKS))
        nbformat.validate(notebook)
        assert "SOLUTION" not in json.dumps(notebook)
        assert not any(cell.get("outputs") for cell in notebook.cells)


def test_what_gives_an_exercise_away_is_folded_for_students_only(tmp_path):
    pack.write(tmp_path / "exercises", solutions=False)
    pack.write(tmp_path / "lessons", solutions=True)
    student, solved = (
        pack.read(tmp_path / folder / "01_split_cat.ipynb").cells
        for folder in ("exercises", "lessons")
    )
    (cause,) = (cell.source for cell in student if "a set has no order" in cell.source)
    assert cause.startswith("## The cause\n\n<details><summary><b>Open this after exercise 1.6.")
    (drawing,) = (cell for cell in student if cell.source.startswith("show.pieces"))
    assert drawing.metadata.jupyter.source_hidden
    assert not any("<details>" in cell.source or "jupyter" in cell.metadata for cell in solved)


@pytest.mark.parametrize(
    ("source", "stub"),
    [
        ('### BEGIN SOLUTION\nguess = "b"\n### END SOLUTION\nuse()', "guess = ..."),
        ("def f():\n    ### BEGIN SOLUTION\n    return 1\n    ### END SOLUTION", "    raise Not"),
        ("{\n  // ### BEGIN SOLUTION\n  return 1;\n  // ### END SOLUTION\n}", "  // Your code"),
        ('# ### BEGIN SOLUTION\nlook("b")\n# ### END SOLUTION', "# Your code here."),
    ],
)
def test_each_kind_of_solution_gets_its_stub(source, stub):
    stubbed = pack.without_solutions(source)
    assert stub in stubbed
    assert "return 1" not in stubbed
    assert '"b"' not in stubbed


def test_a_learners_files_are_never_overwritten(tmp_path):
    assert lab.prepare(tmp_path) == []
    worked, older, broken, deleted = sorted((tmp_path / "exercises").iterdir())[1:5]
    worked.write_text(worked.read_text().replace("prediction = ...", "prediction = 'a'"))
    older.write_text(older.read_text().replace('"edition": "', '"edition": "old'))
    broken.write_text("{")
    deleted.unlink()
    before = {path: path.read_bytes() for path in (worked, older, broken)}

    assert lab.prepare(tmp_path) == [older, broken]
    assert {path: path.read_bytes() for path in before} == before
    assert deleted.exists()
    assert "older than the installed kit" in kitlib("workshop", tmp_path / "exercises").stdout


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = kitlib("workshop", tmp_path / "file")
    assert (done.returncode, done.stderr[:20]) == (2, "kitlib: Cannot write")


def test_lab_is_on_loopback_unless_told_otherwise(tmp_path):
    assert "--ServerApp.ip=127.0.0.1" in lab.command(tmp_path, ["--no-browser"])
    assert [word for word in lab.command(tmp_path, ["--ip=::1"]) if "ip=" in word] == ["--ip=::1"]


def test_lab_lands_in_the_exercises(tmp_path):
    assert "--LabApp.default_url=/lab/tree/exercises/00_start_here.ipynb" in lab.command(
        tmp_path, []
    )
