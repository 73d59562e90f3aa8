"""Count the compiler's work on a program, and build many programs' C++ at once.

Run on torch 2.11, 2.13 and 2.16.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from kitlib.paths import digest, write_whole

_PLAIN_KERNEL = re.compile(r'\s*#include [^\n]+\s+extern "C"\s+void\s+kernel\(')
_DISPATCHER = ["int64_t", "int64_t*"]  # which kernel, and its arguments as numbers


@contextlib.contextmanager
def counting() -> Iterator[dict[str, int]]:
    """What the block's compiles made. It is filled in as the block ends."""
    from torch._dynamo.utils import counters
    from torch._inductor import metrics

    counters.clear()
    metrics.reset()
    counts: dict[str, int] = {}
    yield counts
    counts["graphs"] = counters["stats"]["unique_graphs"]
    counts["graph breaks"] = counters["graph_break"].total()
    counts["loops"] = metrics.generated_kernel_count
    counts["vectorised loops"] = metrics.generated_cpp_vec_kernel_count
    counts["calls to eager's kernels"] = counters["inductor"]["extern_calls"]
    counts["rewrites"] = counters["inductor"]["pattern_matcher_count"]


class NotBuilt(BaseException):
    """A program came to a kernel that waits for its build. No `except Exception` may take this."""


class Batch:
    """Gathers the kernels that programs ask for, and builds them as one file.

    A small kernel takes ten times as long to build alone as it adds to a batch. Kernels are found
    again by their text, and batches by Inductor's own cache, so neither can hide an edit.
    """

    def __init__(self) -> None:
        from torch._inductor.runtime.cache_dir_utils import cache_dir

        self._index = Path(cache_dir(), "kitlib-batches")
        self._waiting: dict[str, tuple[list[str], str]] = {}
        self._alone: set[str] = set()

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        """In this block, calling a kernel that is in no batch yet raises `NotBuilt`."""
        from torch._inductor.async_compile import AsyncCompile

        build_alone = AsyncCompile.cpp_pybinding

        def find(compiler: Any, types: list[str], source: str) -> Any:
            name = f"kernel_{digest(source)}"
            is_plain = all(each.endswith(("*", "int64_t")) for each in types)
            if name in self._alone or not (is_plain and _PLAIN_KERNEL.match(source)):
                return build_alone(compiler, types, source)
            if (self._index / name).exists():
                return _from_batch((self._index / name).resolve(), name)
            self._waiting[name] = types, source
            return _not_built

        with mock.patch.object(AsyncCompile, "cpp_pybinding", find):
            yield

    def build(self) -> None:
        waiting, self._waiting = self._waiting, {}
        source = _joined(waiting)
        try:
            _load(source)
        except Exception:  # each program then meets its own error, if it has one
            self._alone.update(waiting)
            return
        self._index.mkdir(exist_ok=True)
        write_whole(file := self._index / f"{digest(source)}.cpp", source.encode())
        for name in waiting:
            with contextlib.suppress(FileExistsError):  # another process has built it too
                (self._index / name).symlink_to(file.name)


def _joined(kernels: dict[str, tuple[list[str], str]]) -> str:
    """Each kernel under its own name, and one that calls them by number."""
    parts, branches = [], []
    for number, (name, (types, source)) in enumerate(kernels.items()):
        parts.append(source.replace(" kernel(", f" {name}(", 1))
        arguments = ", ".join(f"({each})given[{at}]" for at, each in enumerate(types))
        branches.append(f"case {number}: return {name}({arguments});")
    switch = "\n".join(["switch (which) {", *branches, "}"])
    return "\n".join(
        [*parts, f'extern "C" void kernel(int64_t which, int64_t* given) {{{switch}}}']
    )


def _from_batch(file: Path, name: str) -> Callable[..., None]:
    source = file.read_text(encoding="utf-8")
    batch, number = _load(source), re.findall(r"case \d+: return (\w+)\(", source).index(name)

    def kernel(*args: Any) -> None:
        numbers = [x.data_ptr() if isinstance(x, torch.Tensor) else int(x) for x in args]
        batch(number, torch.tensor(numbers, dtype=torch.int64, device="cpu"))

    return kernel


@functools.cache
def _load(source: str) -> Callable[..., None]:
    from torch._inductor.codecache import CppPythonBindingsCodeCache

    return CppPythonBindingsCodeCache.load_pybinding(_DISPATCHER, source)


def _not_built(*_: Any) -> None:
    raise NotBuilt
