"""The exercises: one module for each bug, named as the bug is, with a tuple `EXERCISES`."""

import importlib

from kitlib.catalog import BUGS, Bug
from kitlib.errors import KitError
from kitlib.workshop.exercises.kinds import Exercise


def of_bug(bug: Bug) -> tuple[Exercise, ...]:
    return importlib.import_module(f"{__name__}.{bug.name}").EXERCISES


def exercise(number: str) -> Exercise:
    """The exercise with this number, such as "1.2"."""
    tasks = {task.number: task for bug in BUGS for task in of_bug(bug)}
    if str(number) not in tasks:
        raise KitError(f"There is no exercise {number!r}. There are: {', '.join(tasks)}.")
    return tasks[str(number)]
