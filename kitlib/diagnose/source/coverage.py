"""Note which of PyTorch's functions run, and for which piece of the compiler's work."""

import contextlib
import cProfile
import sys
import traceback
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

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

    def add(self, task: Task, code: CodeType, calls: Iterable[Any] = ()) -> None:
        if function := Function.of(code):
            self.functions[function] = code
            self.tasks[task].add(function)
            # One that it does not name is a callback, and says nothing of its own code.
            named = {call.code.co_name for call in calls}.intersection(code.co_names)
            self.callees.setdefault(function, set()).update(named)

    def branches(self, function: Function) -> list[tuple[str, str]]:
        """A key like the function's own for each call that it made."""
        return [(function.file, f"{function.function}>{x}") for x in self.callees[function]]


@contextlib.contextmanager
def covering(off: Collection[Switch] = (), *, exporting: bool = False) -> Iterator[Coverage]:
    """Record the block, which must compile afresh: a hit in a graph cache runs no pass.

    The first compile of a process also imports and registers much, slowly. Let it go unrecorded.
    """
    coverage, profiler = Coverage(), _Profiler()
    try:
        with hooks.watching(profiler.doing, off, exporting), profiler.doing(Task("")):
            yield coverage
    finally:
        for task, profile in profiler.profiles.items():
            coverage.tasks[task] = set()
            for code in task.handlers:
                coverage.add(task, code)
            for entry in profile.getstats():
                coverage.add(task, entry.code, entry.calls or ())  # type: ignore[arg-type]
        coverage.errors = profiler.errors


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


class _Profiler:
    """A profile for each task. cProfile is written in C, so it is cheap and Dynamo ignores it."""

    def __init__(self) -> None:
        self.profiles: dict[Task, cProfile.Profile] = {}
        self.errors: dict[str, tuple[Task, list[Function]]] = {}
        self._running: list[cProfile.Profile] = []

    @contextlib.contextmanager
    def doing(self, task: Task) -> Iterator[None]:
        if task not in self.profiles:
            self.profiles[task] = cProfile.Profile(builtins=False)
        outer, own = self._running[-1:], self.profiles[task]
        for profile in outer:
            profile.disable()
        self._running.append(own)
        own.enable(builtins=False)
        try:
            yield
        except Exception as error:
            self.errors.setdefault(describe(error), (task, stack_of(error)))
            raise
        finally:
            self._running.pop().disable()
            for profile in outer:
                profile.enable(builtins=False)


def stack_of(error: BaseException) -> list[Function]:
    """PyTorch's functions that the error passed through, from the innermost."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    inner = stack_of(error.__cause__) if error.__cause__ else []
    return inner + [found for frame in reversed(frames) if (found := Function.of(frame.f_code))]
