"""The exercises: a module for each bug, named as the bug is, and one for the primers.

Each module has a tuple `EXERCISES`.
"""

import importlib

from kitlib.catalog import BUGS, Bug
from kitlib.errors import KitError
from kitlib.workshop.exercises.kinds import Exercise


def of_bug(bug: Bug) -> tuple[Exercise, ...]:
    """The exercises of a lesson that have a mark."""
    return tuple(task for task in _of_module(bug.name) if task.marked)


def every_exercise() -> list[Exercise]:
    """With the warm-ups and the primers' exercises, which have no marks."""
    modules = [*(bug.name for bug in BUGS), "primers"]
    return [task for module in modules for task in _of_module(module)]


def exercise(number: str) -> Exercise:
    """The exercise with this number, such as "1.2"."""
    tasks = {task.number: task for task in every_exercise()}
    if str(number) not in tasks:
        raise KitError(f"There is no exercise {number!r}. There are: {', '.join(sorted(tasks))}.")
    return tasks[str(number)]


def _of_module(name: str) -> tuple[Exercise, ...]:
    return importlib.import_module(f"{__name__}.{name}").EXERCISES
