"""The host's share of a call of a Triton kernel: all that the kit does before Triton takes over."""

import time
import timeit
from collections.abc import Callable

import torch
from rich.table import Table

from kitlib import kernels
from kitlib.bench.tables import duration, table
from kitlib.kernels import triton_runtime

_CALLS_A_ROUND = 100


def measure_launches(rounds: int = 100) -> dict[str, float]:
    """The seconds of CPU time for one call of each case, from the quickest of its rounds.

    The tensors are on the CPU, and a stand-in takes the place of Triton, so no GPU is needed.
    """
    triton_runtime.require_triton()
    interpret = triton_runtime.interpret
    triton_runtime.interpret = lambda kernel, grid, args, kwargs: None
    try:
        return {name: _quickest(call, rounds) for name, call in _cases().items()}
    finally:
        triton_runtime.interpret = interpret


def _quickest(call: Callable[[], object], rounds: int) -> float:
    times = timeit.repeat(call, timer=time.process_time, number=_CALLS_A_ROUND, repeat=rounds)
    return min(times) / _CALLS_A_ROUND


def _cases() -> dict[str, Callable[[], object]]:
    """index_add and masked_scatter wait for a kernel's result, which a stand-in cannot give."""
    x, y = torch.rand(2, 32, 32, device="cpu")
    mask, row, transposed = x > y, y[0], y.t()
    return {
        "clamp, numbers": lambda: kernels.clamp(x, 0.25, 0.75, backend="triton"),
        "clamp, tensor bounds": lambda: kernels.clamp(x, row, y, backend="triton"),
        "clamp_, numbers": lambda: kernels.clamp_(x, 0.25, 0.75, backend="triton"),
        "where": lambda: kernels.where(mask, x, y, backend="triton"),
        "where, transposed": lambda: kernels.where(mask, x, transposed, backend="triton"),
        "where, a number": lambda: kernels.where(mask, x, 0.0, backend="triton"),
        "masked_fill": lambda: kernels.masked_fill(x, mask, 7.0, backend="triton"),
        "split_cat": lambda: kernels.split_cat(x, [12, 8, 12], [1, 0, 2], 1, backend="triton"),
    }


def launch_table(seconds: dict[str, float]) -> Table:
    lines = [[name, duration(each)] for name, each in seconds.items()]
    return table(["Triton kernel", "before its launch"], lines, "CPU time, with no gradient.")
