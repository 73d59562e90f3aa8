"""x[mask] as a read, as in `x[rows, columns] += 1`, while a model is captured for ONNX.

Fake tensors refuse a uint8 mask, and assume that masks side by side select equally many elements,
where eager lets a count of 1 broadcast. No graph survives that, so this runs during the capture.
It is what eager does itself: each mask becomes the positions of its non-zero elements.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kitlib.passes.core.nodes import MASK_DTYPES
from kitlib.passes.core.rewrite import Rewrite

_CONDITIONS = {torch.where: 0, torch.Tensor.where: 1}  # Which argument the condition is.


class MaskReads(TorchFunctionMode):
    """While a model is captured, give reads under masks the forms that both exporters know."""

    def __init__(self) -> None:
        super().__init__()
        self.rewrites: list[Rewrite] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and _is_flag(args[1]):
            # Eager would read the flag's value. As a mask on a new dim, it means the same.
            self.rewrites.append(Rewrite("MaskReads", "index", "0-dim mask given a dim"))
            args = (args[0].unsqueeze(0), args[1].unsqueeze(0) != 0, *args[2:])
        elif func is torch.Tensor.__getitem__:
            args = (args[0], self._index(args[1]))
        elif func in _CONDITIONS and (at := _CONDITIONS[func]) < len(args):
            args = (*args[:at], self._as_bool(args[at]), *args[at + 1 :])
        return func(*args, **(kwargs or {}))

    def _as_bool(self, mask: Any) -> Any:
        if not (isinstance(mask, torch.Tensor) and mask.dtype == torch.uint8):
            return mask
        self.rewrites.append(Rewrite("MaskReads", "mask", "uint8 mask compared with 0"))
        return mask != 0

    def _index(self, index: Any) -> Any:
        if type(index) is not tuple:
            return self._as_bool(index)
        index = tuple(map(self._as_bool, index))
        tensors = [each for each in index if _is_array(each)]
        is_one_vector = len(tensors) == 1 and tensors[0].ndim == 1
        if is_one_vector or not any(map(_is_mask, tensors)):
            return index
        self.rewrites.append(Rewrite("MaskReads", "index", "masks became positions"))
        positions = iter(_broadcast_positions(tensors))
        return tuple(p for each in index for p in (next(positions) if _is_array(each) else [each]))


def _is_array(index: Any) -> bool:
    return isinstance(index, torch.Tensor) and index.ndim > 0


def _is_flag(index: Any) -> bool:
    return isinstance(index, torch.Tensor) and index.ndim == 0 and _is_mask(index)


def _is_mask(index: torch.Tensor) -> bool:
    return index.dtype in MASK_DTYPES


def _broadcast_positions(tensors: list[torch.Tensor]) -> list[tuple[torch.Tensor, ...]]:
    """For each index, one tensor for each dim that it covers, all with the same last size."""
    if len(tensors) == 1:
        return [tensors[0].nonzero().unbind(1)]
    device = tensors[0].device
    counts = [
        each.long().sum() if _is_mask(each) else torch.full([], each.shape[-1], device=device)
        for each in tensors
    ]
    common = counts[0]
    for count in counts[1:]:
        common = torch.where(count == 1, common, count)
    slots = torch.arange(sum(each.numel() for each in tensors), device=device)
    turn = slots[slots < common]
    return [
        each.nonzero().index_select(0, turn * (count != 1).long()).unbind(1)
        if _is_mask(each)
        else (each.index_select(each.ndim - 1, turn * (count != 1).long()),)
        for each, count in zip(tensors, counts, strict=True)
    ]
