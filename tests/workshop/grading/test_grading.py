"""Whole classes, from their files to the table."""

import csv
import signal
import time

import nbformat
import psutil
import pytest
from typer.testing import CliRunner

from kitlib import catalog
from kitlib.cli import app
from kitlib.errors import KitError
from kitlib.process.confinement import linux, macos
from kitlib.workshop import lab
from kitlib.workshop.exercises import exercise, of_bug
from kitlib.workshop.grading import gradebook
from kitlib.workshop.grading.submissions import grade
from kitlib.workshop.publish import pack
from tests.command import ends, kitlib, started
from tests.workshop.grading.student_work import (
    ONE,
    RIGHT,
    SETUP,
    UNTOUCHED,
    WRONG,
    notebook,
    zipped,
)

TASKS = [task for bug in catalog.BUGS for task in of_bug(bug)]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def test_an_untidy_class(tmp_path):
    folder = tmp_path / "the class"
    right = notebook(folder / "Zoë [bold]" / ONE, SETUP, RIGHT).read_bytes()
    pack.write(folder / "exercises", solutions=False)
    lab.prepare(folder / "=1+1")  # its lessons/ has the solutions
    notebook(folder / "twice" / ONE, SETUP, UNTOUCHED)
    notebook(folder / "twice" / "01_split_cat (1).ipynb", SETUP, RIGHT)
    notebook(folder / "colab" / "Copy of 01_split_cat.ipynb", SETUP, RIGHT)
    notebook(folder / "wrong" / ONE, SETUP, WRONG)
    zipped(folder / "zipped.zip", {"hw.ipynb": b"\xef\xbb\xbf" + right.replace(b"\n", b"\r\n")})
    notebook(folder / f"late_LATE_1_2_{ONE}", SETUP, "import my\nexercise('1.1').check(my.B)")
    (folder / "late_LATE_1_3_my.py").write_text("B = 'b'")
    notebook(folder / "cut" / ONE).write_text('{"cells": [')
    notebook(folder / "pdf" / "answers.pdf")
    (folder / "roster.xlsx").touch()

    words = ["grade", str(folder), "--lessons", "1.1", "--csv", str(tmp_path / "marks.csv")]
    table = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    rows = read_csv(tmp_path / "marks.csv")
    assert list(rows["cut"]) == ["student", "1.1", "passed", "possible", "notes"]
    assert {student: row["1.1"] for student, row in rows.items()} == {
        **dict.fromkeys(["Zoë [bold]", "twice", "colab", "zipped", "late"], "passed"),
        **{"'=1+1": "not attempted", "wrong": "failed", "cut": "corrupt", "pdf": "missing"},
    }
    for student, note in {
        "'=1+1": f"holds the solutions: lessons/ ({len(pack.notebooks())} files)",
        "twice": f"graded 01_split_cat (1).ipynb (1 passed) and not {ONE} (0)",
        "zipped": "renamed to hw.ipynb",
        "late": "came in late",
        "wrong": "1.1: " + " ".join(exercise("1.1").judge("a").message.split()),
        "cut": "is corrupt",
        "pdf": "not graded: answers.pdf",
    }.items():
        assert note in rows[student]["notes"]
        assert note in table
    assert rows["Zoë [bold]"]["notes"] == ""
    assert "Zoë [bold]" in table
    assert f"exercises/{ONE}" in table.splitlines()[-1]
    assert "roster.xlsx" in table.splitlines()[-1]


def test_a_system_with_no_confinement_is_refused(tmp_path, monkeypatch):
    notebook(tmp_path / ONE, SETUP, RIGHT)
    monkeypatch.setattr(linux, "why_not", lambda: "it is too old")
    monkeypatch.setattr(macos, "why_not", lambda: "it is too old")
    words = ["grade", str(tmp_path), "--lessons", "1.1"]
    assert "add --unconfined" in str(CliRunner().invoke(app, words).exception)
    assert "1/1" in CliRunner().invoke(app, [*words, "--unconfined"]).stdout


