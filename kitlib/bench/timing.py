"""The one method by which every row is timed, and the conditions that make a comparison fair."""

import ctypes
import random
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import benchmark

from kitlib.compare import first_difference

_FEWEST_ROUNDS = 5
_TURN_SECONDS = 0.002
_SET_THP_DISABLE, _GET_THP_DISABLE = 41, 42  # From Linux's prctl.h.


def time_in_turns(calls: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, float]:
    """Each contender's median seconds per call, from about `seconds` each, and five turns at least.

    The turns are short and their order is shuffled, so that a busy spell slows all alike. No row is
    timed again: correcting only the bad luck would keep the good.
    """
    # That clock waits for the GPU, if there is one.
    timers = {name: timeit.Timer(call, timer=benchmark.timer) for name, call in calls.items()}
    turn = min(_TURN_SECONDS, seconds / _FEWEST_ROUNDS)
    counts = {name: _calls_in(turn, timer) for name, timer in timers.items()}
    samples: dict[str, list[float]] = {name: [] for name in calls}
    shuffler, rounds, end = random.Random(0), 0, time.perf_counter() + seconds * len(calls)
    while rounds < _FEWEST_ROUNDS or time.perf_counter() < end:
        for name in shuffler.sample(list(calls), len(calls)):
            samples[name].append(timers[name].timeit(counts[name]) / counts[name])
        rounds += 1
    return {name: statistics.median(times) for name, times in samples.items()}


def _calls_in(seconds: float, timer: timeit.Timer) -> int:
    return max(1, int(seconds / min(timer.repeat(2, 1))))  # The first call may be a cold one.


def require_right(what: str, expected: Any, actual: Any, **how: Any) -> None:
    """A wrong answer has no speed."""
    if torch.is_tensor(actual) and actual.dtype == expected.dtype and torch.equal(actual, expected):
        return  # On millions of elements, the comparer would take longer than the timing.
    if difference := first_difference(expected, actual, **how):
        raise AssertionError(f"{what} differs from eager: {difference}")


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def without_huge_pages() -> Iterator[None]:
    """On Linux the kit's large results ask for huge pages, and eager's do not. Here none get any.

    Otherwise much of a lead on large tensors would be the allocator's, and not the kernel's.
    """
    if sys.platform != "linux":
        yield
        return
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    before = prctl(_GET_THP_DISABLE, 0, 0, 0, 0)
    prctl(_SET_THP_DISABLE, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_SET_THP_DISABLE, before > 0, 0, 0, 0)
