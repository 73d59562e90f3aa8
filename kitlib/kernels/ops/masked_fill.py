"""masked_fill: replace the chosen elements with one value."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kitlib.kernels import operands, registry
from kitlib.kernels.operands import Number


def masked_fill(
    input: Tensor, mask: Tensor, value: Tensor | Number, *, backend: str | None = None
) -> Tensor:
    """As `torch.masked_fill`. The mask is bool or uint8, and any non-zero byte is true."""
    value = operands.tensor_or_number("masked_fill", value)
    overloads = _BY_TENSOR if isinstance(value, Tensor) else _BY_NUMBER
    return registry.choose(overloads, backend, input)(input, mask, value)


def meta(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    operands.check_mask("masked_fill", mask)
    operands.check_dtype("masked_fill", input.dtype)
    if isinstance(value, Tensor):
        operands.check_dtype("masked_fill", value.dtype)
        if value.dim() != 0:
            raise RuntimeError(
                f"masked_fill: a tensor value must be 0-dim, not {list(value.shape)}"
            )
    device = operands.common_device("masked_fill", input, mask)
    return torch.empty(operands.broadcast_shape(input, mask), dtype=input.dtype, device=device)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])


def _backward(ctx: Any, grad: Tensor, *, backend: str) -> tuple[Tensor | None, ...]:
    (mask,) = ctx.saved_tensors
    for_input, _, for_value = ctx.needs_input_grad
    return (
        masked_fill(grad, mask, 0, backend=backend) if for_input else None,
        None,
        masked_fill(grad, mask.logical_not(), 0, backend=backend).sum() if for_value else None,
    )


_define = partial(
    registry.define, "masked_fill", meta=meta, setup_context=_save, backward=_backward
)
_BY_NUMBER = _define("masked_fill(Tensor input, Tensor mask, Scalar value) -> Tensor")
# A value of another dtype is read back, to be checked like a number.
_BY_TENSOR = _define(
    "masked_fill.Tensor(Tensor input, Tensor mask, Tensor value) -> Tensor", waits_for_gpu=True
)
