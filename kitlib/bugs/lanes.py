"""Build a small C++ kernel on lanes.h and run it in a process of its own, where it may crash."""

import io
import re
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy
import torch

from kitlib.bugs.cpp_cell import compile_cell
from kitlib.errors import KitError
from kitlib.kernels import toolchain
from kitlib.process import run_limited

RUN_SECONDS = 5
_HERE = Path(__file__).parent
_COUNT = struct.Struct("q")

Inputs = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # a and b of uint8, x of float32


class Stored(NamedTuple):
    """What a kernel left in `out`. An element that was skipped is infinite."""

    result: torch.Tensor
    by_vector: torch.Tensor  # as the last `store` left it, whatever scalar code did afterwards


def run(source: str, a: torch.Tensor, b: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """What `kernel(a, b, x, out, n)` writes into `out`. An element that it skips is infinite."""
    results, fault = run_each(source, [(a, b, x)])
    if fault:
        raise KitError(f"The kernel {fault}.")
    return results[0]


def run_each(source: str, inputs: Sequence[Inputs]) -> tuple[list[torch.Tensor], str | None]:
    """The results up to the first input that the kernel did not survive, and what happened."""
    stored, fault = watch_each(source, inputs)
    return [each.result for each in stored], fault


def watch_each(source: str, inputs: Sequence[Inputs]) -> tuple[list[Stored], str | None]:
    """As `run_each`, with what the vector stores wrote as well."""
    with tempfile.TemporaryDirectory(prefix="kitlib-") as name:
        folder = Path(name)
        (folder / "inputs").write_bytes(b"".join(_pack(*each) for each in inputs))
        (folder / "outputs").touch()
        files = ["-include", f"{_HERE}/lanes.h", "cell.cpp", f"{_HERE}/lanes_main.cpp"]
        command = [*toolchain.compiler_command(), "-std=c++17", *files, "-o", "kernel"]
        compile_cell(source, command, folder)
        ran = run_limited([folder / "kernel"], timeout=RUN_SECONDS, cwd=folder)
        outputs = io.BytesIO((folder / "outputs").read_bytes())
    results = []
    while header := outputs.read(_COUNT.size):
        floats = numpy.frombuffer(outputs.read(8 * _COUNT.unpack(header)[0]), numpy.float32)
        results.append(Stored(*torch.tensor(floats).tensor_split(2)))
    if stray := re.search(r"^stray (\w+) (\d+)$", ran.stderr, re.MULTILINE):
        where = {"before": "before the start of", "after": "past the end of"}.get(
            stray[1], "outside"
        )
        line = f", at line {stray[2]} of your cell" if int(stray[2]) else ", in its scalar code"
        return results, f"crashed by reading or writing {where} an array{line}"
    return results, ran.fault or ("ended the program" if len(results) < len(inputs) else None)


def _pack(a: torch.Tensor, b: torch.Tensor, x: torch.Tensor) -> bytes:
    if (a.dtype, b.dtype, x.dtype) != (torch.uint8, torch.uint8, torch.float32):
        raise KitError(f"a and b must be uint8 and x float32, not {a.dtype}, {b.dtype}, {x.dtype}.")
    if not a.numel() == b.numel() == x.numel():
        raise KitError("a, b and x must have as many elements as each other.")
    return _COUNT.pack(x.numel()) + b"".join(array.numpy().tobytes() for array in (a, b, x))
