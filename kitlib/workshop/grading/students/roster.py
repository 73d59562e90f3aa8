"""Give each file to its student, by the rules in this package's docstring."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from kitlib.errors import KitError
from kitlib.workshop import signature
from kitlib.workshop.grading import notebooks
from kitlib.workshop.grading.files import File
from kitlib.workshop.grading.students import class_list, folders
from kitlib.workshop.grading.students.class_list import ListedStudent
from kitlib.workshop.grading.students.student import Student
from kitlib.workshop.signature import SIGNATURE, Signature

Owners = dict[File, Student]


@dataclass
class Roster:
    students: dict[str, list[File]]  # by the name of their row
    unclaimed: list[File]
    notes: dict[str, list[str]]  # on who a student is, by the name of their row


def find(files: list[File], name: str, pattern: str | None, list_path: Path | None) -> Roster:
    """`name` is that of the folder or zip that the files were found in."""
    signatures = _signatures(files)
    owners = _across_moodle_exports(folders.owners(files, name))
    if pattern is not None:
        owners |= _by_pattern(files, pattern)
    owners |= _by_signature(signatures, owners)

    notes: dict[Student, list[str]] = defaultdict(list)
    listed: list[Student] = []
    if list_path:
        entries = class_list.read(list_path)
        owners, listed = _by_class_list(files, owners, entries), list(map(_student_of, entries))
        for student in set(owners.values()) - set(listed):
            notes[student].append("nobody on the class list has this name or id")
    for student, own in _files_by_student(owners).items():
        typed = sorted({signatures[file].name for file in own if file in signatures} - {""})
        if len(typed) > 1:
            notes[student].append(f"handed in under several names: {', '.join(typed)}")

    students: dict[Student, list[File]] = {student: [] for student in listed}
    students |= _files_by_student(owners)
    names = _row_names(list(students))
    return Roster(
        dict(sorted((names[student], own) for student, own in students.items())),
        [file for file in files if file not in owners],
        {names[student]: notes[student] for student in students},
    )


def _files_by_student(owners: Owners) -> dict[Student, list[File]]:
    found = defaultdict(list)
    for file in sorted(owners, key=lambda file: file.shown):
        found[owners[file]].append(file)
    return dict(found)


def _across_moodle_exports(owners: Owners) -> Owners:
    """Moodle numbers a student anew for each assignment, so a name has a number in each export."""
    files = _files_by_student(owners)
    namesakes = defaultdict(list)
    for student in files:
        if student.key[0] == "Moodle":
            namesakes[student.name].append(student)

    def traces(student: Student) -> set[str]:
        """One student has only one number in each export, and for each lesson."""
        exports = {str(file.shown).partition(student.name)[0] for file in files[student]}
        read = (notebooks.read(file) for file in files[student] if file.is_notebook)
        return exports | {lesson for notebook in read for lesson in notebook.lessons}

    first: dict[Student, Student] = {}
    for same in namesakes.values():
        if all(traces(a).isdisjoint(traces(b)) for a, b in itertools.combinations(same, 2)):
            first |= dict.fromkeys(same, same[0])
    return {file: first.get(student, student) for file, student in owners.items()}


def _by_pattern(files: list[File], pattern: str) -> Owners:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise KitError(f"The pattern {pattern!r} is no regular expression: {error}.") from error
    found = {}
    for file in files:
        match = compiled.search(str(file.shown))
        if match and (name := next(filter(None, match.groups() or [match[0]]), None)):
            found[file] = Student.named(name)
    work = [file for file in files if file.is_work]
    with_work = {found[file] for file in work if file in found}
    if work and not with_work:
        raise KitError(f"The pattern {pattern!r} matches no path, such as {work[0].shown}.")
    return {file: student for file, student in found.items() if student in with_work}


def _signatures(files: list[File]) -> dict[File, Signature]:
    """For each file that `kitlib hand-in` packed, whether or not its zip was since unpacked."""

    def composed(path: object) -> str:  # macOS stores an accent apart from its letter
        return unicodedata.normalize("NFC", str(path))

    by_path = {composed(file.shown): file for file in files}
    found: dict[File, Signature] = {}
    for file in files:
        is_readable = file.shown.name == SIGNATURE and not file.problem and not file.is_set_aside
        if is_readable and (signed := signature.read(file.path)):
            packed = (composed(file.shown.parent / name) for name in [SIGNATURE, *signed.files])
            found |= {by_path[path]: signed for path in packed if path in by_path}
    return found


def _by_signature(signatures: dict[File, Signature], senders: Owners) -> Owners:
    """A zip is its signer's. `senders` says whose folder or stamp each file came under."""
    labs: dict[str, list[File]] = defaultdict(list)
    for file in sorted(signatures, key=lambda file: signatures[file].time):
        labs[signatures[file].id].append(file)

    found: Owners = {}
    signers: dict[Student, set[Student]] = defaultdict(set)  # by their one sender
    for lab, files in labs.items():
        newest = signatures[files[-1]]
        under = list(dict.fromkeys(senders[file] for file in files if file in senders))
        clues = (newest.name, *(clue for sender in under for clue in sender.clues))
        name = newest.name or (under[-1].name if under else str(files[-1].shown.parent))
        signer = Student(("lab", lab), name, f"lab {lab[:4]}", clues)
        if len(under) == 1:
            (sender,) = under
            # One student may have two labs. Only a course site's stamp can show that.
            if sender != Student.named(sender.name):
                signer = next((each for each in signers[sender] if each.name == name), signer)
            signers[sender].add(signer)
        found |= dict.fromkeys(files, signer)

    # What else came from the sender of one student's zip is that student's too.
    for file, sender in senders.items():
        if file not in found and len(signers[sender]) == 1:
            (found[file],) = signers[sender]
    return found


