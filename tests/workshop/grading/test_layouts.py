"""Each way of collecting a class's work gives the right rows, with the right marks."""

import shutil

import pytest
from typer.testing import CliRunner

from kitlib.cli import app
from kitlib.errors import KitError
from kitlib.workshop import hand_in, lab
from kitlib.workshop.grading import files
from kitlib.workshop.grading.submissions import grade
from kitlib.workshop.publish import pack
from tests.workshop.grading.student_work import (
    ONE,
    RIGHT,
    WRONG,
    collected,
    notebook,
    rows,
    working_copy,
    zipped,
)

pytestmark = pytest.mark.usefixtures("marks_without_a_process")
TWO = "02_index_put_int32.ipynb"
MON, TUE = "2026-10-05-14-03-22", "2026-10-06-09-00-01"
AM, PM = "Oct 5, 2026 1149 AM", "Oct 6, 2026 305 PM"
GRADESCOPE = """
submission_11: {":submitters": [{":name": Ann Lee, ":email": a@example.org}]}
submission_12: {":submitters": [{":name": Bo Li, ":email": b@example.org}]}
submission_13: {":submitters": [{":name": Ann Lee, ":email": a@example.org}]}
"""

# The signs are explained by `collected` and `rows`.
CLEAR = {
    "Blackboard": (
        f"-Lab_3_5521_attempt_{MON}_{ONE}|+Lab_3_5521_attempt_{TUE}_mine.ipynb"
        f"|-Lab_3_5522_attempt_{MON}_{ONE}|Lab_3_5522_attempt_{MON}.txt|Lab_3_5523_attempt_{MON}.txt",
        "+5521|-5522|?5523",
    ),
    "Blackboard, with logins": (
        f"+Bugs 101_ann_lee_attempt_{MON}_{ONE}|Bugs 101_ann_lee_attempt_{MON}_{TWO}"
        f"|-Bugs 101_bo_lee_attempt_{MON}_{ONE}|-Bugs 101_hw12_attempt_{MON}_a.zip/{ONE}",
        "+ann_lee|-bo_lee|-hw12",
    ),
    "Blackboard, two assignments": (
        f"+a/Cats_ann_attempt_{MON}_{ONE}|-a/Cats_bo_attempt_{MON}_{ONE}"
        f"|b/Ints_ann_attempt_{TUE}_{TWO}|b/Ints_bo_attempt_{TUE}_{TWO}",
        "+ann|-bo",
    ),
    "Brightspace": (
        f"-271-44 - Ann Lee - {AM}/{ONE}|+271-44 - Ann Lee - {PM}/{ONE}"
        f"|-272-44 - Ann Kim - {AM}/{ONE}|index.html",
        "-Ann Kim|+Ann Lee",
    ),
    "Brightspace, flat": (
        f"-271-44 - Ann Lee - {AM} - {ONE}|+271-44 - Ann Lee - {PM} - redone.ipynb"
        f"|-272-44 - Bo Li - 5 October 2026 14_03 - lab.zip/exercises/{ONE}",
        "+Ann Lee|-Bo Li",
    ),
    "Brightspace, with other dates": (
        f"-271-44 - Ann Lee- {AM} - {ONE}|+271-44 - Ann Lee - 2026-10-06 1149 - redone.ipynb"
        f"|-272-44 - Bo Li- {AM} - {ONE}",
        "+Ann Lee|-Bo Li",
    ),
    "Moodle, anonymous": (
        "|".join(f"-Participant_{n}_assignsubmission_file/{ONE}" for n in (31, 32, 33)),
        "-Participant (31)|-Participant (32)|-Participant (33)",
    ),
    "Canvas": (
        f"-leeann_101_5001_{ONE}|+leeann_LATE_101_5007_01_split_cat-1.ipynb"
        "|-libo_102_5002_attempt_2.ipynb|libo_102_5003_2026-10-05.ipynb",
        "+leeann|-libo",
    ),
    "Canvas, anonymous": (
        f"+anon_Ab3dE_5001_{ONE}|anon_Ab3dE_5002_{TWO}|-LATE_anon_x9YzQ_5003_{ONE}",
        "+anon_Ab3dE|-anon_x9YzQ",
    ),
    "Moodle": (
        f"+Ann Lee_31_assignsubmission_file_/{ONE}|Ann Lee_31_assignsubmission_onlinetext_/a.html"
        f"|-Bo Li_32_assignsubmission_file/{ONE}"
        "|-Bo Li_32_assignsubmission_file/01_split_cat (1).ipynb",
        "+Ann Lee|-Bo Li",
    ),
    "Moodle, flat, with new ids in the second week": (
        f"+a/Ann Lee_31_assignsubmission_file_{ONE}|-a/Bo Li_32_assignsubmission_file_{ONE}"
        f"|b/Ann Lee_77_assignsubmission_file_{TWO}|b/Bo Li_78_assignsubmission_file_{TWO}",
        "+Ann Lee|-Bo Li",
    ),
    "Gradescope, without its names": (
        f"+export/submission_1/{ONE}|-export/submission_2/{ONE}",
        "+submission_1|-submission_2",
    ),
    "GitHub Classroom": (
        f"+bugs-submissions/bugs-ann/exercises/{ONE}|bugs-submissions/bugs-ann/.git/HEAD"
        f"|-bugs-submissions/bugs-ann/exercises/old/{ONE}|-bugs-submissions/bugs-bo/exercises/{ONE}"
        f"|+bugs-submissions/bugs-bo/lessons/{ONE}",
        "+bugs-ann|-bugs-bo",
    ),
    "wrappers": (f"+a/b/ann/{ONE}|-a/b/bo/{ONE}|a/b/cy/essay.pdf|a/read me.txt", "+ann|-bo|?cy"),
    "attempts": (
        f"-ann/draft/{ONE}|+ann/v2/{ONE}|-bo/{ONE}|-bo/01_split_cat-Copy1.ipynb"
        f"|-cy.zip/mine.ipynb|+cy.zip/better.ipynb|-cy/{ONE}",
        "+ann|-bo|+cy",
    ),
    "one student": (f"-ann/{ONE}|+ann/01_split_cat (1).ipynb|ann/{TWO}", "+ann"),
    "one's own notebooks": (f"+{ONE}|{TWO}|primers/a.ipynb|notes.txt", "+class"),
    "names that only look stamped": (
        f"-ann/first_attempt_{ONE}|+ann/hw_1_2_final.ipynb|ann/mask_{MON}.diff"
        "|ann/hw_2_1_final.ipynb|-bo/hw_1_2_final.ipynb|bo/hw_2_1_final.ipynb"
        "|-cy/lab_2026_10_05_a.ipynb|-cy/try_2026_10_06_b.ipynb",
        "+ann|-bo|-cy",
    ),
    "a folder's name is kept whole": (
        f"+Lee (1023)/{ONE}|-Lee (1024)/{ONE}|+Tom Mask/{ONE}|-Tom Clamp/{ONE}|-Tom v2/{ONE}",
        "+Lee (1023)|-Lee (1024)|-Tom Clamp|+Tom Mask|-Tom v2",
    ),
    "a bug for each": (f"+ann/{ONE}|bo/work.pdf|cy/mask.diff", "+ann|?bo|?cy"),
    "zips of one name": (
        f"+all/hand-in.zip/{ONE}|-all/hand-in (1).zip/{ONE}",
        "+hand-in|-hand-in (1)",
    ),
    "no lesson twice": (f"+export/ann/{ONE}|export/bo/{TWO}", "+ann|?bo"),
    "Canvas, namesakes": (f"+lee_1_22_{ONE}|-lee_2_23_{ONE}", "+lee (1)|-lee (2)"),
    "Canvas, two weeks": (
        f"+a/lee_1_22_{ONE}|b/lee_2_23_{TWO}|-a/bo_3_24_{ONE}|b/bo_3_25_{TWO}",
        "-bo|+lee (1)|?lee (2)",
    ),
    "Moodle, namesakes in two sections": (
        f"+a/Ann Lee_31_assignsubmission_file/{ONE}|-b/Ann Lee_77_assignsubmission_file/{ONE}",
        "+Ann Lee (31)|-Ann Lee (77)",
    ),
    "an export and a latecomer": (
        f"+submissions.zip/ann_1_22_{ONE}|-submissions.zip/bo_2_23_{ONE}|-cy/{ONE}",
        "+ann|-bo|-cy",
    ),
    "zips from kit 0.2": (
        f"+Ann hand-in.zip/exercises/{ONE}|-Ann hand-in (2).zip/exercises/{ONE}"
        f"|-Ann hand-in (1).zip/exercises/{ONE}|-di/Di Wu hand-in.zip/exercises/{ONE}"
        f"|-libo_2_3_Bo Li hand-in.zip/exercises/{ONE}",
        "+Ann|-Ann hand-in (1)|-di|-libo",
    ),
}
# With the pattern that settles each, and the rows that it then gives.
UNCLEAR = {
    "no names": (f"+{ONE}|-01_split_cat(1).ipynb", ".+", f"-01_split_cat(1).ipynb|+{ONE}"),
    "names in front": (f"+ann_{ONE}|-bo_{ONE}|ann_{TWO}", "^([^_]+)_", "+ann|-bo"),
    "renamed, or two students": ("+ann.ipynb|bo.ipynb", r"(\w+)\.", "+ann|?bo"),
    "Google Classroom": (
        f"-Bugs/Ann Lee - {ONE}|+Bugs/Ann Lee - 01_split_cat(1).ipynb|-Bugs/Bo Li - {ONE}",
        "([^/]+) - ",
        "+Ann Lee|-Bo Li",
    ),
    "weeks": (
        f"+1/ann/{ONE}|-1/bo/{ONE}|2/ann/{TWO}|2/bo/{TWO}",
        "^[^/]+/([^/]+)",
        "+ann|-bo",
    ),
    "sections": (
        f"+A/ann/{ONE}|-A/bo/{ONE}|-B/ann/{ONE}|-B/cy/{ONE}",
        "[AB]/[a-z]+",
        "+A/ann|-A/bo|-B/ann|-B/cy",
    ),
    "sections of files": (
        "+A/ann.ipynb|-A/bo.ipynb|-B/cy.ipynb|-B/di.ipynb",
        "/([a-z]+)",
        "+ann|-bo|-cy|-di",
    ),
    "ids or uploads": (f"+CS_1_22_{ONE}|-CS_1_23_{ONE}", r"_1_(\d+)", "+22|-23"),
    "diffs": ("all/ann_mask.diff|all/bo_mask.diff", "/([a-z]+)", "?ann|?bo"),
}


