"""The lessons, exercises, challenges and drills that a teacher has set."""

from collections.abc import Sequence
from dataclasses import dataclass

from kitlib import catalog
from kitlib.errors import KitError
from kitlib.workshop.challenges import names as challenge_names
from kitlib.workshop.exercises import exercise, of_bug
from kitlib.workshop.exercises.kinds import Exercise


@dataclass(frozen=True)
class Assignment:
    lessons: dict[str, list[Exercise]]  # by the name of the notebook
    challenges: list[str]
    challenges_are_optional: bool  # they count only for a student who hands one in
    drills: bool  # whether those that a student hands in are marked


def assignment(lessons: Sequence[str | int], challenges: Sequence[str], drills: bool) -> Assignment:
    """Only what is named, or everything if nothing is. "2.3" among the lessons is one exercise."""
    everything = not lessons and not challenges and not drills
    names = [str(name).removesuffix(".ipynb") for name in lessons]
    numbers = {exercise(name).number for name in names if "." in name}
    if unmarked := numbers - {task.number for bug in catalog.BUGS for task in of_bug(bug)}:
        raise KitError(f"Exercise {min(unmarked)} is for practice, and has no mark.")
    bugs = catalog.BUGS if everything else [catalog.find(name) for name in names if "." not in name]
    tasks = {
        bug.notebook: [task for task in of_bug(bug) if bug in bugs or task.number in numbers]
        for bug in catalog.BUGS
    }
    if unknown := [name for name in challenges if name not in challenge_names()]:
        raise KitError(
            f"No challenge or case is called {unknown[0]!r}. Choose from `kitlib patch list`."
        )
    return Assignment(
        {lesson: each for lesson, each in tasks.items() if each},
        [name for name in challenge_names() if everything or name in challenges],
        challenges_are_optional=everything,
        drills=everything or drills,
    )
