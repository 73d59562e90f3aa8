"""masked_scatter: replace the chosen elements with those of a source, in order."""

from typing import Any

import torch
from torch import Tensor

from kitlib.kernels import operands, registry
from kitlib.kernels.ops.masked_fill import masked_fill


def masked_scatter(
    input: Tensor, mask: Tensor, source: Tensor, *, backend: str | None = None
) -> Tensor:
    """As `torch.masked_scatter`. The mask is bool or uint8, and any non-zero byte is true."""
    return registry.choose(_MASKED_SCATTER, backend, input)(input, mask, source)


def meta(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    operands.check_mask("masked_scatter", mask)
    operands.check_source_dtype("masked_scatter", input, source)
    device = operands.common_device("masked_scatter", input, mask, source)
    return torch.empty(operands.broadcast_shape(input, mask), dtype=input.dtype, device=device)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    _, mask, source = inputs
    ctx.save_for_backward(mask)
    ctx.source_shape = source.shape


def _backward(ctx: Any, grad: Tensor, *, backend: str) -> tuple[Tensor | None, ...]:
    (mask,) = ctx.saved_tensors
    for_input, _, for_source = ctx.needs_input_grad
    gather = torch.ops.aten.masked_scatter_backward  # masked_select, padded with zeros.
    return (
        masked_fill(grad, mask, 0, backend=backend) if for_input else None,
        None,
        gather(grad, mask.bool(), ctx.source_shape) if for_source else None,
    )


_MASKED_SCATTER = registry.define(
    "masked_scatter",
    "masked_scatter(Tensor input, Tensor mask, Tensor source) -> Tensor",
    meta=meta,
    setup_context=_save,
    backward=_backward,
    waits_for_gpu=True,
)