def _student_of(entry: ListedStudent) -> Student:
    return Student(("listed", entry.name, *entry.ids), entry.name, ", ".join(entry.ids))


def _by_class_list(files: list[File], owners: Owners, entries: list[ListedStudent]) -> Owners:
    """The same files under the list's names, with any that only the list can place."""
    given = {
        file: _student_of(entry)
        for entry in entries
        for name in entry.files
        for file in files
        if f"/{name.strip('/')}/" in f"/{file.shown}/"
    }
    owners = _by_whole_names([f for f in files if f not in owners], entries) | owners
    owners = {file: student for file, student in owners.items() if file not in given}

    found: Owners = {}
    taken: dict[ListedStudent, File] = {}
    for student, own in _files_by_student(owners).items():
        fits = class_list.fitting(entries, student.clues)
        example = next((file for file in own if file.is_work), own[0])
        if len(fits) > 1:
            whom = " and ".join(f"{each.name} ({', '.join(each.ids)})" for each in fits)
            raise _unsettled(f"{example.shown} fits more than one student of the list: {whom}")
        if fits and example.is_work and taken.setdefault(fits[0], example) != example:
            both = f"{taken[fits[0]].shown} and {example.shown}"
            raise _unsettled(f"{fits[0].name} on the class list fits two students, those of {both}")
        found |= dict.fromkeys(own, _student_of(fits[0]) if fits else student)
    return found | given


def _by_whole_names(files: list[File], entries: list[ListedStudent]) -> Owners:
    """A file with no student yet is theirs whose name is all of a folder's name, or of its own."""
    found = {}
    for file in files:
        names = {name.removesuffix(".zip") for name in [*file.shown.parent.parts, file.shown.stem]}
        fits = [name for name in names if class_list.fitting(entries, [name])]
        if len(fits) == 1 and not file.is_set_aside:
            found[file] = Student.named(fits[0])
    return found


def _unsettled(what: str) -> KitError:
    return KitError(
        f"{what}. To say whose a file, folder or zip is, add a column called `file` to the class "
        "list, and put its name there. Or pick an id from each path with --student-pattern."
    )


def _row_names(students: list[Student]) -> dict[Student, str]:
    """Students of one name are shown with what tells them apart."""
    counts = Counter(student.name for student in students)
    names: dict[Student, str] = {}
    for student in students:
        name = student.name
        if counts[name] > 1 and student.detail:
            name = f"{name} ({student.detail})"
        numbered = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        names[student] = next(each for each in numbered if each not in names.values())
    return names
