"""Reading what a class handed in."""

import os

import pytest

from kitlib.errors import KitError
from kitlib.workshop.grading import files
from tests.workshop.grading.student_work import ONE, zipped


def test_zips_are_folders(tmp_path):
    inner = zipped(tmp_path / "inner.zip", {ONE: "", f"__MACOSX/._{ONE}": ""}).read_bytes()
    zipped(tmp_path / "class" / "ann.ZIP", {f"lab\\lessons\\{ONE}": "", "../../out.txt": ""})
    zipped(tmp_path / "class" / "bo" / "work.zip", {"again.zip": inner})
    zipped(tmp_path / "class" / "submissions.zip", {"cy_1_2_a.zip": inner, f"di_3_4_{ONE}": ""})
    (scratch := tmp_path / "a" / "b").mkdir(parents=True)
    found = files.handed_in(tmp_path / "class", scratch)
    assert [str(file.shown) for file in found] == [
        *(f"ann.ZIP/lab/lessons/{ONE}", "ann.ZIP/out.txt", f"bo/work.zip/again.zip/{ONE}"),
        *(f"submissions.zip/cy_1_2_a.zip/{ONE}", f"submissions.zip/di_3_4_{ONE}"),
    ]
    assert all(file.path.resolve().is_relative_to(scratch) for file in found)


def test_what_cannot_be_opened_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_ZIP_BYTES", 100)
    zipped(tmp_path / "class" / "ann" / "big.zip", {ONE: "x" * 101})
    (tmp_path / "class" / "ann" / "cut.zip").write_text("PK")
    (tmp_path / "class" / "ann" / "loop").symlink_to(tmp_path)
    (tmp_path / "class" / "ann" / "stolen.txt").symlink_to(__file__)
    os.mkfifo(tmp_path / "class" / "ann" / ONE)
    found = files.handed_in(tmp_path / "class", tmp_path)
    reasons = ["not a regular file", "it holds over", "not a zip file", "is a link", "is a link"]
    assert all(reason in file.problem for reason, file in zip(reasons, found, strict=True))


def test_a_class_that_cannot_be_read_is_refused(tmp_path):
    with pytest.raises(KitError, match="is empty"):
        files.handed_in(tmp_path, tmp_path)
    with pytest.raises(KitError, match="not a folder or a zip"):
        files.handed_in(tmp_path / "none", tmp_path)
    (tmp_path / "class.zip").write_text("PK")
    with pytest.raises(KitError, match="cannot be opened"):
        files.handed_in(tmp_path / "class.zip", tmp_path)
