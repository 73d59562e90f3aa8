"""Run students' code, a few students at a time, and each in a sandbox of their own."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self

from kitlib import process
from kitlib.workshop.grading.marks import Marked


class Workers:
    """Leaving the `with` block stops every child, so that Ctrl-C need not wait for them."""

    def __init__(self, timeout: float, *, confined: bool = True) -> None:
        self.timeout = timeout  # seconds for one statement of a student's
        self.confined = confined
        self._pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        self._children: set[process.Child] = set()
        self._is_stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopped = True
        for child in self._children.copy():
            child.stop()
        self._pool.shutdown(cancel_futures=True)

    def submit(self, mark: Callable[..., Marked], *args: Any) -> Future[Marked]:
        """Call `mark(self, *args)` in a thread."""
        return self._pool.submit(mark, self, *args)

    @contextmanager
    def watching(self, child: process.Child) -> Iterator[process.Child]:
        """A thread waits for its child inside this block."""
        with child:
            self._children.add(child)
            try:
                if self._is_stopped:
                    raise CancelledError
                yield child
            finally:
                self._children.remove(child)
        if self._is_stopped:
            raise CancelledError
