"""Make one program of the recordings of several calls."""

from dataclasses import replace
from typing import Any

import torch

from kitlib.diagnose.shrinker.program import Name, Program, Step, Value, contents

_NUMBERS = (bool, int, float)


def merged(programs: list[Program]) -> Program:
    """A number that differs between the calls becomes an input, or a size that is read from one.

    Calls that took different paths cannot be merged, and then the result is the last alone.
    """
    last = programs[-1]
    if len(programs) == 1 or any(_outline(each) != _outline(last) for each in programs):
        return last
    names: dict[str, Name] = {}
    values = [dict(each.values) for each in programs]
    reads: list[Step] = []

    def lifted(versions: tuple[Any, ...], step: Step) -> Any:
        if len(set(map(repr, versions))) == 1:
            return versions[-1]
        if repr(versions) not in names:
            name = names[repr(versions)] = Name(f"n{len(names)}")
            for own, number in zip(values, versions, strict=True):
                own[name.text] = Value(torch.tensor(number), repr(number), number=number)
            if size := _as_size(programs, versions):
                reads.append(Step("torch.Tensor.size", size, {}, (name.text,), origin=step.origin))
        return names[repr(versions)]

    steps = []
    for same in zip(*(each.steps for each in programs), strict=True):
        columns = zip(*(contents((step.args, step.kwargs)) for step in same), strict=True)
        new = iter([lifted(column, same[-1]) for column in columns])
        steps.append(same[-1].with_arguments(lambda _, new=new: next(new)))
    return replace(last, steps=(*reads, *steps), values=values[-1], earlier=tuple(values[:-1]))


def _outline(program: Program) -> Any:
    blank = (s.with_arguments(lambda x: 0 if type(x) in _NUMBERS else x) for s in program.steps)
    return [(step.function, step.args, step.kwargs, step.results) for step in blank]


def _as_size(programs: list[Program], versions: tuple[Any, ...]) -> tuple[Name, int] | None:
    for name in programs[-1].inputs:
        shapes = [each.values[name].tensor.shape for each in programs if name in each.values]
        for dim, sizes in enumerate(zip(*shapes, strict=False)):
            if repr(sizes) == repr(versions):
                return Name(name), dim
    return None
