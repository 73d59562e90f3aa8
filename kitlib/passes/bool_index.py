"""x[mask] = values, for ONNX, whose scatters take positions and not masks.

A mask covers the dims at its place in the index, so it must be lined up with them before it
broadcasts. With one mask and no other index tensor:

- masked_fill is sound for a single value that overwrites;
- masked_scatter is sound for values that overwrite and do not broadcast;
- otherwise a running count of the mask tells each selected element which value is its own.

Several masks, or a mask beside integer indices, become positions (see `scatter_rows`). No form
depends on how many elements the example's mask selects.
"""

from typing import Any

import torch
from torch import fx

from kitlib.passes.nodes import (
    INDEX_PUTS,
    Emitter,
    arguments,
    aten,
    calls,
    is_call,
    is_mask,
    replace,
    surely_equal,
    value,
)
from kitlib.passes.rewrite import Changes, graph_pass
from kitlib.passes.scatter_rows import put_rows, take_or_repeat


@graph_pass
def lower_bool_index(graph: fx.Graph) -> Changes:
    """Rewrite index_put under a mask as masked_fill, masked_scatter or a general form."""
    for node in calls(graph, *INDEX_PUTS):
        x, indices, values, accumulate = arguments(node).values()
        tensors = [index for index in indices if index is not None]
        if not any(map(is_mask, tensors)):
            continue
        emit = Emitter(node)
        if len(tensors) > 1:
            new, how = put_rows(emit, x, indices, values, accumulate), "a scatter by positions"
        else:
            put = MaskedPut(emit, x, tensors[0], indices.index(tensors[0]), values)
            if not accumulate and surely_equal(value(values).numel(), 1):
                new, how = put.masked_fill(), "masked_fill"
            elif not accumulate and put.has_full_values():
                new, how = put.masked_scatter(), "masked_scatter"
            else:
                new, how = put.where(accumulate), "where"
        replace(node, new)
        yield node, f"index_put under a mask became {how}"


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
        return self.emit(aten.masked_scatter.default, self.x, mask, self.values)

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
            values = take_or_repeat(emit, values, self.dim, turn, flat)
        values = emit.reshape(values, [*shape[: self.dim], *spread, *shape[self.dim + 1 :]])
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
