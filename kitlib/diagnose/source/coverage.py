"""Note which of PyTorch's functions run, and for which piece of the compiler's work."""

import contextlib
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from kitlib.diagnose.source import profilers
from kitlib.diagnose.source.lines_run import is_long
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
    # If they were asked for: how often each line ran, in the functions that are not plumbing.
    lines: dict[Function, dict[int, int]] = field(default_factory=dict)
    # For each error, the innermost task that it left, and its stack from the innermost frame.
    errors: dict[str, tuple[Task, list[Function]]] = field(default_factory=dict)

    def add(self, task: Task, code: CodeType) -> None:
        if function := Function.of(code):
            self.functions[function] = code
            self.tasks[task].add(function)

    def absent_from(self, other: "Coverage") -> set[Function]:
        """The functions that did not run there, or that ran there without some of their lines."""
        in_part = {x for x in other.lines if self.lines.get(x, {}).keys() - other.lines[x].keys()}
        return (self.functions.keys() - other.functions.keys()) | in_part

    def long(self) -> set[tuple[str, str]]:
        """The keys of the functions that are too long to read whole."""
        return {function.key for function, code in self.functions.items() if is_long(code)}

    def line_keys(self, function: Function) -> list[tuple[str, str]]:
        """For each line that ran, a key like the function's own."""
        file, name = function.key
        return [(file, f"{name}+{line - function.line}") for line in self.lines.get(function, ())]


@contextlib.contextmanager
def covering(
    off: Collection[Switch] = (), *, exporting: bool = False, lines: bool = False
) -> Iterator[Coverage]:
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

    counted: list[tuple[CodeType, dict[int, int]]] = []
    counting = _counting_lines(_is_the_compilers) if lines else contextlib.nullcontext(counted)
    try:
        with hooks.watching(doing, off, exporting), counting as counted, doing(running[0]):
            yield coverage
    finally:
        profiler.stop()
        coverage.lines = {x: dict(counts) for code, counts in counted if (x := Function.of(code))}
        for task in profiler.tasks:
            coverage.tasks[task] = set()
            for code in [*task.handlers, *profiler.called_for(task)]:
                coverage.add(task, code)


@contextlib.contextmanager
def covering_lines(files: Collection[str]) -> Iterator[set[tuple[str, int]]]:
    """The lines that run in these files, named relative to the torch package, as the block ends."""
    lines: set[tuple[str, int]] = set()
    with _counting_lines(lambda code: relative(code.co_filename) in files) as counted:
        yield lines
    for code, counts in counted:
        lines.update((relative(code.co_filename) or "", line) for line in counts)


@contextlib.contextmanager
def _counting_lines(
    is_wanted: Callable[[CodeType], bool],
) -> Iterator[list[tuple[CodeType, dict[int, int]]]]:
    """For each function that is wanted, how often each of its lines runs."""
    counted: list[tuple[CodeType, dict[int, int]]] = []
    # Hashing a code object is slow. Each is kept here, so that no other can get its id.
    tracers: dict[int, tuple[CodeType, Any]] = {}

    def counting_into(counts: dict[int, int]) -> Any:
        def on_line(frame: FrameType, event: str, _: Any) -> Any:
            if event == "line":
                counts[frame.f_lineno] += 1
            return on_line

        return on_line

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if id(code) not in tracers:
            tracers[id(code)] = code, None
            if is_wanted(code):
                counted.append((code, defaultdict(int)))
                tracers[id(code)] = code, counting_into(counted[-1][1])
        return tracers[id(code)][1]

    hooks.hide_from_dynamo(on_call, counting_into({}))
    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield counted
    finally:
        sys.settrace(previous)


def _is_the_compilers(code: CodeType) -> bool:
    function = Function.of(code)
    return bool(function and function.part)


def stack_of(error: BaseException) -> list[Function]:
    """PyTorch's functions that the error passed through, from the innermost."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    inner = stack_of(error.__cause__) if error.__cause__ else []
    return inner + [found for frame in reversed(frames) if (found := Function.of(frame.f_code))]
