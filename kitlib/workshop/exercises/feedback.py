"""What a check tells a learner."""

import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from kitlib.bugs.cpp_cell import CompileError
from kitlib.compare import first_difference
from kitlib.errors import KitError, Unfinished, causes, why_unavailable
from kitlib.workshop.exercises.advice import advice_on

STUB_LEFT_IN = (
    "Your answer goes in place of the line `raise NotImplementedError`. If you wrote it above "
    "that line, delete the line."
)
# Any other library is known by its folder. These may be installed from a checkout.
_LIBRARIES = {"kitlib", "torch", "torchgen", "triton", *sys.stdlib_module_names}


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_ATTEMPTED = "not attempted"
    UNAVAILABLE = "unavailable"
    # Only grading meets the rest.
    TIMED_OUT = "timed out"
    CRASHED = "crashed"
    MISSING = "missing"
    CORRUPT = "corrupt"


@dataclass(frozen=True)
class Feedback:
    status: Status
    message: str
    tensors: Mapping[str, torch.Tensor] = field(default_factory=dict)  # to draw
    trace: Any = None  # a kernel's loads and stores, to draw
    listing: str = ""  # the end of the message, if that must not be wrapped


class Wrong(Exception):
    """Raised by a check at the first, and so the smallest, input that an answer fails on."""

    trace: Any = None

    def __init__(self, message: str, **tensors: torch.Tensor) -> None:
        super().__init__(message)
        self.tensors = tensors


def require_same(
    situation: str, expected: torch.Tensor, yours: torch.Tensor, **inputs: Any
) -> None:
    """The same shape, dtype and values, where a NaN equals a NaN."""
    if first_difference(expected, yours, exact=True):
        raise Wrong(situation, **inputs, expected=expected, yours=yours)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": ")[:600]


def learners_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost of these frames, outermost first, that belongs to no library."""
    own = [(frame, number) for frame, number in frames if not _is_in_a_library(frame)]
    for place in traceback.StackSummary.extract(own[-1:]):
        return f"Line {place.lineno}, in {place.name}: {place.line}".rstrip(": ")
    return ""


def _is_in_a_library(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if package == "__main__":  # Triton's interpreter gives a notebook its own __file__
        return False
    folders = Path(frame.f_globals.get("__file__") or "").parts
    return package in _LIBRARIES or "site-packages" in folders or "dist-packages" in folders


def explain(error: BaseException) -> str:
    """An error from the learner's code, its line, and advice if it is a common slip."""
    chain = list(causes(error))
    ours = [cause for cause in chain if isinstance(cause, Wrong | KitError)]
    what = str(ours[0]) if ours else f"Your code raised {describe(chain[-1])}"
    lines = (learners_line(traceback.walk_tb(cause.__traceback__)) for cause in reversed(chain))
    line = next(filter(None, lines), "")
    return "\n".join(filter(None, [what, line, advice_on(f"{what}\n{line}")]))


def is_stub_error(error: BaseException) -> bool:
    """torch raises NotImplementedError too, but with a message. A stub's has none."""
    return type(error) is NotImplementedError and not error.args


def feedback_on(error: BaseException) -> Feedback:
    if any(map(is_stub_error, causes(error))):
        return Feedback(Status.NOT_ATTEMPTED, STUB_LEFT_IN)
    if isinstance(error, Unfinished):
        return Feedback(Status.NOT_ATTEMPTED, str(error))
    if reason := why_unavailable(error):
        return Feedback(Status.UNAVAILABLE, reason)
    if isinstance(error, CompileError):
        heading = str(error).removesuffix(error.listing).rstrip()
        message = "\n".join(filter(None, [advice_on(error.listing), heading, error.listing]))
        return Feedback(Status.FAILED, message, listing=error.listing)
    if isinstance(error, Wrong):
        return Feedback(Status.FAILED, str(error), error.tensors, error.trace)
    return Feedback(Status.FAILED, explain(error))