@pytest.mark.parametrize("choice", [{"lessons": [9]}, {"lessons": ["1.99"]}, {"challenges": ["x"]}])
def test_what_cannot_be_set_is_refused(tmp_path, choice):
    with pytest.raises(KitError, match=r"Choose from|There are"):
        grade(tmp_path, **choice)


def test_an_existing_csv_is_refused_before_any_grading(tmp_path):
    (tmp_path / "marks.csv").write_text("mine")
    done = kitlib("grade", tmp_path, "--csv", tmp_path / "marks.csv")
    assert (done.returncode, (tmp_path / "marks.csv").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    "number",
    [
        pytest.param(signal.SIGTERM, marks=pytest.mark.long),
        pytest.param(signal.SIGKILL, marks=pytest.mark.long),
        pytest.param(signal.SIGINT, marks=pytest.mark.slow),
    ],
)
def test_a_grading_that_is_killed_leaves_no_process(tmp_path, number):
    # The student's own child is in a session of its own, where no signal to a group would reach it.
    hang = "import os, time\nif not os.fork():\n os.setsid(); open('began', 'w')\ntime.sleep(600)"
    notebook(tmp_path / "class" / ONE, SETUP, hang, RIGHT)
    grading = started("grade", tmp_path / "class", "--timeout", "600", TMPDIR=str(tmp_path))
    try:
        while not any(tmp_path.glob("kitlib-*/work/began")):
            assert grading.poll() is None, grading.stderr.read()
            time.sleep(0.1)
        family = psutil.Process(grading.pid).children(recursive=True)
    finally:
        grading.send_signal(number)
        grading.communicate(timeout=120)
    assert len(family) >= 3
    assert all(ends(each.pid) for each in family)


def test_a_students_text_stays_text(tmp_path):
    rows = [gradebook.Row("caf\udce9\x1b[2J", {"1.1": gradebook.Status.FAILED}, ["\n=cmd()"])]
    gradebook.write_csv(rows, tmp_path / "marks.csv")
    assert (tmp_path / "marks.csv").read_text().splitlines()[1] == "caf  [2J,failed,0,1,' =cmd()"
    assert "\x1b" not in gradebook.as_text(gradebook.Gradebook(rows))


@pytest.mark.slow
def test_what_this_machine_cannot_run_is_not_a_zero(tmp_path, bare_machine):
    pack.write(tmp_path / "pack", solutions=True)
    options = ["--lessons", "2.1,2.2", "--lessons", "3.2", "--csv", tmp_path / "marks.csv"]
    assert kitlib("grade", tmp_path / "pack", *options, **bare_machine).returncode == 0
    marks = list(read_csv(tmp_path / "marks.csv")["pack"].values())[1:-1]
    assert marks == ["passed", "unavailable", "unavailable", "1", "1"]


def test_an_untouched_pack_is_not_attempted(tmp_path):
    pack.write(tmp_path, solutions=False)
    (row,) = grade(tmp_path, lessons=[3, 5])  # these have answers in C++ and YAML too
    assert set(row.marks.values()) == {"not attempted"}, row.notes


@pytest.mark.long
def test_the_lessons_pass(tmp_path):
    pytest.importorskip("triton")
    pack.write(tmp_path, solutions=True)
    (row,) = grade(tmp_path)
    assert row.marks == {task.number: "passed" for task in TASKS}, row.notes


@pytest.mark.slow
def test_a_class_of_twenty(tmp_path):
    for n in range(20):
        pack.write(tmp_path / f"{n:02}", solutions=n % 2 == 0)
        worked = pack.read(path := tmp_path / f"{n:02}" / ONE)
        worked.cells += [nbformat.v4.new_code_cell(WRONG)] * (n % 4 == 0)
        nbformat.write(worked, path)
    assert [row.passed for row in grade(tmp_path)] == [len(TASKS) - 1, 0, len(TASKS), 0] * 5
