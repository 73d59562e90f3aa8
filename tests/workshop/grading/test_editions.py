"""What a student stored with an earlier release keeps its marks."""

import json

import pytest

from kitlib import catalog, paths
from kitlib.workshop.exercises import of_bug
from kitlib.workshop.grading import editions
from kitlib.workshop.grading.submissions import grade
from kitlib.workshop.publish import pack
from tests.released.test_released import NOTEBOOKS
from tests.workshop.grading.student_work import ONE, RIGHT, SETUP, notebook, zipped

FOLDERS = {1: "", 2: "second/", 3: "third/"}  # in NOTEBOOKS
STAMPS = json.loads((paths.DATA / "editions.json").read_bytes())


@pytest.mark.parametrize("edition", FOLDERS)
def test_each_released_lesson_is_known_by_its_cells(edition):
    for bug in catalog.BUGS[:5]:  # those that every release has had
        cells = NOTEBOOKS[FOLDERS[edition] + bug.notebook]
        assert all(map(editions.is_unchanged, cells))
        if cells != pack.code_cells(pack.read(paths.NOTEBOOKS / f"{bug.notebook}.ipynb")):
            assert editions.edition_of(cells, stamp=None) == edition


def test_no_exercise_is_newer_than_today():
    """It would be left out of the total of every student who skipped its lesson."""
    assert max(task.edition for bug in catalog.BUGS for task in of_bug(bug)) <= editions.TODAY


@pytest.mark.usefixtures("marks_without_a_process")
def test_an_older_notebook_is_not_marked_down_for_newer_exercises(tmp_path):
    for edition, lessons in enumerate(STAMPS, 1):
        stamp = {"edition": lessons["01_split_cat"]["edition"]}
        notebook(tmp_path / str(edition) / ONE, SETUP, RIGHT, kitlib=stamp)
    rows = grade(tmp_path, lessons=["1.1", "1.4", "1.5", "2.4", "2.8"])
    assert [list(row.marks.values()) for row in rows] == [
        ["passed", "not set", "not set", "not set", "not set"],
        ["passed", "passed", "not set", "missing", "not set"],
        ["passed", "passed", "passed", "missing", "missing"],
    ]


@pytest.mark.released
@pytest.mark.parametrize(
    ("edition", "marks"),
    [(1, 15), pytest.param(2, 24, marks=pytest.mark.slow), (3, 29)],
)
def test_worked_notebooks_keep_their_marks(edition, marks, tmp_path):
    """They come in a zip as kit 0.2 made it, which has the learner's name only in its own."""
    pytest.importorskip("triton")
    members = {}
    for bug in catalog.BUGS[:5]:  # those that every release has had
        cells = NOTEBOOKS[FOLDERS[edition] + bug.notebook]
        members[f"exercises/{bug.notebook}.ipynb"] = notebook(tmp_path / "a", *cells).read_bytes()
    zipped(tmp_path / "class" / "Ann Lee hand-in.zip", members)
    (row,) = grade(tmp_path / "class")
    assert (row.student, row.passed, row.possible) == ("Ann Lee", marks, marks), row.notes
