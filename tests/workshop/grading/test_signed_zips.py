"""A zip from `kitlib hand-in` says inside whose it is, and that decides."""

import shutil

import pytest

from kitlib.errors import KitError
from kitlib.workshop import hand_in
from kitlib.workshop.grading.submissions import grade
from tests.workshop.grading.student_work import ONE, RIGHT, WRONG, collected, notebook, rows

pytestmark = pytest.mark.usefixtures("marks_without_a_process")


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "class"


@pytest.fixture
def send(tmp_path, inbox):
    def send(lab, name, answer, called=None):
        notebook(tmp_path / lab / "exercises" / ONE, answer)
        hand_in(name, tmp_path / lab)
        (archive,) = (tmp_path / lab).glob("*.zip")
        target = inbox / (called or archive.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        return archive.rename(target)

    return send


@pytest.mark.parametrize("name", ["प्रिया शर्मा", "Tom Mask", "O'Neil, Zoë (Jo)", "a/b_1_2_c", "v2"])
def test_a_name_is_kept_as_it_was_typed(send, inbox, name):
    send("a", name, RIGHT)
    send("b", "Tom Clamp", WRONG)
    assert set(rows(inbox).split("|")) == {f"+{name}", "-Tom Clamp"}


@pytest.mark.parametrize(
    "place",
    [
        "{}.zip",
        "export/{}.zip",
        "week {}/hand-in.zip",
        "Somebody_3{}_assignsubmission_file/work.zip",
        "oneuploader_7_{}_hand-in.zip",
        "A/cs/{}/deep/a.zip",
    ],
)
def test_the_name_of_the_file_does_not_count(send, inbox, place):
    send("a", "Ann Lee", RIGHT, place.format(1))
    send("b", "Bo Li", WRONG, place.format(2))
    assert rows(inbox) == rows(shutil.make_archive(inbox, "zip", inbox)) == "+Ann Lee|-Bo Li"


def test_an_unpacked_zip_still_says_it(send, inbox):
    for number, archive in enumerate([send("a", "Ann", RIGHT), send("b", "Bo", WRONG)]):
        shutil.unpack_archive(archive, inbox / "all" / str(number))
        archive.unlink()
    assert rows(inbox) == "+Ann|-Bo"


def test_two_students_of_one_name_have_a_row_each(send, inbox, tmp_path):
    send("a", "Ann Lee", RIGHT)
    send("b", "Ann Lee", WRONG, "Ann Lee hand-in (2).zip")
    assert sorted(row[:13] for row in rows(inbox).split("|")) == ["+Ann Lee (lab", "-Ann Lee (lab"]

    names = tmp_path / "list.csv"
    names.write_text("Name\nAnn Lee\n")
    with pytest.raises(KitError, match="Ann Lee on the class list fits two students"):
        rows(inbox, class_list=names)
    names.write_text(
        "Name,ID,File\nAnn Lee,1,Ann Lee hand-in.zip\nAnn Lee,2,Ann Lee hand-in (2).zip"
    )
    assert rows(inbox, class_list=names) == "+Ann Lee (1)|-Ann Lee (2)"


def test_one_lab_is_one_student_under_the_newest_name(send, inbox):
    send("a", "ann le", RIGHT, "z.zip")
    send("a", "Ann Lee", WRONG)
    send("a", "", WRONG, "third.zip")
    assert rows(inbox) == "+Ann Lee"
    assert "several names: Ann Lee, ann le" in grade(inbox, lessons=[1])[0].notes[0]


def test_a_friend_who_copies_or_shares_a_lab_is_another_student(send, inbox, tmp_path):
    send("a", "Ann Lee", RIGHT)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    shutil.copytree(tmp_path / "a", tmp_path / "moved")
    send("b", "Bob Lee", WRONG)
    send("a", "Cy Wu", WRONG)
    send("moved", "Ann Lee", WRONG, "again.zip")
    assert rows(inbox) == "+Ann Lee|-Bob Lee|-Cy Wu"


def test_what_the_same_sender_uploaded_stays_together(send, inbox):
    collected(inbox, f"+leeann_1_21_{ONE}|-libo_2_24_{ONE}")
    send("a", "Annie", WRONG, "leeann_1_22_Annie hand-in.zip")
    send("second lab", "Annie", WRONG, "leeann_1_23_Annie hand-in.zip")
    assert rows(inbox) == "+Annie|-libo"


def test_another_students_zip_takes_nothing_from_its_sender(send, inbox):
    collected(inbox, f"+bo/{ONE}")
    shutil.copy(send("a", "Ann", WRONG), inbox / "bo")
    assert rows(inbox) == "-Ann|+bo"


def test_a_loose_notebook_is_not_the_only_signers(send, inbox):
    collected(inbox, f"+all/{ONE}")
    send("a", "Ann", WRONG, "all/Ann hand-in.zip")
    book = grade(inbox, lessons=["1.1"])
    assert [(row.student, row.passed) for row in book] == [("Ann", 0)]
    assert f"all/{ONE}" in book.question


def test_with_no_name_the_folder_or_stamp_gives_one(send, inbox):
    send("a", "", RIGHT, "ann/hand-in.zip")
    send("b", "", WRONG, "libo_2_3_hand-in.zip")
    assert rows(inbox) == "+ann|-libo"


def test_a_class_list_knows_a_nickname_by_its_stamp(send, inbox, tmp_path):
    send("a", "Annie", RIGHT, "leeann_101_22_hand-in.zip")
    send("b", "Cy Wu", WRONG, "libo_102_23_hand-in.zip")
    (tmp_path / "list.csv").write_text("Ann Lee\nBo Li\nCy Wu\n")
    assert rows(inbox, class_list=tmp_path / "list.csv") == "+Ann Lee|?Bo Li|-Cy Wu"
