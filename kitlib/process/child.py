"""The parent's side of any child: its limits, its output and its end."""

import contextlib
import errno
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Self

import psutil

from kitlib.process import keeper
from kitlib.process.limits import MAX_OUTPUT, Fault, Limits

_TICK = 0.05  # seconds between looks at the limits
_TO_SHOW_ITS_STACK = 2.0  # seconds


class Watched:
    """A child under a keeper. Leaving its `with` block stops it, and all that it started."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.fault: Fault | None = None
        self.stdout = self.stderr = ""  # once it is closed
        self._pid: int | None = None
        self.status: int | None = None
        self._held = contextlib.ExitStack()
        self._streams = [self._held.enter_context(tempfile.TemporaryFile()) for _ in range(2)]  # noqa: SIM115
        self._keeper, self._keepers_end = map(self._held.enter_context, Pipe())
        self.allow(limits.seconds)

    def allow(self, seconds: float) -> None:
        """Start the clock again, as before each step of a long job."""
        self.limits = replace(self.limits, seconds=seconds)
        self._deadline = time.monotonic() + seconds

    def wait_for(self, *connections: Connection) -> bool:
        """Whether one of them has a message. If not, the child has ended or broken a limit."""
        while not self.fault:
            has_ended = self.status is not None
            ready = wait([*connections], 0) if has_ended else self._listen(connections)
            if broken := self._broken_limit():
                self.close()
                self.fault = replace(broken, stderr=self.stderr)
            elif ready or has_ended:
                return bool(ready)
        return False

    def stop(self) -> None:
        """Have the keeper kill the child. Any thread may call this."""
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self._keeper.fileno())) as s:
            s.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if self._keeper.closed:
            return
        with self._held:
            self._keepers_end.close()
            self.stop()
            while self.status is None:
                self._listen(())
            self.stdout, self.stderr = (
                os.pread(stream.fileno(), MAX_OUTPUT, 0).decode(errors="replace")
                for stream in self._streams
            )

    def end(self) -> Fault:
        """Wait for a child that has failed, and say how it did."""
        self.wait_for()
        self.close()
        self.fault = self.fault or Fault.of_exit(self.status or 0, self.stderr)
        return self.fault

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _launch(
        self,
        words: Sequence[str],
        env: Mapping[str, str],
        cwd: Path | None = None,
        pass_fds: Sequence[int] = (),
        shows_stderr: bool = False,
    ) -> None:
        """Start a new keeper, and have it run a command."""
        with self._keepers_end as theirs:
            descriptors = [theirs.fileno(), self._streams[0].fileno()]
            process = subprocess.Popen(
                [sys.executable, "-P", keeper.__file__, *map(str, descriptors)],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # what its own start-up prints is not the command's
                stderr=None if shows_stderr else self._streams[1],
                pass_fds=[*descriptors, *pass_fds],
                start_new_session=True,  # a signal to our whole group must leave it to clean up
            )
        self._held.callback(process.wait)
        # Jupyter asks for colour, and from Python 3.13 its codes would break up a traceback.
        self._keeper.send((words, {**env, "PYTHON_COLORS": "0"}))

    def _listen(self, connections: Sequence[Connection]) -> list[Connection]:
        ready = wait([self._keeper, *connections], _TICK)
        if self._keeper in ready:
            try:
                number = self._keeper.recv()
            except (EOFError, ConnectionError):  # the keeper itself was killed, or never began
                self.status = -signal.SIGKILL
            else:
                if self._pid is None:  # the keeper sends the pid first, and then the exit status
                    self._pid = number
                else:
                    self.status = number
        return [each for each in connections if each in ready]

    def _broken_limit(self) -> Fault | None:
        limits, is_running = self.limits, self.status is None
        if any(os.fstat(stream.fileno()).st_size > limits.output for stream in self._streams):
            return Fault("output", f"printed more than {limits.output / 1e6:g} MB and was stopped")
        if is_running and limits.memory < math.inf and self._memory() > limits.memory:
            return Fault("memory", f"took more than {limits.memory / 1e9:g} GB and was stopped")
        if is_running and time.monotonic() > self._deadline:
            if self._pid:  # the kit's Pythons answer this by showing where they are
                keeper.kill_tree(self._pid, signal.SIGUSR1)
                self._keeper.poll(_TO_SHOW_ITS_STACK)
            return Fault("time", f"ran for more than {limits.seconds:g} s and was stopped")
        return None

    def _memory(self) -> int:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._pid).memory_info().rss if self._pid else 0
        return 0


class Command(Watched):
    def __init__(
        self,
        command: Sequence[str | Path],
        limits: Limits,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        shows_stderr: bool = False,
    ) -> None:
        words, env = list(map(str, command)), dict(os.environ if env is None else env)
        program = Path(cwd or ".", words[0]).absolute() if os.sep in words[0] else words[0]
        if not shutil.which(program, path=os.pathsep.join(os.get_exec_path(env))):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), words[0])
        super().__init__(limits)
        self._launch(words, env, cwd, pass_fds, shows_stderr)


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    fault: str | None  # completes "The program ..."; None if it exited with status 0


def run_limited(
    command: Sequence[str | Path],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Run a command to its end or to a limit, and stop its children with it."""
    with Command(command, Limits(timeout), cwd, env) as child:
        child.wait_for()
        fault = child.end().text if child.fault or child.status else None
    return Finished(child.stdout, child.stderr, fault)
