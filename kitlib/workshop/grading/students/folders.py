"""Which folder, zip or stamp each file lies under, and so whose it is.

A student is a stamped name, or a folder or zip. A folder around the whole class is looked into. One
that may be either a student's or a group's is neither: its files are given to nobody.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from kitlib.workshop import signature
from kitlib.workshop.grading import notebooks
from kitlib.workshop.grading.diffs import challenges_in
from kitlib.workshop.grading.files import EMPTY, File, is_zip
from kitlib.workshop.grading.students import stamps
from kitlib.workshop.grading.students.student import Student
from kitlib.workshop.lab import EXERCISES
from kitlib.workshop.lab_archive import HAND_IN
from kitlib.workshop.signature import SIGNATURE

MAX_ATTEMPTS = 2  # differently named copies of a lesson in a folder that is still one student's
# What Colab, a browser, Jupyter, macOS and the kit add to the name of another copy of a file.
_COPY_MARK = re.compile(r"^Copy of |^pytorch-|( ?\(\d+\)|-Copy\d+| copy( \d+)?)(?=\.\w+$)")


@dataclass
class _Entry:
    """A file, or a folder or zip with all that it holds."""

    path: PurePosixPath
    files: list[File]

    @property
    def name(self) -> str:
        return self.path.stem if is_zip(self.path.name) else self.path.name

    @cached_property
    def work(self) -> list[File]:
        return [file for file in self.files if file.is_work]

    @cached_property
    def lessons(self) -> set[str]:
        read = (notebooks.read(file) for file in self.work if file.is_notebook)
        return {lesson for notebook in read for lesson in notebook.lessons}

    @property
    def challenges(self) -> set[str]:
        diffs = [file for file in self.work if file.is_diff]
        return {name for file in diffs for name in challenges_in(file.shown.name)}

    @property
    def has_only_fixes(self) -> bool:
        return all(file.is_diff or file.is_drill_record for file in self.work)

    @property
    def is_folder(self) -> bool:
        first = self.files[0]
        return first.shown != self.path or first.problem == EMPTY or is_zip(self.path.name)

    @cached_property
    def children(self) -> list["_Entry"]:
        inside: dict[str, list[File]] = defaultdict(list)
        for file in self.files:
            if file.shown != self.path:
                inside[file.shown.parts[len(self.path.parts)]].append(file)
        entries = [_Entry(self.path / name, files) for name, files in inside.items()]
        entries = [each for each in entries if not all(f.is_set_aside for f in each.files)]
        # The untouched notebooks that the teacher gave out may lie beside the students' work.
        rest = [each for each in entries if not each.is_untouched_pack]
        return rest if any(each.work for each in rest) else entries

    @property
    def is_untouched_pack(self) -> bool:
        return self.path.name == EXERCISES and all(map(notebooks.is_untouched, self.work))

    @cached_property
    def worked(self) -> list["_Entry"]:
        return [child for child in self.children if child.work]

    @cached_property
    def senders(self) -> dict[str, Student]:
        """By the name of each child that is stamped or signed."""
        loose = [child.files[0] for child in self.children if not child.is_folder]
        found = stamps.senders([child.path.name for child in self.children], loose)
        return {each.path.name: each.signer for each in self.children if each.signer} | found

    @cached_property
    def signer(self) -> Student | None:
        """Whose it is, if it is a zip from `kitlib hand-in`, packed or unpacked."""
        for file in self.files:
            is_signature = file.shown == self.path / SIGNATURE and not file.problem
            if is_signature and (signed := signature.read(file.path)):
                return Student(("lab", signed.id), self.name, clues=(self.name,))
        # Kit 0.2 put the learner's name only in the name of the zip. It numbered a second (2), so
        # (1) is a browser's mark on another learner's zip.
        found = HAND_IN.fullmatch(f"{self.name}.zip")
        if self.is_folder and found and found["name"] and "(1)" not in (found["copy"] or ""):
            return Student.named(found["name"])
        return None

    @cached_property
    def core(self) -> "_Entry":
        """This folder, less any that only wraps one other."""
        wraps = len(self.worked) == 1 and self.worked[0].is_folder
        return self.worked[0].core if wraps and not self.senders and not self.is_lab else self

    @property
    def is_lab(self) -> bool:
        """Whether its notebooks are in exercises/, with at most diffs and own zips beside that."""
        beside = [each for each in self.worked if each.path.name != EXERCISES]
        zips = [each for each in beside if HAND_IN.fullmatch(each.path.name)]
        if len(beside) == len(self.worked) or len(set(self.senders.values())) > 1:
            return False
        return not any(each.lessons for each in beside if each not in zips)

    @property
    def is_export(self) -> bool:
        """Whether a course site has filled it, or it holds several students' stamps."""
        names = [child.path.name for child in self.core.children]
        senders = {self.core.senders.get(child.path.name) for child in self.core.worked}
        has_several = len({sender.name for sender in senders if sender}) > 1
        return has_several or any(map(stamps.is_unmistakable, names))

    @cached_property
    def copies(self) -> Counter[str]:
        """For each lesson, or each challenge if there is none, how many names it has here."""
        if self.core.is_lab:
            return Counter(self.lessons)
        names = defaultdict(set)
        for child in self.core.worked:
            for task in child.lessons if self.lessons else child.challenges:
                name = child.path.name
                names[task].add(name if child.is_folder else _COPY_MARK.sub("", name))
        return Counter({task: len(each) for task, each in names.items()})


