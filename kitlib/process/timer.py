"""Stop a learner's Python or Triton code when it runs on and on."""

import contextlib
import functools
import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from kitlib.errors import KitError

SECONDS = 5
_TICK = 0.25
# Loading PyTorch's compiler is slow, and stopping it halfway would break the notebook.
_PATIENT_WITH = ("importlib", "torch._dynamo", "torch._inductor", "torch._functorch")
_PATIENCE = 30  # times as long


class TooSlow(KitError):
    """The code was stopped. Its cause has the traceback to where it then was."""


class _Stop(BaseException):
    """Not an Exception, which the loop itself might catch."""


@contextlib.contextmanager
def time_limit(seconds: float | None = None, patience: float = _PATIENCE) -> Iterator[None]:
    """Signals reach only the main thread, so in any other thread there is no limit."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    seconds = seconds or SECONDS
    spent, outside = 0.0, set(_stack(inspect.currentframe()))

    def tick(_: int, frame: FrameType | None) -> None:
        nonlocal spent
        modules = (each.f_globals.get("__name__") for each in set(_stack(frame)) - outside)
        is_in_the_compiler = any(str(module).startswith(_PATIENT_WITH) for module in modules)
        spent += _TICK / patience if is_in_the_compiler else _TICK
        if spent > seconds:
            raise _Stop

    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
    try:
        yield
    except _Stop as stop:
        raise TooSlow(
            f"Your code ran for more than {seconds:g} s and was stopped. Does a loop never end?"
        ) from stop
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def limited(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function with a time limit on each call."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with time_limit():
            return function(*args, **kwargs)

    return run


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
