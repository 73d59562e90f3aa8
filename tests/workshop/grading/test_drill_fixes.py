"""Drills are handed in, made again from their seeds, and marked."""

import csv
import json
import shutil
import zipfile

import pytest

from kitlib.workshop import drills, hand_in
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading import gradebook, reviews
from kitlib.workshop.grading.marks import Mark
from kitlib.workshop.grading.submissions import grade
from tests.workshop.grading.student_work import zipped


def record(seed, hints=0, **more):
    return json.dumps({"seed": seed, "stage": "dynamo", "level": "easy", "hints": hints, **more})


def test_each_drill_has_a_column_and_its_hints_are_told(tmp_path, monkeypatch):
    def review(workers, diff, reviewer):
        return Mark(Status(diff.path.read_text()), "Why."), False

    monkeypatch.setattr(reviews, "review", review)
    ann = {
        **{"a.drill.json": record("x", 2), "a.diff": "failed", "a (2).diff": "passed"},
        **{"again.drill.json": record("x", 1), "again.diff": "failed"},
        **{"b.drill.json": record("y", 3, revealed=True), "b.diff": "failed"},
        **{"c.drill.json": record("z"), "d.drill.json": "{"},
    }
    zipped(tmp_path / "class" / "ann.zip", ann)
    zipped(tmp_path / "class" / "bo.zip", {"mask.drill.json": record("z"), "mask.diff": "passed"})
    ann, bo = book = grade(tmp_path / "class", drills=True, challenges=["mask"])
    assert list(ann.marks.values()) == ["missing", "passed", "failed", "not attempted", "corrupt"]
    assert list(bo.marks.values()) == ["missing", "passed", *["not set"] * 3]
    note = "drill 2 is b (seed y, dynamo, easy), with hints used: 3, and the answer revealed"
    assert note in ann.notes
    gradebook.write_csv(book, tmp_path / "marks.csv")
    table = csv.DictReader((tmp_path / "marks.csv").read_text("utf-8-sig").splitlines())
    assert [(row["drill 1"], row["hints"]) for row in table] == [("passed", "5"), ("passed", "0")]
    assert list(grade(tmp_path / "class", challenges=["mask"])[0].marks) == ["mask"]


@pytest.mark.slow
def test_a_real_drill_from_the_lab_to_its_mark(tmp_path):
    (tmp_path / "class").mkdir()
    (tmp_path / "lab" / "exercises").mkdir(parents=True)
    drill = drills.new(tmp_path / "lab" / "exercises" / "mine", "a", "meta")
    drill.hint()
    name = f"torch/{drill.fault.file}"
    for student in ("Bo", "Ann"):
        if student == "Bo":
            with (drill.folder / name).open("a") as file:
                file.write("# I looked here.\n")
        else:
            shutil.copyfile(f"{drill.copy.origin.folder}/{drill.fault.file}", drill.folder / name)
        hand_in(student, tmp_path / "lab")
        shutil.move(tmp_path / "lab" / f"{student} hand-in.zip", tmp_path / "class")
    with zipfile.ZipFile(tmp_path / "class" / "Bo hand-in.zip") as archive:
        assert drill.fault.function.encode() not in archive.read("exercises/mine.drill.json")
    ann, bo = grade(tmp_path / "class", drills=True)
    assert (ann.marks, ann.hints) == ({"drill 1": "passed"}, 1), ann.notes
    assert bo.marks == {"drill 1": "failed"}
    assert "The symptom still shows" in " ".join(bo.notes)
