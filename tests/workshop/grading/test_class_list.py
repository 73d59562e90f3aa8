"""A class list matches on a whole id, login, email or name, and never on a part."""

import pytest

from kitlib.errors import KitError
from kitlib.workshop.grading.students import class_list
from tests.workshop.grading.student_work import ONE, collected, rows

pytestmark = pytest.mark.usefixtures("marks_without_a_process")
TIME = "2026-10-05-14-03-22"


@pytest.fixture
def graded(tmp_path):
    def graded(text, paths, **options):
        (tmp_path / "list.csv").write_text(text, encoding="utf-8", newline="")
        folder = collected(tmp_path / "class", paths)
        return rows(folder, class_list=tmp_path / "list.csv", **options)

    return graded


LISTS = {
    "names": "Zoë Lee\nBob Lee\nSid Wu\n",
    "forename": "Forename,Surname\nZoë,Lee\nBob,Lee\nSid,Wu\n",
    "name and surname": "Name,Surname\nZoë,Lee\nBob,Lee\nSid,Wu\n",
    "decimal commas": "First;Last;Mark;Bonus\nZoë;Lee;1,5;0,5\nBob;Lee;3,0;1,0\nSid;Wu;2,0;0,0\n",
    "a title": "\ufeffStudents;;\r\n;;\r\nID;First name;Surname;Mark\r\n"
    "7;Zoë;Lee;1\r\n8;Bob;Lee;01\r\n9;Sid;Wu;\r\n",
    "tabs": "Section\tE-mail\tName\nA\tz@example.org\tZoë Lee\nA\t\tBob  Lee\nA\t\tSid Wu\n",
    "bars": "| Given name | Family name |\n|---|---|\n| Zoë | Lee |\n| Bob | Lee |\n| Sid | Wu |\n",
    "an export": '"Last Name","First Name","Username","Student ID","Last Access"\n'
    '"Lee","Zoë","zl1","32","today"\n"Lee","Bob","bl2","",""\n"Wu","Sid","sw","31",""\n',
    "two names": "Student's Name,Tutor name,Group\nZoë Lee,Bob Lee,1\nBob Lee,,1\nSid Wu,,",
    "no headings": "Zoë Lee,zl1,z@example.org\nBob Lee,bl2,b@example.org\nSid Wu,sw,\n",
}


@pytest.mark.parametrize("text", LISTS.values(), ids=LISTS)
def test_an_ordinary_list_names_the_rows_and_shows_who_handed_in_nothing(graded, text):
    paths = f"+Zoe Lee_31_assignsubmission_file/{ONE}|-Bob Lee_32_assignsubmission_file/{ONE}"
    assert graded(text, paths) == "-Bob Lee|?Sid Wu|+Zoë Lee"


LOGINS = "Last Name,First Name,Username,Email\nLee,Kim,lee,k@x.org\nLee,Ann,ann_lee,a@x.org\n"
CANVAS = """Student,ID,SIS Login ID,Section,Lab 1 (77)
    Points Possible,,,,10
"Lee, Ann",1,al1,A,2
"Lee, Ann",2,al2,A,1
"Student, Test",9,,A,
"""
MATCHES = {
    "a login that ends in another": (
        LOGINS,
        f"-Lab 1_lee_attempt_{TIME}_{ONE}|+Lab 1_ann_lee_attempt_{TIME}_{ONE}",
        "+Ann Lee|-Kim Lee",
    ),
    "that login alone": (LOGINS, f"+Lab1_ann_lee_attempt_{TIME}_{ONE}", "+Ann Lee|?Kim Lee"),
    "a stranger's login that ends so": (
        LOGINS,
        f"+Lab 1_jo_lee_attempt_{TIME}_{ONE}",
        "?Ann Lee|?Kim Lee|+jo_lee",
    ),
    "an email": (LOGINS, f"+A@X.org/{ONE}|-k/{ONE}", "+Ann Lee|?Kim Lee|-k"),
    "a part of a name": (
        "Lee, Ann\n```\n7.0\n",
        f"-Ann Lee/{ONE}|+Ann Lee Smith/{ONE}|+Lee/{ONE}|+7/{ONE}|+17/{ONE}",
        "+17|+7|+Ann Lee Smith|+Lee|-Lee, Ann",
    ),
    "namesakes with ids": (
        CANVAS,
        f"+leeann_1_22_{ONE}|-leeann_2_1_{ONE}",
        "+Lee, Ann (1, al1)|-Lee, Ann (2, al2)",
    ),
    "names that differ in order or accent": (
        "Kim Lee\nLee Kim\nJosé Diaz\nJose Diaz\n",
        f"+Kim Lee/{ONE}|-Lee Kim/{ONE}|+Jose\u0301 Diaz/{ONE}",
        "?Jose Diaz|+José Diaz|+Kim Lee|-Lee Kim",
    ),
    "vowel signs": ("राम\nरमा\n", f"+राम/{ONE}|-रमा/{ONE}", "-रमा|+राम"),
    "whole names of files and inner folders": (
        "Ann Lee\nBo Li\n",
        f"+week 1/lee-ann/{ONE}|-week 1/bo_li/{ONE}|week 2/lee-ann.ipynb|week 2/bo_li.ipynb",
        "+Ann Lee|-Bo Li",
    ),
    "a file column": (
        f"name,file\nAnn,{ONE}\nBo,mine (1).ipynb\nBo,more.ipynb",
        f"+{ONE}|-mine (1).ipynb|more.ipynb",
        "+Ann|-Bo",
    ),
}


@pytest.mark.parametrize(("text", "paths", "wanted"), MATCHES.values(), ids=MATCHES)
def test_only_a_whole_name_or_id_matches(graded, text, paths, wanted):
    assert graded(text, paths) == wanted


def test_the_list_is_compared_with_what_a_pattern_picks(graded):
    paths = f"+Ann Lee - {ONE}|-Kim Lee - {ONE}"
    assert graded(LOGINS, paths, student_pattern="(.+) - ") == "+Ann Lee|-Kim Lee"


@pytest.mark.parametrize(
    ("text", "paths", "said"),
    [
        (CANVAS, f"+Ann Lee/{ONE}", "fits more than one student of the list"),
        (
            "Ann Lee\n",
            f"+leeann_1_22_{ONE}|-leeann_2_23_{ONE}",
            "Ann Lee on the class list fits two",
        ),
    ],
)
def test_what_fits_two_students_is_an_error(graded, text, paths, said):
    with pytest.raises(KitError, match=said):
        graded(text, paths)


@pytest.mark.parametrize(
    ("content", "said"), [(b"Name\n", "lists no student"), ("Zoë".encode("utf-16"), "not UTF-8")]
)
def test_a_list_that_cannot_be_read_is_refused(tmp_path, content, said):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(KitError, match=said):
        class_list.read(tmp_path / "list.csv")