@pytest.mark.parametrize(("paths", "wanted"), CLEAR.values(), ids=CLEAR)
def test_each_student_has_one_row(tmp_path, paths, wanted):
    folder = collected(tmp_path / "class", paths)
    assert rows(folder) == rows(shutil.make_archive(folder, "zip", tmp_path, "class")) == wanted


@pytest.mark.parametrize(("paths", "pattern", "wanted"), UNCLEAR.values(), ids=UNCLEAR)
def test_anything_else_is_not_guessed(tmp_path, paths, pattern, wanted):
    folder = collected(tmp_path / "class", paths)
    with pytest.raises(KitError, match="--student-pattern") as refusal:
        rows(folder)
    assert all(path.lstrip("+-") in str(refusal.value) for path in paths.split("|"))
    assert rows(folder, student_pattern=pattern) == wanted


def test_the_rest_of_the_class_is_graded_meanwhile(tmp_path):
    paths = f"+ann/{ONE}|-bo_{ONE}|-all/cy/{ONE}|-all/di/{ONE}|-all/ed/{ONE}"
    folder = collected(tmp_path, paths)
    book = grade(folder, lessons=["1.1"])
    assert [row.student for row in book] == ["ann"]
    assert f"bo_{ONE}" in book.question and f"all/di/{ONE}" in book.question
    assert rows(folder, student_pattern="^(bo)_|all/(..)") == "+ann|-bo|-cy|-di|-ed"


