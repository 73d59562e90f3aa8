"""Build a structured operator and call it in a process of its own.

A library cannot be unloaded from PyTorch, and a learner's C++ may crash or never end.
"""

import contextlib
import functools
import logging
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from kitlib import process
from kitlib.bugs import torchgen_source
from kitlib.bugs.cpp_cell import compile_cell
from kitlib.errors import KitError, Unfinished
from kitlib.kernels import toolchain
from kitlib.process.timer import SECONDS

_LOADING_SECONDS = 120

_log = logging.getLogger("kitlib")


class OperatorDied(KitError):
    """The operator crashed, or was stopped."""


class Operators:
    """Stands for `torch.ops.lesson` in the other process. Writes to arguments come back."""

    def __init__(self, child: process.Child) -> None:
        self._child = child
        self._receive()  # the library is loaded

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self._call, name)

    def _call(self, name: str, *args: torch.Tensor, **kwargs: torch.Tensor) -> torch.Tensor:
        self._child.send((name, args, kwargs))
        self._child.allow(SECONDS)
        result, after, error = self._receive()
        if error:
            raise RuntimeError(error)
        for ours, theirs in zip([*args, *kwargs.values()], after, strict=True):
            if theirs is result:
                return ours.resize_(theirs.shape).copy_(theirs)
        return result

    def _receive(self) -> Any:
        for answer in self._child:
            return answer
        raise OperatorDied(f"Your C++ {self._child.fault}.")


def _serve(library: str) -> Iterator[Any]:
    torch.ops.load_library(library)
    yield "loaded"
    while True:
        name, args, kwargs = process.receive()
        result, error = None, None
        try:
            result = getattr(getattr(torch.ops, torchgen_source.LIBRARY), name)(*args, **kwargs)
        except Exception as raised:
            error = str(raised) or type(raised).__name__
        yield result, [*args, *kwargs.values()], error


@contextlib.contextmanager
def loaded(entries: str, kernel: str) -> Iterator[Any]:
    """The operators that torchgen makes from YAML entries and their meta function and impl."""
    if re.search(r"scalar_t *{\s*}", re.sub("//.*", "", kernel)):
        raise Unfinished("The impl returns nothing so far.")
    folder = _build(*torchgen_source.generate(entries), kernel)
    limits = process.Limits(seconds=_LOADING_SECONDS)
    with process.Child(_serve, f"{folder.name}/operator.so", limits=limits) as child:
        yield Operators(child)


@functools.lru_cache(maxsize=1)
def _build(before: str, after: str, kernel: str) -> tempfile.TemporaryDirectory:
    """A scratch folder with the library in it. It goes with the next build, or with the process."""
    _log.info("Building your operator, which takes some seconds")
    folder = tempfile.TemporaryDirectory(prefix="kitlib-")
    source = Path(folder.name, "operator.cpp")
    source.write_text(f'{before}\n#include "cell.cpp"\n{after}', encoding="utf-8")
    command = toolchain.command(Path(source.name), Path("operator.so"))
    # A missing meta function or impl must fail now, and not when the library is loaded.
    complete = [] if sys.platform == "darwin" else ["-Wl,--no-undefined"]
    try:
        compile_cell(kernel, [*command, *complete], source.parent)
    except BaseException:
        folder.cleanup()
        raise
    return folder
