"""Keep compilers' and exporters' chatter out of a report."""

import contextlib
import io
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from kitlib.programs.devices import Generators

# Streams, seeds and the compiler's state belong to the whole process, so threads take turns.
_TURN = threading.RLock()


class _Muted(io.TextIOBase):
    """Drops text until it is unmuted. A log handler made meanwhile keeps it as its stream."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.muted = stream, True

    def write(self, text: str) -> int:
        return len(text) if self.muted else self.stream.write(text)


@contextlib.contextmanager
def _descriptor_muted(descriptor: int) -> Iterator[None]:
    """PyTorch's C++ code writes warnings, and graphs that it cannot export, straight to these."""
    saved = os.dup(descriptor)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """No printing, logging or warning escapes the block, and the random states are put back."""
    with _TURN, _muted():
        yield


@contextlib.contextmanager
def _muted() -> Iterator[None]:
    level = logging.root.manager.disable
    stdout, stderr = _Muted(sys.stdout), _Muted(sys.stderr)
    sys.stdout.flush()
    logging.disable(logging.CRITICAL)
    try:
        with (
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
            _descriptor_muted(1),
            _descriptor_muted(2),
            warnings.catch_warnings(action="ignore"),
            Generators().kept(),
        ):
            yield
    finally:
        logging.disable(level)
        stdout.muted = stderr.muted = False
