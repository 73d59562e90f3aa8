"""Note which of PyTorch's functions one thread calls, and what each of them calls in turn.

From Python 3.12, cProfile records every thread, and switching it makes Python instrument all code
again. So `sys.monitoring` takes its place there.
"""

import cProfile
import sys
import threading
from collections.abc import Iterator
from types import CodeType
from typing import Any

from kitlib.errors import Unavailable
from kitlib.internals.source import hooks
from kitlib.internals.source.functions import relative
from kitlib.internals.source.tasks import Task

Called = Iterator[tuple[CodeType, set[str]]]  # each function, with the names of those it called


class _ByCProfile:
    """cProfile is written in C, so it is cheap and Dynamo ignores it."""

    def __init__(self) -> None:
        self.tasks: dict[Task, cProfile.Profile] = {}  # in the order that they began
        self._running: cProfile.Profile | None = None

    def switch_to(self, task: Task) -> None:
        self.stop()
        if task not in self.tasks:
            self.tasks[task] = cProfile.Profile(builtins=False)
        self._running = self.tasks[task]
        self._running.enable(builtins=False)

    def stop(self) -> None:
        if self._running:
            self._running.disable()

    def called_for(self, task: Task) -> Called:
        entries: list[Any] = self.tasks[task].getstats()
        for entry in entries:
            yield entry.code, {call.code.co_name for call in entry.calls or ()}


class _ByMonitoring:
    """Code is known by its id, since hashing a code object is slow."""

    def __init__(self) -> None:
        self.tasks: dict[Task, set[tuple[int, int]]] = {}  # each call's caller and callee
        self._codes: dict[int, CodeType] = {}
        self._calls: set[tuple[int, int]] = set()
        self._thread = threading.get_ident()
        self._monitoring = monitoring = sys.monitoring  # type: ignore[attr-defined, unused-ignore]
        free = [tool for tool in (monitoring.PROFILER_ID, 3, 4) if not monitoring.get_tool(tool)]
        if not free:
            raise Unavailable("Other profilers hold all of Python's monitoring slots.")
        self._tool = free[0]
        hooks.hide_from_dynamo(self._on_start)
        monitoring.use_tool_id(self._tool, "kitlib")
        monitoring.register_callback(self._tool, monitoring.events.PY_START, self._on_start)
        monitoring.set_events(self._tool, monitoring.events.PY_START)

    def _on_start(self, code: CodeType, _: int) -> object:
        if id(code) not in self._codes:
            if not relative(code.co_filename):
                return self._monitoring.DISABLE  # for this function, which then costs nothing
            self._codes[id(code)] = code
        if threading.get_ident() == self._thread:
            self._calls.add((id(sys._getframe(2).f_code), id(code)))
        return None

    def switch_to(self, task: Task) -> None:
        self._calls = self.tasks.setdefault(task, set())

    def stop(self) -> None:
        self._monitoring.set_events(self._tool, 0)
        self._monitoring.register_callback(self._tool, self._monitoring.events.PY_START, None)
        self._monitoring.free_tool_id(self._tool)

    def called_for(self, task: Task) -> Called:
        callees: dict[int, set[str]] = {callee: set() for _, callee in self.tasks[task]}
        for caller, callee in self.tasks[task]:
            if caller in callees:
                callees[caller].add(self._codes[callee].co_name)
        return ((self._codes[code], names) for code, names in callees.items())


def start() -> _ByCProfile | _ByMonitoring:
    return _ByMonitoring() if hasattr(sys, "monitoring") else _ByCProfile()
