"""The stamps that course sites put on a file's name, to say who sent it."""

import os
import re
from collections.abc import Sequence

import yaml

from kitlib.workshop.grading.files import File
from kitlib.workshop.grading.students.student import Student

# In each, `own` is the student's own name for the file. A stamp on a folder has none.
_STAMPS = {
    # Lab 1_alee_attempt_2026-10-05-14-03-22_FILE
    "Blackboard": r"(?P<name>.+?_.+?)_attempt_\d{4}(-\d\d){5}(_(?P<own>.+)|\.txt)?",
    # 271-44 - Ann Lee - Oct 5, 2026 1149 AM - FILE
    "Brightspace": r"(?P<id>\d+)-\d+ - (?P<name>.+?) ?- [^-]*20\d\d.*?( - (?P<own>.+))?",
    # Ann Lee_31_assignsubmission_file_FILE
    "Moodle": r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_[a-z]+(_(?P<own>.+)?)?",
    # leeann_LATE_101_5001_FILE, where the two numbers are no date
    "Canvas": r"(?P<name>[^\s_A-Z]+(_[a-z]+)*?)_((?P<late>LATE|late)_)?"
    r"(?!20\d\d_\d\d?_\d\d?\D)(?P<id>[1-9]\d*)_[1-9]\d*_(?P<own>.+\.\w+)",
    # LATE_anon_Ab3dE_5001_FILE
    "Canvas, anonymous": r"((?P<late>LATE)_)?(?P<name>anon_[^\W_]{5})_\d+_(?P<own>.+\.\w+)",
}
_GRADESCOPE = "submission_metadata.yml"  # it numbers its folders, and names them in this file


def _match(name: str) -> tuple[str, dict[str, str]]:
    """The site whose stamp a name has, and the parts of that stamp. Both are empty if none."""
    for site, stamp in _STAMPS.items():
        if found := re.fullmatch(stamp, name):
            return site, found.groupdict("")
    return "", {}


def own_name(name: str) -> str:
    """The name that the student gave the file."""
    return _match(name)[1].get("own") or name


def is_late(name: str) -> bool:
    return bool(_match(name)[1].get("late"))


def is_unmistakable(name: str) -> bool:
    """Whether it has a stamp that no student would type. They might well type hw_1_2_final.zip."""
    return _match(name)[0] in ("Blackboard", "Brightspace", "Moodle") or name == _GRADESCOPE


def senders(names: Sequence[str], files: Sequence[File]) -> dict[str, Student]:
    """Who sent each of the stamped ones among the names in one folder. `files` lie in it too."""
    stamps = {name: _match(name) for name in names}
    found = {}
    for name, (site, parts) in stamps.items():
        if site == "Blackboard":
            others = [each["name"] for other, each in stamps.values() if other == site]
            found[name] = _from_blackboard(parts["name"], others)
        elif site:
            who, number = parts["name"], parts.get("id", "")
            # Of these sites' numbers, only Canvas's is in the class list that the site exports.
            clues = (who, number) if site == "Canvas" else (who,)
            found[name] = Student((site, number, who), who, number, clues)
    for file in files:
        if file.shown.name == _GRADESCOPE and not file.problem:
            found |= _from_gradescope(file)
    return found


def _from_blackboard(sender: str, all_senders: list[str]) -> Student:
    """The assignment's title and a login are joined by an underscore, and both may hold more."""
    title = sender.partition("_")[0]
    if " " not in title:  # then its words may be joined so too, and all senders begin with it
        shared = os.path.commonprefix(all_senders).rpartition("_")[0]  # noqa: RUF071
        title = max(title, shared, key=len)
    login = sender.removeprefix(f"{title}_")
    longer = [sender[found.end() :] for found in re.finditer("_", title)]
    return Student(("Blackboard", login), login, clues=(*longer, login))


def _from_gradescope(file: File) -> dict[str, Student]:
    found = {}
    try:
        for folder, facts in yaml.load(file.path.read_bytes(), yaml.BaseLoader).items():
            people = facts[":submitters"]
            name, email, number = (
                " & ".join(person.get(key, "") for person in people)
                for key in (":name", ":email", ":sid")
            )
            found[folder] = Student(("Gradescope", name, email), name, email, (email, number, name))
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        return {}  # the folders then keep their numbers
    return found
