"""The forms that an index_put under one mask can take."""

from typing import Any

import torch
from torch import fx

from kitlib.passes.core.editing import Emitter
from kitlib.passes.core.model_checks import one_for_each
from kitlib.passes.core.nodes import aten, is_call, surely_equal, value
from kitlib.passes.core.scatter_rows import take_or_repeat


class MaskedPut:
    """x[:, ..., mask] = values, where the mask starts at `dim`."""

    def __init__(self, emit: Emitter, x: fx.Node, mask: fx.Node, dim: int, values: fx.Node) -> None:
        self.emit, self.x, self.dim, self.values = emit, x, dim, values
        self.mask = emit.cast(mask, torch.bool)
        self.end = dim + value(mask).ndim
        self.trailing = value(x).ndim - self.end

    def lined_up_mask(self) -> fx.Node:
        """The mask with a 1 for each later dim of x, since broadcasting starts at the end."""
        mask = self.mask
        for _ in range(self.trailing):
            mask = self.emit(aten.unsqueeze.default, mask, value(mask).ndim)
        return mask

    def has_full_values(self) -> bool:
        """Whether there is one value for each selected element. A count of 1 would broadcast."""
        shape, given = value(self.x).shape, value(self.values).shape
        if len(given) != self.dim + 1 + self.trailing:
            return False
        count = given[self.dim]
        full = (*shape[: self.dim], count, *shape[self.end :])
        return isinstance(count, int) and count > 1 and surely_equal(given, full)

    def masked_fill(self) -> fx.Node:
        emit, dtype = self.emit, value(self.x).dtype
        if (number := _constant(self.values)) is not None and value(self.values).dtype == dtype:
            return emit(aten.masked_fill.Scalar, self.x, self.lined_up_mask(), number)
        fill = emit.reshape(emit.cast(self.values, dtype), [])
        return emit(aten.masked_fill.Tensor, self.x, self.lined_up_mask(), fill)

    def masked_scatter(self) -> fx.Node:
        mask = self.emit.expand(self.lined_up_mask(), self.emit.shape(self.x))
        # masked_scatter ignores surplus values, which an assignment refuses.
        values = one_for_each(self.emit, self.values, self.dim, self.mask)
        return self.emit(aten.masked_scatter.default, self.x, mask, values)

    def where(self, accumulate: bool) -> fx.Node:
        emit, rank = self.emit, self.dim + 1 + self.trailing
        shape = ([1] * rank + emit.shape(self.values))[-rank:]
        values = emit.reshape(emit.cast(self.values, value(self.x).dtype), shape)
        spread = [1] * value(self.mask).ndim
        if shape[self.dim] != 1:
            spread = emit.shape(self.mask)  # type: ignore[assignment]
            flat = emit.reshape(self.mask, [emit.product(spread)])
            ones = emit.cast(flat, torch.int64)
            turn = emit(aten.sub.Tensor, emit(aten.cumsum.default, ones, 0), ones)
            values = one_for_each(emit, values, self.dim, flat)
            values = take_or_repeat(emit, values, self.dim, turn, flat)
        values = emit.reshape(values, [*shape[: self.dim], *spread, *shape[self.dim + 1 :]])
        if any(isinstance(size, fx.Node) for size in shape[: self.dim] + shape[self.dim + 1 :]):
            # Such a size may be 1, and an element-wise operator would take it for the size of x.
            values = emit.expand(values, emit.shape(self.x))
        if accumulate:
            add = aten.logical_or.default if value(values).dtype == torch.bool else aten.add.Tensor
            values = emit(add, self.x, values)
        return emit(aten.where.self, self.lined_up_mask(), values, self.x)


def _constant(node: fx.Node) -> Any:
    """The Python number that was written in `x[mask] = number`, or None."""
    if is_call(node, aten.scalar_tensor) and isinstance(node.args[0], int | float):
        return node.args[0]
    source = node.args[0] if is_call(node, aten.lift_fresh_copy) else None
    if isinstance(source, fx.Node) and source.op == "get_attr":
        tensor = getattr(node.graph.owning_module, str(source.target), None)
        if type(tensor) is torch.Tensor:
            return tensor.item()
    return None