def owners(files: list[File], name: str) -> dict[File, Student]:
    """A file that these rules do not place is left out. `name` is that of the whole class."""
    top = _Entry(PurePosixPath(), files)
    if top.is_lab or _is_one_set_of_notebooks(top):
        return dict.fromkeys(files, Student.named(name))
    return _owners_in(top, "")


def _is_one_set_of_notebooks(top: _Entry) -> bool:
    """Whether it holds notebooks of its own, and all work in it has the kit's names for it."""
    kits = {f"{name}.ipynb" for name in notebooks.names()} | {"primers"}
    names = {child.path.name for child in top.worked if not child.has_only_fixes}
    has_own = any(not child.is_folder for child in top.worked if child.path.name in names)
    return has_own and names <= kits and not top.senders


def _owners_in(folder: _Entry, prefix: str) -> dict[File, Student]:
    """`prefix` goes before the name of a student's folder, to keep two groups' students apart."""
    found: dict[File, Student] = {}
    for entry in folder.children:
        others = [other for other in folder.worked if other is not entry]
        if sender := folder.senders.get(entry.path.name):
            found |= dict.fromkeys(entry.files, sender)
        elif not entry.is_folder:
            continue
        elif not others and _holds_a_class(entry):
            found |= _owners_in(entry, prefix)
        elif entry.is_export:
            found |= _owners_in(entry, f"{prefix}{entry.name}/")
        elif _is_one_students(entry, others):
            found |= dict.fromkeys(entry.files, Student.named(prefix + entry.name))
    return found


def _holds_a_class(only: _Entry) -> bool:
    """Whether the only folder with work in it is a wrapper, and not the only student's."""
    core = only.core
    has_only_folders = len(core.worked) > 1 and all(child.is_folder for child in core.worked)
    if only.is_export or max(only.copies.values(), default=0) > 1:
        return True
    return has_only_folders and not core.is_lab


def _is_one_students(folder: _Entry, others: list[_Entry]) -> bool:
    """Two copies of a lesson are attempts only if a folder beside this has that lesson once."""
    for lesson, count in folder.copies.items():
        is_beside_a_student = any(other.copies[lesson] == 1 for other in others)
        if count > (MAX_ATTEMPTS if is_beside_a_student else 1):
            return False
    return True
