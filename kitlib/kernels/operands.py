"""Checks, type promotion and allocation, as eager PyTorch does them. cpp/ has their C++ twins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

Number = bool | int | float

DTYPES = (
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.bool),
)


def tensor_or_number(op: str, value: Any) -> Any:
    """`value` as the dispatcher takes it: NumPy's scalars become Python's."""
    if isinstance(value, (int, float, Tensor, torch.SymInt, torch.SymFloat)):
        return value
    if isinstance(value, np.generic):
        return tensor_or_number(op, value.item())
    if isinstance(value, complex):
        raise RuntimeError(f"{op}: complex numbers are not supported")
    raise TypeError(f"{op}: expected a tensor or a number, not {type(value).__name__}")


def number_in(op: str, tensor: Tensor) -> Number:
    """Where PyTorch expects a number, it also takes a 0-dim tensor that needs no gradient."""
    if tensor.dim() > 0 or tensor.requires_grad:
        raise TypeError(f"{op}: expected a number, or a 0-dim tensor that does not require grad")
    check_dtype(op, tensor.dtype)
    return tensor.item()


def as_number(op: str, value: Any) -> Any:
    """An argument that must be a number, as the dispatcher takes it."""
    if value is None or isinstance(value, (int, float)):
        return value
    value = tensor_or_number(op, value)
    return number_in(op, value) if isinstance(value, Tensor) else value


def check_dtype(op: str, dtype: torch.dtype) -> None:
    if dtype.is_complex:
        raise RuntimeError(f"{op}: complex numbers are not supported")
    if dtype not in DTYPES:
        raise RuntimeError(f"{op}: {dtype} is not supported")


def check_mask(op: str, mask: Tensor) -> None:
    if mask.dtype not in (torch.bool, torch.uint8):
        raise RuntimeError(f"{op}: a mask must be bool or uint8, not {mask.dtype}")


def check_source_dtype(op: str, input: Tensor, source: Tensor) -> None:
    check_dtype(op, input.dtype)
    check_dtype(op, source.dtype)
    if input.dtype != source.dtype:
        raise RuntimeError(
            f"{op}: input and source must have the same dtype, not {input.dtype} and {source.dtype}"
        )


def common_device(op: str, *tensors: Tensor) -> torch.device:
    """The operands' device. As in PyTorch, a 0-dim CPU tensor can join any other."""
    devices = {tensor.device for tensor in tensors if tensor.dim() > 0 or not tensor.is_cpu}
    if len(devices) > 1:
        names = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(f"{op}: expected all tensors on the same device, but found {names}")
    return devices.pop() if devices else torch.device("cpu")


def wrap_dim(dim: int, rank: int) -> int:
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected [{-rank}, {rank - 1}], but got {dim})")
    return dim % rank


def broadcast_shape(*tensors: Tensor) -> torch.Size:
    return torch.broadcast_tensors(*tensors)[0].shape


def result_type(*operands: Tensor | Number) -> torch.dtype:
    """`torch.result_type` for any number of operands, in a form that torch.compile can trace.

    Tensors with dims outrank 0-dim tensors, which outrank numbers. A lower rank has a say only if
    it is of a higher kind (bool, integer, float).
    """
    ranks: list[Any] = [None, None, None]
    for operand in operands:
        if isinstance(operand, Tensor):
            rank, dtype = (0 if operand.dim() > 0 else 1), operand.dtype
        elif isinstance(operand, (float, torch.SymFloat)):
            rank, dtype = 2, torch.get_default_dtype()
        else:
            rank, dtype = 2, (torch.bool if isinstance(operand, bool) else torch.int64)
        ranks[rank] = dtype if ranks[rank] is None else torch.promote_types(ranks[rank], dtype)
    result, *lower = [dtype for dtype in ranks if dtype is not None]
    for dtype in lower:
        if result == torch.bool or (dtype.is_floating_point and not result.is_floating_point):
            result = dtype
    return result


def empty_result(op: str, dtype: torch.dtype, operands: Sequence[Tensor]) -> Tensor:
    """The result of an elementwise operator, laid out like its first operand of that shape.

    cpp/outputs.h must choose the same strides: compiled code relies on them.
    """
    shape, device = broadcast_shape(*operands), common_device(op, *operands)
    for operand in operands:
        if operand.shape != shape:
            continue
        if operand.is_contiguous():
            break
        if is_dense(operand):
            return torch.empty_strided(shape, operand.stride(), dtype=dtype, device=device)
        if not _is_expanded(operand):
            return torch.empty_permuted(shape, _memory_order(operand), dtype=dtype, device=device)
    return torch.empty(shape, dtype=dtype, device=device)


def _is_expanded(tensor: Tensor) -> bool:
    return any(
        step == 0 and size > 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )


def _memory_order(tensor: Tensor) -> list[int]:
    """The dims from the outermost to the innermost."""
    return sorted(range(tensor.dim()), key=tensor.stride, reverse=True)


def is_dense(tensor: Tensor) -> bool:
    """Whether the elements fill a stretch of memory, each place once, in any order."""
    return tensor.is_contiguous() or bool(torch.ops.aten.is_non_overlapping_and_dense(tensor))


def check_overlap(op: str, out: Tensor, inputs: Sequence[Tensor]) -> None:
    """Refuse the writes that PyTorch refuses: those whose result would depend on their order."""
    if not out.is_contiguous() and _is_expanded(out):
        raise RuntimeError(f"{op}: more than one element of the output refers to a single location")
    for input in inputs:
        if input is out or input.device != out.device or not (is_dense(input) and is_dense(out)):
            continue
        first = max(input.data_ptr(), out.data_ptr())
        last = min(input.data_ptr() + input.nbytes, out.data_ptr() + out.nbytes)
        if first < last and _placement(input) != _placement(out):
            raise RuntimeError(f"{op}: the output partly overlaps an input; clone() that first")


def _placement(tensor: Tensor) -> tuple[int, int, tuple[int, ...]]:
    return tensor.data_ptr(), tensor.nbytes, tensor.stride()
