"""Build a small C++ kernel on lanes.h and run it in a process of its own, where it may crash."""

import io
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy
import torch

from kitlib.errors import KitError
from kitlib.kernels import toolchain
from kitlib.process import run_limited

BUILD_SECONDS, RUN_SECONDS = 60, 5
_HERE = Path(__file__).parent
_COUNT = struct.Struct("q")

Inputs = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # a and b of uint8, x of float32


class CompileError(KitError):
    """The kernel's source does not build."""


def run(source: str, a: torch.Tensor, b: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """What `kernel(a, b, x, out, n)` writes into `out`. An element that it skips is infinite."""
    results, fault = run_each(source, [(a, b, x)])
    if fault:
        raise KitError(f"The kernel {fault}.")
    return results[0]


def run_each(source: str, inputs: Sequence[Inputs]) -> tuple[list[torch.Tensor], str | None]:
    """The results up to the first input that the kernel did not survive, and what happened."""
    with tempfile.TemporaryDirectory(prefix="kitlib-") as name:
        folder = Path(name)
        (folder / "inputs").write_bytes(b"".join(_pack(*each) for each in inputs))
        (folder / "outputs").touch()
        _build(source, folder)
        fault = run_limited([folder / "kernel"], timeout=RUN_SECONDS, cwd=folder).fault
        outputs = io.BytesIO((folder / "outputs").read_bytes())
    results = []
    while header := outputs.read(_COUNT.size):
        floats = numpy.frombuffer(outputs.read(4 * _COUNT.unpack(header)[0]), numpy.float32)
        results.append(torch.tensor(floats))
    return results, fault or ("ended the program" if len(results) < len(inputs) else None)


def _pack(a: torch.Tensor, b: torch.Tensor, x: torch.Tensor) -> bytes:
    if (a.dtype, b.dtype, x.dtype) != (torch.uint8, torch.uint8, torch.float32):
        raise KitError(f"a and b must be uint8 and x float32, not {a.dtype}, {b.dtype}, {x.dtype}.")
    if not a.numel() == b.numel() == x.numel():
        raise KitError("a, b and x must have as many elements as each other.")
    arrays = (a, b, x, torch.full_like(x, torch.inf))
    return _COUNT.pack(x.numel()) + b"".join(array.numpy().tobytes() for array in arrays)


def _build(source: str, folder: Path) -> None:
    (folder / "kernel.cpp").write_text(source, encoding="utf-8")
    # No optimisation, so that a stray read or an endless loop is not quietly removed.
    flags = ["-std=c++17", "-O0", "-Wno-psabi", "-include", str(_HERE / "lanes.h")]
    command = [toolchain.compiler(), *flags, "kernel.cpp", str(_HERE / "lanes_main.cpp")]
    built = run_limited([*command, "-o", "kernel"], timeout=BUILD_SECONDS, cwd=folder)
    if built.fault:
        first_lines = built.stderr.replace(f"{_HERE}/", "").splitlines()[:12]
        raise CompileError("\n".join([f"The compiler {built.fault}:", *first_lines]))
