"""Run one of the kit's functions in a child that has imported torch already."""

import contextlib
import math
import os
import pickle
import socket
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from multiprocessing import reduction
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

from kitlib.process.child import Command, Watched
from kitlib.process.limits import Limits
from kitlib.process.server import Answer

T = TypeVar("T")
_MOST_SERVERS = 3  # each holds about 400 MB
_NEVER_READ_ON_IMPORT = ("PYTEST_CURRENT_TEST", "PWD", "OLDPWD", "_")

_servers: dict[object, "_Server"] = {}  # the one last used comes last
_never_forked: set[object] = set()  # the keys of servers whose preloading started an accelerator
_turn = threading.RLock()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_servers.clear)


@dataclass(frozen=True)
class Python:
    """Where jobs run. Its server is used again until a variable or a file that it read changes."""

    preload: tuple[str, ...] = ("torch",)  # modules to import, and "module:function" to call
    env: Mapping[str, str] | None = None  # ours by default. It may lead to another torch.
    start_seconds: float = 600.0  # for the preloading, which a job's own limit does not count

    def warm(self) -> "_Server | None":
        """Start the server unless it runs, and do not wait for it. None if nothing is forked."""
        # Metal does not survive a fork, and on Apple silicon every compile starts it.
        if sys.platform == "darwin" or os.environ.get("KITLIB_FRESH_PROCESS") == "1":
            return None
        key = (self.preload, frozenset(self.variables().items()))
        with _turn:
            if key in _never_forked:
                return None
            server = _servers.pop(key, None)
            if server and server.holds_an_accelerator:
                _never_forked.add(key)
                return None
            if not server or not server.is_usable:
                server = _Server(self)
            _servers[key] = server
            for old in list(_servers)[:-_MOST_SERVERS]:
                del _servers[old]  # it ends with the last of its children
        return server

    def taking_in_edits(self) -> "Python":
        """The same, but its server outlives an edit to a function that it has not run itself."""
        recorder = "kitlib.process.live_code"
        preload = (f"{recorder}:start_recording", *self.preload, f"{recorder}:stop_recording")
        return replace(self, preload=preload)

    def variables(self) -> dict[str, str]:
        env = os.environ if self.env is None else self.env
        return {name: env[name] for name in env if name not in _NEVER_READ_ON_IMPORT}

    def command(self, function: str, connection: Connection) -> list[str]:
        """What runs a function of `process.server` in a new process."""
        code = f"from kitlib.process.server import {function}; {function}()"
        return [sys.executable, "-P", "-c", code, str(connection.fileno()), *self.preload]


def _close_unless_forked(process: Command, owner: int) -> None:
    if os.getpid() == owner:
        process.close()


class _Server:
    def __init__(self, python: Python) -> None:
        self._requests, theirs = Pipe()
        with theirs:
            command, env = python.command("serve", theirs), python.variables()
            self.process = Command(command, Limits(), env=env, pass_fds=[theirs.fileno()])
        self.is_usable = True
        self.has_served = False
        self.holds_an_accelerator = False
        self._turn = threading.Lock()
        weakref.finalize(self, _close_unless_forked, self.process, os.getpid())

    def fork(self, descriptors: list[int], seconds: float) -> bool:
        """False if the server is stale, holds an accelerator, or has ended."""
        with self._turn:
            forked = False
            try:
                forked = self.is_usable and self._ask_for_a_fork(descriptors, seconds)
            except (EOFError, ConnectionError):
                self.process.end()
            finally:  # Ctrl-C may have cut the exchange in half
                self.is_usable = forked
            return forked

    def _ask_for_a_fork(self, descriptors: list[int], seconds: float) -> bool:
        self.process.allow(seconds)
        self._requests.send(True)
        if not self.process.wait_for(self._requests):
            raise EOFError
        answer = self._requests.recv()
        self.holds_an_accelerator = answer is Answer.HOLDS_AN_ACCELERATOR
        if answer is not Answer.READY:
            return False
        with socket.socket(fileno=os.dup(self._requests.fileno())) as carrier:
            reduction.sendfds(carrier, descriptors)
        self.has_served = True
        return True


class Child(Watched):
    """`job(*args)` in a child. Iterating gives what it yields, and raises a KitError of its own.

    The job, its arguments and its items are pickled. An exception that came through a user's code
    or a working copy ends the child with a fault. Any other is the kit's, and becomes a KitError.
    """

    def __init__(
        self,
        job: Callable[..., Iterable[Any] | None],
        *args: Any,
        python: Python = Python(),
        limits: Limits = Limits(),  # noqa: B008
    ) -> None:
        self._python = python
        self._has_begun = self._is_over = False
        super().__init__(limits)
        self._messages, theirs = map(self._held.enter_context, Pipe())
        try:
            with theirs, self._keepers_end:
                self._start(theirs)
            self.allow(limits.seconds)
            self.send((Path.cwd(), pickle.dumps((job, args))))
        except BaseException:
            self.close()
            raise

    def _start(self, messages: Connection) -> None:
        """Fork a server if that is safe, and else start a fresh process."""
        ends: list[Any] = [self._keepers_end, messages, *self._streams]
        while server := self._python.warm():
            if server.fork([end.fileno() for end in ends], self._python.start_seconds):
                self._held.callback(lambda kept: None, server)  # it lives as long as this child
                return
            if server.process.fault and not server.has_served:  # it failed while it was importing
                self.fault = server.process.fault
                return
        command = self._python.command("work_alone", messages)
        self._launch(command, self._python.variables(), pass_fds=[messages.fileno()])

    def allow(self, seconds: float) -> None:
        """The job's own clock starts once the child has done its preloading."""
        self._seconds = seconds
        super().allow(seconds if self._has_begun else self._python.start_seconds)

    def send(self, item: object) -> None:
        """Give the job something for `process.receive`."""
        with contextlib.suppress(OSError):  # iterating will say how it ended
            self._messages.send_bytes(pickle.dumps(item))

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        while not self._is_over:
            kind, content = self._receive()
            if kind == "item":
                return content
            if kind == "begun":
                self._has_begun = True
                self.allow(self._seconds)
                continue
            self._is_over = True
            if kind == "lost":
                self.end()
            elif content:
                raise content
        raise StopIteration

    def _receive(self) -> tuple[str, Any]:
        if self.wait_for(self._messages):
            with contextlib.suppress(EOFError, OSError):
                return self._unpickle(self._messages.recv_bytes())
        return "lost", None

    def _unpickle(self, message: bytes) -> Any:
        return pickle.loads(message)


def isolated(
    job: Callable[..., Iterator[T]],
    *args: Any,
    timeout: float = math.inf,
    watch: Callable[[T], object] = lambda item: None,
    python: Python = Python(),
) -> tuple[list[T], str | None]:
    """All that a job yielded, and what ended it early. `watch` is given each item as it comes."""
    found = []
    with Child(job, *args, python=python, limits=Limits(timeout)) as child:
        for item in child:
            found.append(item)
            watch(item)
    return found, str(child.fault) if child.fault else None
