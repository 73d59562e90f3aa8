"""Model answers as a learner's cell would give them, edited or not."""

import functools
import itertools
import linecache

import torch

from kitlib.workshop import exercise
from kitlib.workshop.exercises import every_exercise

TASKS = every_exercise()
_cell_numbers = itertools.count()


def model(number):
    return exercise(number).solution().text.partition("exercise(")[0]


def edited(number, old, new):
    assert old in model(number)
    return model(number).replace(old, new)


def run_cell(number, source):
    """The answer that a cell defines."""
    if source.startswith("%%"):
        return "\n" + source.partition("\n")[2]
    names = {"torch": torch, "reduce": functools.reduce, "__name__": "__main__"}
    names["aten"] = torch.ops.aten
    if "_kernel(" in source:
        import triton.language

        names |= {"triton": triton, "tl": triton.language}
    if earlier := getattr(exercise(number), "builds_on", None):
        names[earlier.answer] = run_cell(earlier.number, model(earlier.number))
    file = f"cell_{next(_cell_numbers)}.py"  # Triton reads a kernel's source, as IPython keeps it
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), names)
    return names[exercise(number).answer]


def judge_cell(number, source, *more):
    if number == "5.5" and not more:
        more = [run_cell("5.4", model("5.4"))]
    return exercise(number).judge(run_cell(number, source), *more)


def judge(number, old="", new=""):
    return judge_cell(number, edited(number, old, new))
