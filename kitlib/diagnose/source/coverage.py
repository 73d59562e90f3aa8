"""Note which of PyTorch's functions run, and for which piece of the compiler's work."""

import contextlib
import sys
import traceback
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from kitlib.diagnose.source import profilers
from kitlib.internals.source import hooks
from kitlib.internals.source.functions import Function, relative
from kitlib.internals.source.tasks import Switch, Task
from kitlib.programs.outcomes import describe


@dataclass
class Coverage:
    """What ran in one block. It is filled in as the block ends."""

    functions: dict[Function, CodeType] = field(default_factory=dict)
    # What ran for each task, and not for a task inside it. They are in the order that they began.
    tasks: dict[Task, set[Function]] = field(default_factory=dict)
    # The names of the functions that each called. They show which of its branches it took.
    callees: dict[Function, set[str]] = field(default_factory=dict)
    # For each error, the innermost task that it left, and its stack from the innermost frame.
    errors: dict[str, tuple[Task, list[Function]]] = field(default_factory=dict)

    def add(self, task: Task, code: CodeType, called: Iterable[str] = ()) -> None:
        if function := Function.of(code):
            self.functions[function] = code
            self.tasks[task].add(function)
            # One that it does not name is a callback, and says nothing of its own code.
            named = set(called).intersection(code.co_names)
            self.callees.setdefault(function, set()).update(named)

    def branches(self, function: Function) -> list[tuple[str, str]]:
        """A key like the function's own for each call that it made."""
        return [(function.file, f"{function.function}>{x}") for x in self.callees[function]]


@contextlib.contextmanager
def covering(off: Collection[Switch] = (), *, exporting: bool = False) -> Iterator[Coverage]:
    """Record the block, which must compile afresh: a hit in a graph cache runs no pass.

    The first compile of a process also imports and registers much, slowly. Let it go unrecorded.
    """
    coverage, profiler = Coverage(), profilers.start()
    running = [Task("")]  # the innermost comes last

    @contextlib.contextmanager
    def doing(task: Task) -> Iterator[None]:
        running.append(task)
        profiler.switch_to(task)
        try:
            yield
        except Exception as error:
            coverage.errors.setdefault(describe(error), (task, stack_of(error)))
            raise
        finally:
            running.pop()
            profiler.switch_to(running[-1])

    try:
        with hooks.watching(doing, off, exporting), doing(running[0]):
            yield coverage
    finally:
        profiler.stop()
        for task in profiler.tasks:
            coverage.tasks[task] = set()
            for code in task.handlers:
                coverage.add(task, code)
            for code, called in profiler.called_for(task):
                coverage.add(task, code, called)


@contextlib.contextmanager
def covering_lines(files: Collection[str]) -> Iterator[Counter[tuple[str, int]]]:
    """How often each line of these files, named relative to the torch package, runs."""
    lines: Counter[tuple[str, int]] = Counter()
    wanted: dict[str, bool] = {}

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        lines[relative(frame.f_code.co_filename) or "", frame.f_lineno] += 1
        return on_line

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        if (filename := frame.f_code.co_filename) not in wanted:
            wanted[filename] = relative(filename) in files
        return on_line if wanted[filename] else None

    hooks.hide_from_dynamo(on_call, on_line)
    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield lines
    finally:
        sys.settrace(previous)


def stack_of(error: BaseException) -> list[Function]:
    """PyTorch's functions that the error passed through, from the innermost."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    inner = stack_of(error.__cause__) if error.__cause__ else []
    return inner + [found for frame in reversed(frames) if (found := Function.of(frame.f_code))]