@pytest.mark.parametrize(("pattern", "said"), [("(", "no regular expression"), ("z", "no path")])
def test_a_useless_pattern_is_refused(tmp_path, pattern, said):
    with pytest.raises(KitError, match=said):
        rows(collected(tmp_path, f"+ann/{ONE}"), student_pattern=pattern)


def test_the_teachers_own_exercises_are_nobodys(tmp_path):
    pack.write(tmp_path / "exercises", solutions=False)
    assert rows(collected(tmp_path, "ann/mask.diff|bo/mask.diff")) == "?ann|?bo"


def test_gradescope_names_its_folders_in_a_file(tmp_path):
    paths = f"-export/submission_11/{ONE}|-export/submission_12/{ONE}|+export/submission_13/{ONE}"
    (collected(tmp_path, paths) / "export" / "submission_metadata.yml").write_text(GRADESCOPE)
    assert rows(tmp_path) == "+Ann Lee|-Bo Li"


def test_the_attempt_that_does_not_count_is_named(tmp_path):
    first, *_ = grade(collected(tmp_path, CLEAR["Blackboard"][0]), lessons=["1.1"])
    assert f"mine.ipynb (1 passed) and not Lab_3_5521_attempt_{MON}_{ONE} (0)" in first.notes[0]


def test_two_files_of_one_name_in_a_zip_are_both_kept(tmp_path):
    right, wrong = (notebook(tmp_path / "a", cell).read_text() for cell in (RIGHT, WRONG))
    both = zipped(tmp_path / "class.zip", {ONE: right, f"./{ONE}": wrong})
    assert rows(both, student_pattern=".+") == f"-01_split_cat (1).ipynb|+{ONE}"


