"""The checks of lesson 5's real structured operator: its YAML, and then its C++."""

import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kitlib.bugs import operator_process, torchgen_source
from kitlib.errors import KitError
from kitlib.workshop.exercises.feedback import Wrong, require_same

_SCHEMAS = {
    "functional": "my_clamp(Tensor self, Tensor min) -> Tensor",
    "inplace": "my_clamp_(Tensor(a!) self, Tensor min) -> Tensor(a!)",
    "out": "my_clamp.out(Tensor self, Tensor min, *, Tensor(a!) out) -> Tensor(a!)",
}
_DTYPES = (torch.float32, torch.int64, torch.float64, torch.uint8, torch.int8)
Call = tuple[str, torch.Tensor, torch.Tensor, torch.Tensor | None]  # the variant, x, lo and out


def check_entries(entries: str) -> str:
    if not isinstance(entries, str):
        raise Wrong("The answer is YAML, as a string.")
    from torchgen.model import DispatchKey

    group, kernels = torchgen_source.parse(entries)
    for variant, schema in _SCHEMAS.items():
        if (entry := getattr(group, variant)) is None:
            raise Wrong(f"There is no entry for the {variant} variant, {schema.split('(')[0]}.")
        if _essence(str(entry.func)) != _essence(schema):
            raise Wrong(
                f"Line {entry.loc.line} of your cell declares {entry.func}, and not {schema}."
            )
    kernel = kernels[DispatchKey.CPU].get_kernel(group)
    if not kernel or (kernel.kernel, group.out.structured_inherits) != (
        "my_clamp_out",
        "TensorIteratorBase",
    ):
        raise Wrong("The out= entry has changed. Keep it as it was given.")
    return "torchgen takes your three entries as the variants of one structured operator."


def _essence(schema: str) -> str:
    """A schema without what its author may choose: its suffix, and the letter of an alias."""
    return re.sub(r"\(\w+!\)", "(a!)", re.sub(r"^(\w+)\.\w+", r"\1", schema))


def check_kernel(kernel: str, entries: str | None = None) -> str:
    if not isinstance(kernel, str) or not isinstance(entries, str):
        raise Wrong("This check takes two strings: check(CLAMP_KERNEL, CLAMP_YAML).")
    try:
        check_entries(entries)
    except (Wrong, KitError) as error:
        raise Wrong(f"Your operator needs the YAML of exercise 5.4 first. {error}") from None
    calls = list(_calls())
    with operator_process.loaded(entries, kernel) as ops:
        for call in calls:
            expected = _run(call, "cpu", torch.clamp_min, torch.Tensor.clamp_min_)
            for device in ("cpu", "meta"):
                try:
                    yours = _run(call, device, ops.my_clamp, ops.my_clamp_)
                except operator_process.OperatorDied as death:
                    raise Wrong(f"{_situation(call, device)}\n{death}") from None
                _compare(call, device, expected, yours)
    return (
        f"Your operator agrees with clamp on {len(calls)} calls, errors included: functional, in "
        "place and with out=, on the CPU and on meta tensors."
    )


def _calls() -> Iterator[Call]:
    """Smallest first: values, then dtypes in each variant, then shapes."""
    nan, inf = torch.nan, torch.inf
    for values, bounds in [
        ([0.0, 1, 2], [1.0, 1, 1]),
        ([1, nan, nan], [nan, 1, nan]),
        ([-inf, inf, -3], [-2, 0, -inf]),
    ]:
        yield "functional", torch.tensor(values), torch.tensor(bounds), None
    for lower, dtype in itertools.product(_DTYPES, repeat=2):
        x = torch.tensor([0, 1, 100]).to(dtype)
        lo = torch.tensor([0.1, 2.5, 7], dtype=torch.float64).to(lower)
        yield "functional", x, lo, None
        yield "in place", x, lo, None
        yield from (("out=", x, lo, torch.empty(0, dtype=kind)) for kind in _DTYPES[:4])
    yield "functional", torch.tensor([2**60 + 1, -(2**60)]), torch.tensor([2**60, 1 - 2**60]), None
    for shape, bound in itertools.product([[3], [], [2, 1], [2], [0]], repeat=2):
        x = torch.arange(float(torch.Size(shape).numel())).reshape(shape)
        yield from ((variant, x, torch.ones(bound), None) for variant in ("functional", "in place"))
        yield "out=", x, torch.ones(bound), torch.empty(5)


def _run(call: Call, device: str, clamp: Callable, clamp_: Callable) -> torch.Tensor | str:
    """The tensor that holds the result, or the error."""
    variant, *tensors = call
    x, lo, out = (t if t is None else t.to(device, copy=True) for t in tensors)
    try:
        with warnings.catch_warnings(action="ignore"):  # that out is resized
            if variant == "functional":
                return clamp(x, lo)
            return clamp_(x, lo) if out is None else clamp(x, lo, out=out)
    except operator_process.OperatorDied:
        raise
    except RuntimeError as error:
        return str(error).partition("\n")[0]


def _situation(call: Call, device: str) -> str:
    variant, *tensors = call
    given = [
        f"{n} = {_kind(t)}"
        for n, t in zip(("x", "lo", "out"), tensors, strict=True)
        if t is not None
    ]
    return f"In the {variant} variant on the {device} device, with {', '.join(given)}:"


def _compare(call: Call, device: str, expected: Any, yours: Any) -> None:
    if isinstance(expected, str) and isinstance(yours, str):
        return
    if _kind(expected) != _kind(yours):
        raise Wrong(
            f"{_situation(call, device)}\n  expected: {_kind(expected)}\n  yours:    {_kind(yours)}"
        )
    if device == "cpu":
        require_same(_situation(call, device), expected, yours, x=call[1], lo=call[2])


def _kind(result: torch.Tensor | str) -> str:
    if isinstance(result, str):
        return f"an error ({result})"
    return f"{str(result.dtype).removeprefix('torch.')}{list(result.shape)}"
