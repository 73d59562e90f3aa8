"""Run a call, and note what its caller could see: its error, or its results and its effects."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .calls import Call, each_call
from .devices import Generators, numpy_state
from .gradients import Differentiated, differentiable, gradients_of
from .snapshots import UNREADABLE, is_dense, kind_of, plain, state_of
from .snapshots import identical as identical  # offered from here too
from .trees import tensors, walk

PREVIOUS = "the previous call's output"
FIRST_SEED = 1000  # far from the seeds that inputs are made with
_COLOURS_ADDRESSES_AND_FOLDERS = re.compile(
    r"\x1b\[[\d;]*m| at 0x[0-9a-f]+|(?<![\w:/.])/(?:[\w.+-]+/)+"
)


@dataclasses.dataclass
class Outcome:
    """What a call did. The keys are paths, such as `output[0]` or `args[1].cache`."""

    outputs: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The inputs that were written to, as they were before and after the call.
    before: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    after: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    gradients: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    # Pairs of an output and an input or earlier output that overlap in memory.
    aliases: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    raised: str | None = None
    # Whatever else the call changed, such as a list, an attribute or a global: its new value.
    state: dict[str, Any] = dataclasses.field(default_factory=dict)
    types: dict[str, str] = dataclasses.field(default_factory=dict)  # of each part of the output
    strides: dict[str, list[int]] = dataclasses.field(default_factory=dict)  # if asked for
    signs: bool = False  # whether -0.0 differs from 0.0
    unreadable: list[str] = dataclasses.field(default_factory=list)  # parts of the output
    drew: bool = False  # whether it drew random numbers, from torch or NumPy
    error_classes: list[str] = dataclasses.field(default_factory=list)  # of what it raised
    later: list[Outcome] = dataclasses.field(default_factory=list)  # of the calls after this one

    @property
    def calls(self) -> list[Outcome]:
        return [self, *self.later]

    def lines_up_with(self, other: Outcome) -> bool:
        """Did both make as many calls, and raise in the same ones?"""
        return [bool(x.raised) for x in self.calls] == [bool(x.raised) for x in other.calls]

    def to_data(self) -> dict[str, Any]:
        return {**vars(self), "later": [vars(outcome) for outcome in self.later]}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Outcome:
        later = [cls(**each) for each in data.get("later", ())]
        return dataclasses.replace(cls(**data), later=later)


def observe(
    call: Call,
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda fn: fn,
    convert: Callable[[torch.Tensor], torch.Tensor] | None = None,
    seed: int = 0,
    wrap_backward: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda fn: fn,
) -> Outcome:
    """Make each call to one `wrap(fn)`, on a private copy whose floats went through `convert`."""
    outcomes: list[Outcome] = []
    earlier: dict[str, torch.Tensor] = {}
    copies: dict[int, Any] = {}  # lets `state_of` reuse its snapshot of an unchanged tensor
    wrappers: dict[int, Callable[..., Any]] = {}

    def run(step: Call) -> Any:
        if id(step.fn) not in wrappers:
            wrappers[id(step.fn)] = wrap(step.fn)
        return wrappers[id(step.fn)](*step.args, **step.kwargs)

    generators = Generators(call.inputs().values())
    with each_call(call, convert) as steps:
        for step in steps:
            generators.seed(FIRST_SEED * (seed + 1) + len(outcomes))
            backward = wrap_backward(gradients_of)
            outcome, result = _observe_one(step, run, backward, generators, earlier, copies)
            outcomes.append(outcome)
            earlier = tensors(result, PREVIOUS)
    return dataclasses.replace(outcomes[0], later=outcomes[1:])


def observe_in_place(call: Call, run: Callable[..., Any]) -> Outcome:
    """Make one call to `run` with the caller's own objects: no copy, no seed and no backward."""
    outcome, _ = _observe_one(
        dataclasses.replace(call, gradients=False),
        lambda step: run(*step.args, **step.kwargs),
        gradients_of,
        Generators(call.inputs().values()),
        earlier={},
        copies={},
    )
    return outcome