def test_a_learners_own_lab_is_one_student_however_it_is_handed_in(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_ZIP_FILES", 100)
    lab.prepare(folder := tmp_path / "ann")
    notebook(folder / "exercises" / ONE, RIGHT)
    for name in ("exercises/pytorch-mask", "my-torch"):
        working_copy(folder / name, "new\n")
        notebook(folder / name / ".kitlib" / "undone" / "1.diff")
        for number in range(100):
            (folder / name / "torch" / f"{number}.txt").touch()
    notebook(folder / "for upstream" / "fix.diff")
    assert rows(folder) == "+ann"
    hand_in("Ann Lee", folder)
    assert rows(folder) == rows(shutil.make_archive(folder, "zip", folder)) == "+Ann Lee"
    assert rows(folder / "exercises") == "+exercises"
    assert rows(folder / "Ann Lee hand-in.zip") == "+Ann Lee"
    (row,) = grade(folder, lessons=["1.1"])
    assert "my-torch is a working copy" in " ".join(row.notes)


def test_a_dry_run_shows_who_gets_what_and_asks_about_the_rest(tmp_path):
    folder = collected(tmp_path, f"+ann/{ONE}|ann/a.pdf|-ann b.ipynb|list.xlsx")
    shown = CliRunner().invoke(app, ["grade", str(folder), "--dry-run"])
    wanted = ["ann", f"  ann/{ONE}", "  not graded: ann/a.pdf", "no student's: list.xlsx"]
    assert shown.stdout.splitlines() == wanted
    assert "\n  ann b.ipynb\nGive --student-pattern" in str(shown.exception)
