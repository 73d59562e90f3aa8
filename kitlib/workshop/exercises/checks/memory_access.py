"""Watch what an interpreted Triton kernel loads and stores, and keep it from doing harm."""

import contextlib
import inspect
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy
import torch

from kitlib.errors import KitError
from kitlib.formatting import wrapped
from kitlib.internals import interpreter
from kitlib.kernels import triton_runtime
from kitlib.process.timer import time_limit
from kitlib.show.memory import Access, AccessLog, accesses
from kitlib.show.picture import Picture
from kitlib.workshop.exercises.feedback import explain, learners_line

NOT_A_KERNEL = "This must be a Triton kernel: keep the @triton.jit line above it."


@contextlib.contextmanager
def tracing(arrays: Mapping[str, torch.Tensor], order: Sequence[int] = ()) -> Iterator[AccessLog]:
    """Record the accesses of the launches in the block. One outside the arrays is not made.

    The interpreter is kinder than a GPU: it runs the programs in turn, and gives 0 for a lane that
    is masked off. Here `order` says which run, and without `other=` such a lane holds rubbish.
    """
    triton_runtime.require_triton()
    trace = AccessLog(0, {name: array.numel() for name, array in arrays.items()})
    program = 0

    def start(turn: int, programs: int) -> int:
        nonlocal program
        trace.programs = programs
        program = order[turn] if order else turn
        return program

    def allow(verb: str, address: int) -> bool:
        name = min(arrays, key=lambda name: _distance(address, arrays[name]))
        element = (address - arrays[name].data_ptr()) // arrays[name].element_size()
        if (access := Access(program, verb, name, element)) not in trace.accesses:
            stack = list(traceback.walk_stack(inspect.currentframe()))
            trace.accesses[access] = learners_line(reversed(stack))
        return not trace.is_stray(access)

    with interpreter.watching(
        start=start, allow=allow, rubbish=lambda like: _rubbish(like, program)
    ):
        yield trace


def stray_access(trace: AccessLog) -> str | None:
    for access, line in trace.accesses.items():
        if trace.is_stray(access):
            verb = "read" if access.verb == "loads" else "wrote"
            return (
                f"Your kernel {verb} outside its arrays: program {access.program} {access.verb} "
                f"{access.array}[{access.element}], and {access.array} has a length of "
                f"{trace.sizes[access.array]}. Is a mask= missing?\n{line}"
            )
    return None


def race(trace: AccessLog) -> str | None:
    for store, rival in trace.races():
        first, second = sorted([store.program, rival.program])
        place = f"{store.array}[{store.element}]"
        clash = f"Programs {first} and {second} both store {place}"
        if rival.verb != "stores":
            clash = f"Program {store.program} stores {place}, which {rival.program} {rival.verb}"
        return (
            f"{clash}. On a GPU they run at once, and race for it. Give each element one owner.\n"
            f"{trace.accesses[store]}"
        )
    return None


def launch(kernel: Any, grid: Sequence[int], *args: Any, **kwargs: Any) -> None:
    """`kernel[grid](*args, **kwargs)` on the CPU. A stray access is an error, and not a crash."""
    if problem := stray_access(_traced_launch(kernel, grid, args, kwargs)):
        raise KitError(problem)


def draw_launch(kernel: Any, grid: Sequence[int], *args: Any, **kwargs: Any) -> Picture:
    """Launch a kernel, and draw what each program loads and stores, outside its arrays too."""
    return accesses(_traced_launch(kernel, grid, args, kwargs))


def _traced_launch(
    kernel: Any, grid: Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
) -> AccessLog:
    """A slip gets its line and some advice, and not the interpreter's traceback."""
    if not hasattr(kernel, "arg_names"):
        raise KitError(NOT_A_KERNEL)
    named = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
    arrays = {
        name.removesuffix("_ptr"): value
        for name, value in named.items()
        if isinstance(value, torch.Tensor)
    }
    with tracing(arrays) as trace:
        try:
            with time_limit():
                triton_runtime.launch(kernel, grid, *args, **kwargs)
        except Exception as error:
            raise KitError(wrapped(explain(error))) from error
    return trace


def _distance(address: int, array: torch.Tensor) -> int:
    return max(array.data_ptr() - address, address - (array.data_ptr() + array.nbytes - 1), 0)


def _rubbish(like: numpy.ndarray, program: int) -> numpy.ndarray:
    """What would do most harm: a NaN, or an integer that is now the program's own and now not."""
    if like.dtype.kind == "f":
        return numpy.full_like(like, numpy.nan)
    lanes = numpy.arange(like.size).reshape(like.shape)
    return numpy.where(lanes % 2, program, 101).astype(like.dtype)
