"""Read a class list, and find a student in it by a whole id, login, email or name."""

import csv
import functools
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kitlib.errors import KitError

# What a column holds, by its heading in small letters with nothing between the words.
_WHOSE = "(student|user|participant|learner|legal|preferred|primary|roster|github|sis|canvas)*s?"
_HEADINGS = {
    "given": "(first|given|fore)(names?)?|vorname|prenom",
    "family": "(last|family|sur)(names?)?|nachname|nom",
    "id": "(org(anisation)?defined|net|campus|uni(versity)?|login|integration|u|s)?id(number|no)?"
    "|identifier|student(no|nr|number)|matric(ulation)?(no|number)|matrikelnummer"
    "|login(name)?|user(name)?|alias|handle|e?mail(address)?",
    "name": "(full|display|sortable)?names?|students?|learner|participant",
    "file": "file(name)?",
}
_TITLE_ROWS = 20  # the headings are looked for in these
_NOT_STUDENTS = ("Points Possible", "Student, Test")  # two rows of every Canvas gradebook


@dataclass(eq=False)
class ListedStudent:
    """One student of the list."""

    name: str
    ids: list[str]  # with logins and emails
    files: list[str] = field(default_factory=list)  # that the teacher gives them, whatever else


def read(path: Path) -> list[ListedStudent]:
    """Of a table with headings, only the columns of names and ids count, and no marks."""
    rows = _rows(path)
    top = max(rows[:_TITLE_ROWS], key=_count_headings, default=[])
    if not _count_headings(top):
        students = [_without_headings(row) for row in rows]
    else:
        kinds = list(map(_kind_of, top))
        if ("given" in kinds) != ("family" in kinds) and "name" in kinds:  # as in "Name, Surname"
            kinds[kinds.index("name")] = "family" if "given" in kinds else "given"
        students = [_under_headings(kinds, row) for row in rows[rows.index(top) :] if row != top]

    distinct: dict[tuple[str, ...], ListedStudent] = {}
    for each in students:
        if each.name and each.name not in _NOT_STUDENTS:
            first = distinct.setdefault((each.name, *each.ids), ListedStudent(each.name, each.ids))
            first.files += each.files
    if not distinct:
        raise KitError(f"{path} lists no student. Give each a line, with their name or id.")
    return list(distinct.values())


def fitting(students: Sequence[ListedStudent], clues: Sequence[str]) -> list[ListedStudent]:
    """Those whom the first clue that fits anyone fits. Later clues only choose among them."""
    found: list[ListedStudent] = []
    for clue in filter(None, clues):
        found = _fitting_one(found or students, clue) or found
    return found


def _fitting_one(students: Sequence[ListedStudent], clue: str) -> list[ListedStudent]:
    """The strictest comparison that fits anyone decides."""
    words = _words(clue)
    by_id = [each for each in students if _folded(clue) in map(_folded, each.ids)]
    as_written = [each for each in students if _folded(each.name) == _folded(clue)]
    if by_id or as_written or not words:
        return by_id or as_written
    in_any_order = [each for each in students if Counter(_words(each.name)) == Counter(words)]
    return in_any_order or [each for each in students if "".join(words) in _joined(each.name)]


def _joined(name: str) -> set[str]:
    """Canvas writes Ann Marie Lee as leeannmarie."""
    words = _words(name)
    return {"".join(words[start:] + words[:start]) for start in range(len(words))}


@functools.cache
def _folded(text: str) -> str:
    return unicodedata.normalize("NFKD", text).casefold()


@functools.cache
def _words(text: str) -> list[str]:
    """Without Latin accents, which sites often drop from a file's name."""
    plain = re.sub("[\u0300-\u036f'\u2019]", "", _folded(text))
    return re.findall(r"[^\s_.,()#-]+", plain)


def _kind_of(heading: str) -> str | None:
    letters = "".join(_words(heading))
    for kind, names in _HEADINGS.items():
        if re.fullmatch(f"{_WHOSE}({names})", letters) and heading != "Sid":  # who is no SID
            return kind
    return None


def _count_headings(row: list[str]) -> int:
    return sum(_kind_of(cell) is not None for cell in row)


def _rows(path: Path) -> list[list[str]]:
    """The separator is the one that gives most headings, or else most cells."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [list(csv.reader(io.StringIO(text), delimiter=each)) for each in "\t;|,"]
    except (UnicodeDecodeError, csv.Error) as error:
        raise KitError(f"{path} is not UTF-8 text, or not a CSV. Save it as CSV UTF-8.") from error

    def fit(table: list[list[str]]) -> tuple[int, int]:
        headings = sum(map(_count_headings, table[:_TITLE_ROWS]))
        return headings, sum(len(row) > 1 for row in table)

    rows = [list(map(_tidied, row)) for row in max(tables, key=fit)]
    return [row for row in rows if any(character.isalnum() for character in "".join(row))]


def _tidied(cell: str) -> str:
    """A spreadsheet may write the id 7 as 7.0, and Brightspace writes it as #7."""
    return re.sub(r"^#|(?<=\d)\.0$", "", " ".join(cell.split()))


def _under_headings(kinds: list[str | None], row: list[str]) -> ListedStudent:
    cells: dict[str | None, list[str]] = {kind: [] for kind in _HEADINGS}
    for kind, cell in zip(kinds, row, strict=False):
        if kind and cell:
            cells[kind].append(cell)
    halves = " ".join(cells["given"][:1] + cells["family"][:1])
    if "given" in kinds and "family" in kinds:
        names = [halves, *cells["name"], *cells["id"]]
    else:
        names = [*cells["name"], *cells["id"], halves]
    return ListedStudent(next(filter(None, names), ""), cells["id"], cells["file"])


def _without_headings(row: list[str]) -> ListedStudent:
    """A cell with a digit or an @, or one word in small letters, is an id. The rest is the name."""
    cells = list(filter(None, row))
    ids = [cell for cell in cells if re.search(r"[\d@]", cell) or re.fullmatch(r"[a-z._-]+", cell)]
    return ListedStudent(
        ", ".join(cell for cell in cells if cell not in ids) or ", ".join(ids), ids
    )
