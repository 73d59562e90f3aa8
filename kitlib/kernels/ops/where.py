"""where: choose each element from one of two tensors."""

from typing import Any

import torch
from torch import Tensor

from kitlib.kernels import operands, registry
from kitlib.kernels.operands import Number

_CPU = torch.device("cpu")


def where(
    condition: Tensor, input: Tensor | Number, other: Tensor | Number, *, backend: str | None = None
) -> Tensor:
    """As `torch.where`. The condition is bool or uint8, and any non-zero byte is true."""
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        input, other = _as_tensors(condition, input, other)
    # A 0-dim CPU tensor may stand beside GPU tensors, so it does not decide the backend.
    if not other.is_cpu:
        leader = other
    elif not input.is_cpu:
        leader = input
    else:
        leader = condition
    return registry.choose(_WHERE, backend, leader)(condition, input, other)


def _as_tensors(condition: Tensor, input: Any, other: Any) -> tuple[Tensor, Tensor]:
    input = operands.tensor_or_number("where", input)
    other = operands.tensor_or_number("where", other)
    is_float = isinstance(input, Tensor) and input.is_floating_point()  # It outranks any number.
    dtype = input.dtype if is_float else operands.result_type(input, other)
    # The Triton launcher reads a 0-dim CPU tensor as a number, which costs a GPU nothing. But in a
    # compiled graph a CPU tensor would rule out CUDA graphs.
    device = condition.device if torch.compiler.is_compiling() else _CPU
    if not isinstance(input, Tensor):
        input = torch.scalar_tensor(input, dtype=dtype, device=device)
    if not isinstance(other, Tensor):
        other = torch.scalar_tensor(other, dtype=dtype, device=device)
    return input, other


def meta(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    operands.check_mask("where", condition)
    operands.check_dtype("where", input.dtype)
    operands.check_dtype("where", other.dtype)
    dtype = operands.result_type(input, other)
    return operands.empty_result("where", dtype, [condition, input, other])


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])


def _backward(ctx: Any, grad: Tensor, *, backend: str) -> tuple[Tensor | None, ...]:
    # The autograd engine sums a gradient over broadcast dims, and casts it.
    (condition,) = ctx.saved_tensors
    _, for_input, for_other = ctx.needs_input_grad
    return (
        None,
        where(condition, grad, 0, backend=backend) if for_input else None,
        where(condition, 0, grad, backend=backend) if for_other else None,
    )


_WHERE = registry.define(
    "where",
    "where(Tensor condition, Tensor input, Tensor other) -> Tensor",
    meta=meta,
    setup_context=_save,
    backward=_backward,
)
