"""Keep compilers' and exporters' chatter out of a report."""

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import torch


class _Muted(io.TextIOBase):
    """Drops text until it is unmuted. A log handler made meanwhile keeps it as its stream."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.muted = stream, True

    def write(self, text: str) -> int:
        return len(text) if self.muted else self.stream.write(text)


@contextlib.contextmanager
def _native_stderr_muted() -> Iterator[None]:
    """PyTorch's C++ code writes some warnings straight to the file descriptor."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """No printing, logging or warning escapes the block, and torch's random state is put back."""
    level = logging.root.manager.disable
    stdout, stderr = _Muted(sys.stdout), _Muted(sys.stderr)
    logging.disable(logging.CRITICAL)
    try:
        with (
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
            _native_stderr_muted(),
            warnings.catch_warnings(action="ignore"),
            torch.random.fork_rng(devices=[]),
        ):
            yield
    finally:
        logging.disable(level)
        stdout.muted = stderr.muted = False
