"""Mark the challenges, from the diffs that a student hands in."""

import functools
import re
from collections.abc import Sequence

from kitlib.catalog import CHALLENGES
from kitlib.workshop import challenges
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading import reviews
from kitlib.workshop.grading.assignment import Assignment
from kitlib.workshop.grading.files import File
from kitlib.workshop.grading.marks import Marked
from kitlib.workshop.grading.students import stamps
from kitlib.workshop.grading.workers import Workers


def challenges_for(file: File, assigned: Assignment) -> list[str]:
    """Those of the set challenges and cases that the diff's name gives, or else its folder's.

    A diff that names none is tried on each that was set by name, or else on the five challenges.
    """
    places = [file.shown.name]
    if not file.shown.parent.suffix:  # a zip is named after its student, who may be called Mask
        places.append(file.shown.parent.name)
    for place in places:
        if named := challenges_in(stamps.own_name(place)):
            return [name for name in assigned.challenges if name in named]
    five = [each.name for each in CHALLENGES]
    return five if assigned.challenges_are_optional else assigned.challenges


def challenges_in(text: str) -> set[str]:
    """The longest names are tried first, since mask_uint8_min is a case, and is not `mask`."""
    names = "|".join(sorted(challenges.names(), key=len, reverse=True))
    return set(re.findall(f"(?<![a-z])({names})(?![a-z])", re.sub("[ -]", "_", text.lower())))


def mark_diff(workers: Workers, file: File, names: Sequence[str]) -> Marked:
    """A diff that may be meant for any of several challenges counts only for those it fixes."""
    marked = Marked()
    for name in names:
        reviewer = functools.partial(challenges.check_diff, name)
        marked.marks[name], is_the_model = reviews.review(workers, file, reviewer)
        if is_the_model:
            marked.notes.append(f"{file.shown} is the same as the kit's model patch")
    if len(names) > 1:
        marked.marks = {n: mark for n, mark in marked.marks.items() if mark.status is Status.PASSED}
        if not marked.marks:
            advice = "Name it after its challenge, such as mask.diff, to get the reason."
            marked.notes.append(f"{file.shown} fixes no challenge. {advice}")
    return marked