def _observe_one(
    call: Call,
    run: Callable[[Call], Any],
    backward: Callable[..., Any],
    generators: Generators,
    earlier: dict[str, torch.Tensor],
    copies: dict[int, Any],
) -> tuple[Outcome, Any]:
    sources: dict[str, Differentiated] = {}
    if call.gradients:
        call, sources = differentiable(call)
    before = state_of(call, copies)
    torch_before, numpy_before = generators.torch_states(), numpy_state()
    try:
        with torch.enable_grad() if call.gradients else contextlib.nullcontext():
            result = run(call)
            # Copied only now, or a backward that is run with noise would add it to the copies too.
            gradients = {path: plain(x) for path, x in backward(result, sources).items()}
    except Exception as error:
        classes = [kind.__name__ for kind in type(error).__mro__]
        return Outcome(raised=describe(error), error_classes=classes), None
    after, made = state_of(call, copies), tensors(result, "output")
    changed = [
        path
        for path in {**before, **after}
        if not identical(before.get(path, "nothing"), after.get(path, "nothing"))
    ]
    written = [
        path
        for path in changed
        if torch.is_tensor(before.get(path)) and torch.is_tensor(after.get(path))
    ]
    outputs, parts = outputs_of(result), list(walk(result, "output"))
    outcome = Outcome(
        outputs=outputs,
        before={path: before[path] for path in written},
        after={path: after[path] for path in written},
        gradients=gradients,
        aliases=_aliases(made, {**call.inputs(), **earlier}),
        state={path: after.get(path, "nothing") for path in changed if path not in written},
        types={path: kind_of(part) for path, part, _ in parts},
        strides=_strides(made) if call.strides else {},
        signs=call.signs,
        unreadable=[path for path, _, has_parts in parts if not has_parts and path not in outputs],
        drew=generators.torch_drew_since(torch_before) or numpy_state() != numpy_before,
    )
    return outcome, result


def _strides(outputs: dict[str, torch.Tensor]) -> dict[str, list[int]]:
    """An object's attributes are left out: the layout of a cache, say, is its own affair."""
    return {
        path: list(tensor.stride())
        for path, tensor in outputs.items()
        if is_dense(tensor) and not _is_an_attribute(path)
    }


def _is_an_attribute(path: str) -> bool:
    without_keys = re.sub(r"\[.*?\]", "", path)
    return "." in without_keys


def has_gradients(calls: list[Outcome]) -> bool:
    """Did each of these calls return, and at least one give a gradient?"""
    return not any(each.raised for each in calls) and any(each.gradients for each in calls)


def outputs_of(result: Any) -> dict[str, Any]:
    found = {path: plain(part) for path, part, has_parts in walk(result, "output") if not has_parts}
    return {path: value for path, value in found.items() if value is not UNREADABLE}


def describe(error: BaseException) -> str:
    """The root cause as "Type: message" on one line, without this machine's paths."""
    seen = {id(error)}  # `raise error from error` makes a cycle
    while error.__cause__ is not None and id(error.__cause__) not in seen:
        error = error.__cause__
        seen.add(id(error))
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # A first line that ends in a colon only introduces the second.
    message = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])
    # Dynamo and the C++ compiler give their reason further down.
    reason = re.search(r"(?:Explanation|: error): (.+)", str(error))
    if reason and reason.group(1) not in message:
        message += f": {reason.group(1)}"
    message = _COLOURS_ADDRESSES_AND_FOLDERS.sub("", message)
    return f"{type(error).__name__}: {message[:400]}"


def _aliases(
    outputs: dict[str, torch.Tensor], inputs: dict[str, torch.Tensor]
) -> list[tuple[str, str]]:
    both = {**inputs, **outputs}
    footprints = {
        path: _footprint(tensor)
        for path, tensor in both.items()
        if is_dense(tensor) and tensor.numel() and tensor.data_ptr()
    }
    paths = list(footprints)
    return [
        (path, other)
        for index, path in enumerate(paths)
        if path in outputs
        for other in paths[:index]
        if both[path].device == both[other].device
        if np.shares_memory(footprints[path], footprints[other])
    ]


def _footprint(tensor: torch.Tensor) -> np.ndarray:
    """An array over the tensor's addresses, never read, for NumPy's exact test of overlap."""
    size = tensor.element_size()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), True),
        "typestr": f"|V{size}",
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * size for stride in tensor.stride()),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))
