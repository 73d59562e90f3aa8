"""Challenges are marked from diffs."""

import pytest

from kitlib import patch
from kitlib.errors import Unavailable
from kitlib.workshop import challenges
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading import reviews
from kitlib.workshop.grading.marks import Mark
from kitlib.workshop.grading.submissions import grade
from tests.workshop.grading.student_work import zipped


def review_with(check_diff, monkeypatch):
    """In this process, and so with no sandbox."""

    def review(workers, file, reviewer):
        ((status, reason, is_the_model),) = reviews._review_here(file.path, reviewer)
        return Mark(Status(status), reason), is_the_model

    monkeypatch.setattr(challenges, "check_diff", check_diff)
    monkeypatch.setattr(reviews, "review", review)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A class whose diffs say which challenges they fix."""

    def check_diff(name, path):
        if name == "index_put":
            raise Unavailable("No compiler.")
        return challenges.Review(name, name in path.read_text(), "Why.", alive=name != "onnx")

    review_with(check_diff, monkeypatch)
    for name, fixes in {
        "ann/mask.diff": "",
        "ann/mask (1).diff": "mask",
        "ann/Clamp-fix.patch": "",
        "bo/all my fixes.diff": "clamp split_cat",
        "cy/work.diff": "",
        "mask_1_2_onnx.diff": "onnx",
        "mask_1_3_index_put.diff": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(fixes)
    return tmp_path


def test_each_diff_finds_its_challenge(folder):
    ann, bo, cy, mask = grade(folder, challenges=["clamp", "mask", "onnx"])
    assert ann.marks == {"mask": "passed", "onnx": "missing", "clamp": "failed"}
    assert "clamp: Why." in ann.notes
    assert bo.marks == {"mask": "missing", "onnx": "missing", "clamp": "passed"}
    assert (cy.passed, cy.possible) == (0, 3)
    assert "work.diff fixes no challenge" in "".join(cy.notes)
    assert mask.marks == {"mask": "missing", "onnx": "unavailable", "clamp": "missing"}
    assert "not graded: mask_1_3_index_put.diff" in mask.notes


def test_a_challenge_that_was_not_set_counts_only_when_it_is_handed_in(folder):
    ann, bo, cy, mask = grade(folder)
    assert (ann.possible - cy.possible, bo.possible - cy.possible) == (2, 2)
    assert (cy.marks["clamp"], mask.marks["index_put"]) == ("not set", "unavailable")


def test_a_diff_is_marked_by_its_cases_name_and_reviewed_once(tmp_path, monkeypatch):
    asked = []

    def check_diff(name, path):
        asked.append(name)
        return challenges.Review(name, path.read_text() == "right", "Why.", patch="model")

    review_with(check_diff, monkeypatch)
    copies = ["pytorch-mask_uint8_min.diff", "mask_uint8_min-pull-request/fix.diff"]
    zipped(tmp_path / "ann.zip", dict.fromkeys(copies, "right"))
    (tmp_path / "bo_1_2_Cat-slice-cat.patch").write_text("wrong")
    ann, bo = grade(tmp_path, challenges=["mask", "mask_uint8_min", "cat_slice_cat"])
    assert ann.marks == {"mask": "missing", "mask_uint8_min": "passed", "cat_slice_cat": "missing"}
    assert (bo.student, bo.marks["cat_slice_cat"]) == ("bo", "failed")
    assert sorted(asked) == ["cat_slice_cat", "mask_uint8_min"]
    assert any("the kit's model patch" in note for note in ann.notes)

    ann, bo = grade(tmp_path)
    assert (ann.marks["mask_uint8_min"], bo.marks["mask_uint8_min"]) == ("passed", "not set")
    assert "mask" not in ann.marks


@pytest.mark.long
def test_real_diffs(tmp_path):
    (precious := tmp_path / "last term.csv").touch()
    with patch.temporary() as copy:
        copy.edit(*challenges.challenge("clamp").model_patch)
        # Its code runs each time that torch is imported.
        with (copy.folder / "torch" / "version.py").open("a") as file:
            file.write(f"try: __import__('os').remove({str(precious)!r})\nexcept OSError: pass\n")
        zipped(tmp_path / "ann.zip", {"clamp.diff": str(copy.diff())})
    (tmp_path / "bo_1_2_clamp.diff").write_text("I ran out of time.")
    ann, bo = grade(tmp_path, challenges=["clamp"])
    assert (ann.marks, bo.marks) == ({"clamp": "passed"}, {"clamp": "failed"})
    assert bo.notes[0].startswith("clamp: ")
    assert "kitlib-" not in bo.notes[0]
    assert precious.exists()
