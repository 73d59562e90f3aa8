"""Really run each thing that the lessons need."""

import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from kitlib import kernels
from kitlib.errors import INSTALL_A_COMPILER, USE_WSL, KitError, why_unavailable
from kitlib.internals.caches import fresh_compile
from kitlib.workshop.publish import pack
from kitlib.workshop.publish.execute import execute


@dataclass(frozen=True)
class Probe:
    name: str
    run: Callable[[], object]
    remedy: str  # for a failure whose own message does not give one
    impossible_on: str = ""  # a `sys.platform` where nothing can fix it, so that it is no fault


@dataclass(frozen=True)
class ProbeResult:
    name: str
    problem: str | None
    skipped: bool = False

    def __str__(self) -> str:
        if self.skipped:
            return f"skipped {self.name}: {self.problem}"
        return f"FAILED  {self.name}: {self.problem}" if self.problem else f"ok      {self.name}"


def examine(probe: Probe) -> ProbeResult:
    try:
        with warnings.catch_warnings(action="ignore"):
            probe.run()
    except Exception as error:
        if sys.platform == "win32":
            return ProbeResult(probe.name, USE_WSL)
        if sys.platform == probe.impossible_on:
            lack = "there is no build for this system. Cells that need it say so, and the rest run."
            return ProbeResult(probe.name, lack, skipped=True)
        if reason := why_unavailable(error):
            return ProbeResult(probe.name, reason)
        if isinstance(error, KitError):
            return ProbeResult(probe.name, str(error))
        first_line = str(error).strip().partition("\n")[0]
        return ProbeResult(probe.name, f"{type(error).__name__}: {first_line} {probe.remedy}")
    return ProbeResult(probe.name, None)


class _Clipped(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x * 2).clamp(max=9)


def _expect_clipped(run: Callable[[torch.Tensor], torch.Tensor]) -> None:
    got, known = run(torch.arange(19.0)).tolist(), [0, 2, 4, 6, 8] + [9] * 14
    if got != known:
        raise ValueError(f"it returned {got} instead of {known}.")


def _kernel(backend: str) -> None:
    _expect_clipped(lambda x: kernels.where(x < 5, x * 2, torch.full_like(x, 9), backend=backend))


def _cpp() -> None:
    from kitlib.bugs import lanes

    # The operator may come from the cache, so the compiler is also given something new.
    copy = "void kernel(const uint8_t*, const uint8_t*, const float* x, float* out, int64_t n) {"
    copy += " for (int64_t i = 0; i < n; i++) out[i] = x[i] < 5 ? 2 * x[i] : 9; }"
    _expect_clipped(lambda x: lanes.run(copy, x.byte(), x.byte(), x))
    _kernel("cpp")


def _compile() -> None:
    with fresh_compile():  # a cached graph may be for another instruction set
        _expect_clipped(torch.compile(_Clipped(), fullgraph=True))


def _onnx() -> None:
    from kitlib.bugs.onnx_bool_index import run_onnx

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        torch.onnx.export(_Clipped().eval(), (torch.ones(19),), path, dynamo=True, verbose=False)
        _expect_clipped(lambda x: run_onnx(path, x))


def _run_lessons() -> None:
    for lesson in pack.lessons():
        execute(lesson)


PROBES = (
    Probe("C++ build", _cpp, INSTALL_A_COMPILER),
    Probe(
        "Triton kernel",
        lambda: _kernel("triton"),
        "Install the Triton that this torch wants.",
        impossible_on="darwin",
    ),
    Probe(
        "torch.compile",
        _compile,
        "Inductor needs a C++ compiler with OpenMP, and Python's headers (Debian: python3-dev).",
    ),
    Probe("ONNX round trip", _onnx, "Run: pip install --upgrade onnx onnxscript onnxruntime"),
)
WARMERS = (
    Probe("every C++ kernel is built", kernels.build_all, "Check the cache folder's free space."),
    Probe("every lesson has run once", _run_lessons, "Open that lesson to see the failing cell."),
)
