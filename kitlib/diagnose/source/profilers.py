"""Note which of PyTorch's functions one thread calls.

From Python 3.12, cProfile records every thread, and switching it makes Python instrument all code
again. So `sys.monitoring` takes its place there.
"""

import cProfile
import sys
import threading
from types import CodeType
from typing import Any

from kitlib.errors import Unavailable
from kitlib.internals.source import hooks
from kitlib.internals.source.functions import relative
from kitlib.internals.source.tasks import Task


class _ByCProfile:
    """cProfile is written in C, so it is cheap and Dynamo ignores it."""

    def __init__(self) -> None:
        self.tasks: dict[Task, cProfile.Profile] = {}  # in the order that they began
        self._running: cProfile.Profile | None = None

    def switch_to(self, task: Task) -> None:
        self.stop()
        if task not in self.tasks:
            self.tasks[task] = cProfile.Profile()
        self._running = self.tasks[task]
        self._running.enable(subcalls=False, builtins=False)

    def stop(self) -> None:
        if self._running:
            self._running.disable()

    def called_for(self, task: Task) -> list[CodeType]:
        entries: list[Any] = self.tasks[task].getstats()
        return [entry.code for entry in entries]


class _ByMonitoring:
    """Code is known by its id, since hashing a code object is slow."""

    def __init__(self) -> None:
        self.tasks: dict[Task, set[int]] = {}
        self._codes: dict[int, CodeType] = {}
        self._calls: set[int] = set()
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
            self._calls.add(id(code))
        return None

    def switch_to(self, task: Task) -> None:
        self._calls = self.tasks.setdefault(task, set())

    def stop(self) -> None:
        self._monitoring.set_events(self._tool, 0)
        self._monitoring.register_callback(self._tool, self._monitoring.events.PY_START, None)
        self._monitoring.free_tool_id(self._tool)

    def called_for(self, task: Task) -> list[CodeType]:
        return [self._codes[each] for each in self.tasks[task]]


def start() -> _ByCProfile | _ByMonitoring:
    return _ByMonitoring() if hasattr(sys, "monitoring") else _ByCProfile()
