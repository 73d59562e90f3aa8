"""clamp: hold each element between two bounds.

The C++ backend has no meta function here: cpp/clamp.cpp's serves meta tensors and torch.compile as
well. Those below are the Triton backend's, which must work without a compiler.
"""

import warnings
from typing import Any

import torch
from torch import Tensor

from kitlib.kernels import operands, registry
from kitlib.kernels.autograd import needs_grad
from kitlib.kernels.operands import Number
from kitlib.kernels.ops.where import where

Bound = Tensor | Number | None
_PLAIN_BOUNDS = (int, float, type(None))


def clamp(
    input: Tensor,
    min: Bound = None,
    max: Bound = None,
    *,
    out: Tensor | None = None,
    backend: str | None = None,
) -> Tensor:
    """As `torch.clamp`. A NaN bound gives NaN, and `max` wins where the bounds cross."""
    kind, min, max = _sort_out_bounds(input, min, max)
    if out is None:
        return registry.choose(_FUNCTIONAL[kind], backend, input)(input, min, max)
    if needs_grad(input, min, max, out):
        raise RuntimeError("clamp: out= does not support autograd, but an argument requires grad")
    shape = out.shape
    registry.choose(_OUT[kind], backend, input)(input, min, max, out)
    if out.shape != shape and 0 not in shape:
        warnings.warn(f"clamp: out was resized from {shape} to {out.shape}", stacklevel=2)
    return out


def clamp_(
    input: Tensor, min: Bound = None, max: Bound = None, *, backend: str | None = None
) -> Tensor:
    """As `torch.clamp_`: the result is written into `input`."""
    kind, min, max = _sort_out_bounds(input, min, max)
    if not needs_grad(input, min, max):
        registry.choose(_IN_PLACE[kind], backend, input)(input, min, max)
        return input
    # Autograd needs the values from before the write, as it does for PyTorch's own clamp_.
    meta_in_place(input, min, max)
    before = [value.clone() if isinstance(value, Tensor) else value for value in (input, min, max)]
    return input.copy_(registry.choose(_FUNCTIONAL[kind], backend, input)(*before))


def _sort_out_bounds(input: Tensor, min: Any, max: Any) -> tuple[str, Bound, Bound]:
    """The overload that these bounds call for, "Tensor" or "Scalar", and the bounds to give it."""
    if type(min) not in _PLAIN_BOUNDS or type(max) not in _PLAIN_BOUNDS:
        if (min is None or isinstance(min, Tensor)) and (max is None or isinstance(max, Tensor)):
            return "Tensor", min, max
        min, max = operands.as_number("clamp", min), operands.as_number("clamp", max)
    if min != min or max != max:  # All is NaN then, so the other bound need not fit the dtype.
        return "Scalar", torch.nan, torch.nan
    if _EAGER_IGNORES_WIDE_BOUNDS and not input.is_floating_point():
        min, max = _narrow_wide_bounds(input, min, max)
    return "Scalar", min, max


def _eager_ignores_wide_bounds() -> bool:
    """Whether this PyTorch takes a bound beyond an integer dtype if it could have no effect."""
    try:
        torch.zeros(1, dtype=torch.int8, device="cpu").clamp_min(-500)
    except RuntimeError:
        return False
    return True


def _narrow_wide_bounds(input: Tensor, low: Any, high: Any) -> tuple[Any, Any]:
    dtype = operands.result_type(input, *(bound for bound in (low, high) if bound is not None))
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        return low, high
    limits = torch.iinfo(dtype)
    if (low is not None and low > limits.max) or (high is not None and high < limits.min):
        raise RuntimeError(f"clamp: a bound cannot be converted to {dtype} without overflow")
    return (
        limits.min if low is not None and low < limits.min else low,
        limits.max if high is not None and high > limits.max else high,
    )


