"""A call as it was when the program made it, so that it can be made again later."""

import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from kitlib.internals.dynamo import interception
from kitlib.programs.calls import Call, private_copy
from kitlib.programs.trees import is_library
from kitlib.programs.variables import Variable, borrowed, reached_from

_AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")


class Site(NamedTuple):
    """Where a call stands in the user's code, as in `ast`: lines from 1, and bytes from 0."""

    file: str
    line: int
    end_line: int
    end_column: int


def sites_of_this_call() -> tuple[Site, ...]:
    """One for each frame of the user's code, the outermost first."""
    sites, frame = [], sys._getframe().f_back
    while frame:
        if (
            not is_library(frame.f_globals.get("__name__"))
            and frame.f_code.co_filename != "<string>"
        ):
            # There is a position for each instruction, and an instruction has two bytes.
            positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
            _, end_line, _, end_column = next(positions)
            file = frame.f_code.co_filename
            sites.append(Site(file, frame.f_lineno, end_line or 0, end_column or 0))
        frame = frame.f_back
    return tuple(reversed(sites))


@dataclass(frozen=True)
class Modes:
    """What a `with` block around a call commonly sets."""

    inference: bool
    grad: bool
    autocast: dict[str, torch.dtype]
    default_dtype: torch.dtype

    @classmethod
    def now(cls) -> "Modes":
        devices = filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES)
        autocast = {device: torch.get_autocast_dtype(device) for device in devices}
        inference, grad = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
        return cls(inference, grad, autocast, torch.get_default_dtype())

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            if self.inference != torch.is_inference_mode_enabled():
                undo.enter_context(torch.inference_mode(self.inference))
            undo.enter_context(torch.set_grad_enabled(self.grad))
            for device in {*self.autocast, *Modes.now().autocast}:
                dtype = self.autocast.get(device)
                undo.enter_context(torch.autocast(device, dtype, enabled=dtype is not None))
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(self.default_dtype)
            yield


@dataclass(eq=False)
class Moment:
    number: int  # among the calls with the same function, route and options, from 1
    sites: tuple[Site, ...]
    call: Call  # a copy
    values: list[tuple[Variable, Any]]  # of the globals and closures that it reaches
    modes: Modes
    configs: interception.Configs
    took_gradients: bool = False  # the program later ran a backward through its result

    @classmethod
    def of(cls, call: Call, number: int, sites: tuple[Site, ...]) -> "Moment":
        with private_copy(call) as own:
            values = [(each, each.get()) for each in reached_from(own.fn, own.args, own.kwargs)]
        return cls(number, sites, own, values, Modes.now(), interception.compiler_configs())

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with borrowed([variable for variable, _ in self.values]), self.modes.restored():
            for variable, value in self.values:
                variable.set(value)
            yield


@contextlib.contextmanager
def replayed(moments: Sequence[Moment]) -> Iterator[Call]:
    """One Call that makes these calls again in order. It is valid while the block lasts.

    The program's state starts as at the first. The compiler's settings are those of the last, which
    is the call in question.
    """

    def calls() -> Iterator[Call]:
        for moment in moments:
            with moment.restored(), private_copy(moment.call) as own:
                yield own

    first = moments[0]
    with interception.configured_as(moments[-1].configs), first.restored():
        yield replace(first.call, given=calls) if len(moments) > 1 else first.call