def result_dtype(input: Tensor, min: Bound, max: Bound, out: Tensor | None = None) -> torch.dtype:
    """The dtype in which the comparisons are made. Raises if it cannot be written to `out`."""
    bounds = [bound for bound in (min, max) if bound is not None]
    if not bounds:
        raise RuntimeError("clamp: at least one of 'min' or 'max' must not be None")
    by_numbers = not isinstance(bounds[0], Tensor)
    dtype = operands.result_type(input, *bounds)
    for tensor in tensors_among(input, *bounds, out):
        operands.check_dtype("clamp", tensor.dtype)
    if dtype == torch.bool and (by_numbers or len(bounds) == 2):
        raise NotImplementedError("clamp: a bool result takes one bound, which must be a tensor")
    if out is None or (dtype == out.dtype if by_numbers else torch.can_cast(dtype, out.dtype)):
        return dtype
    raise RuntimeError(f"clamp: result type {dtype} can't be cast to the output type {out.dtype}")


def tensors_among(*values: Bound) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor)]


def meta(input: Tensor, min: Bound, max: Bound) -> Tensor:
    dtype = result_dtype(input, min, max)
    return operands.empty_result("clamp", dtype, tensors_among(input, min, max))


def meta_in_place(input: Tensor, min: Bound, max: Bound) -> None:
    meta_out(input, min, max, input)


def meta_out(input: Tensor, min: Bound, max: Bound, out: Tensor) -> None:
    result_dtype(input, min, max, out)
    inputs = tensors_among(input, min, max)
    if operands.common_device("clamp", *inputs, out) != out.device:
        raise RuntimeError(f"clamp: the output is on {out.device}, and the inputs are not")
    shape = operands.broadcast_shape(*inputs)
    if out.shape == shape:
        return
    if any(out is tensor for tensor in inputs):
        raise RuntimeError(
            f"clamp: output with shape {list(out.shape)} doesn't match the broadcast shape "
            f"{list(shape)}"
        )
    out.resize_(shape)


def _write_by_pytorch(input: Tensor, min: Any, max: Any, out: Tensor | None = None) -> None:
    out = input if out is None else out
    meta_out(input, min, max, out)
    torch.clamp(input, min, max, out=out)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.numbers = [None if isinstance(value, Tensor) else value for value in inputs]
    ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in inputs))


def _backward(ctx: Any, grad: Tensor, *, backend: str) -> tuple[Tensor | None, ...]:
    """The gradient goes to whichever of the three gave the result; at a tie, to the input."""
    x, low, high = (
        number if tensor is None else tensor
        for tensor, number in zip(ctx.saved_tensors, ctx.numbers, strict=True)
    )
    winners = _input_wins, _min_wins, _max_wins
    return tuple(
        where(wins(x, low, high), grad, 0, backend=backend) if needed else None
        for wins, needed in zip(winners, ctx.needs_input_grad, strict=True)
    )


def _input_wins(x: Tensor, low: Any, high: Any) -> Tensor:
    if low is None:
        return x <= high
    if high is None:
        return x >= low
    return (x >= low) & (x <= high)


def _min_wins(x: Tensor, low: Any, high: Any) -> Tensor:
    return x < low if high is None else (x < low) & (low <= high)


def _max_wins(x: Tensor, low: Any, high: Any) -> Tensor:
    return x > high if low is None else (x > high) | (low > high)


def _define(schema: str, **how: Any) -> dict[str, registry.Overloads]:
    return {
        kind: registry.define(
            "clamp", schema.format(overload=overload, bound=f"{kind}?"), cpp_has_meta=True, **how
        )
        for kind, overload in (("Scalar", ""), ("Tensor", ".Tensor"))
    }


_EAGER_IGNORES_WIDE_BOUNDS = _eager_ignores_wide_bounds()
_FUNCTIONAL = _define(
    "clamp{overload}(Tensor input, {bound} min, {bound} max) -> Tensor",
    meta=meta,
    setup_context=_save,
    backward=_backward,
)
# torch.compile can trace a write by an operator only if the operator returns nothing.
_IN_PLACE = _define(
    "clamp_{overload}(Tensor(a!) input, {bound} min, {bound} max) -> ()",
    meta=meta_in_place,
    launcher="clamp_",
    writes=0,
    fallback=_write_by_pytorch,
)
_OUT = _define(
    "clamp_out{overload}(Tensor input, {bound} min, {bound} max, Tensor(a!) out) -> ()",
    meta=meta_out,
    launcher="clamp_out",
    writes=3,
    fallback=_write_by_pytorch,
)
