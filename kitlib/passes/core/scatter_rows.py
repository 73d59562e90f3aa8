"""Any index_put as one scatter of rows, in operators that both ONNX exporters get right.

x becomes a matrix: the indexed dims are its rows, the others its columns. The indices become row
numbers. A mask selects a number of elements that is known only at run time, so its positions are
padded to a fixed number of slots, and the unused slots write to a spare row that is then dropped.
Indices that eager rejects are sent past the last row, where the runtime rejects them too.
"""

import functools
from collections.abc import Sequence

import torch
from torch import fx

from kitlib.passes.core.editing import Emitter, Size
from kitlib.passes.core.model_checks import one_for_each
from kitlib.passes.core.nodes import aten, is_empty, is_mask, value


def put_rows(
    emit: Emitter, x: fx.Node, indices: Sequence[fx.Node | None], values: fx.Node, accumulate: bool
) -> fx.Node:
    """The nodes for `x.index_put(indices, values, accumulate)`."""
    shape, tensors = emit.shape(x), [index for index in indices if index is not None]
    if any(map(is_empty, [x, *tensors])):  # the TorchScript exporter dies reshaping one of these
        return emit(aten.clone.default, x)
    spans = _spans(indices)
    indexed = [dim for span in spans for dim in span]
    others = [dim for dim in range(len(shape)) if dim not in indexed]
    extents = [emit.product(shape[dim] for dim in span) for span in spans]
    height, width = emit.product(extents), emit.product(shape[dim] for dim in others)

    # As in NumPy, adjacent indices leave their dims in place, and scattered ones move them first.
    start = indexed[0] if indexed == list(range(indexed[0], indexed[-1] + 1)) else 0
    rank = max(1, *(1 if is_mask(index) else value(index).ndim for index in tensors))
    values = _index_dims_first(emit, emit.cast(values, value(x).dtype), start, rank, len(others))

    table = emit.reshape(emit.permute(x, indexed + others), [height, width])
    masked = any(map(is_mask, tensors))
    if masked:
        slots = _Slots(emit, tensors)
        rows = _row_numbers(emit, slots.positions(), extents, height)
        rows = slots.send_unused(rows, height)
        values = slots.fit(values, rank - 1)
        table = emit(aten.cat.default, [table, emit.full([1, width], 0, value(x).dtype)], 0)
    else:
        rows = _row_numbers(emit, [emit.cast(i, torch.int64) for i in tensors], extents, height)

    grid = emit.shape(rows) or [1]
    count = emit.product(grid)
    values = emit.expand(values, [*grid, *(shape[dim] for dim in others)])
    rows = emit.expand(emit.reshape(rows, [count, 1]), [count, width])
    scatter = aten.scatter_add.default if accumulate else aten.scatter.src
    table = emit(scatter, table, 0, rows, emit.reshape(values, [count, width]))
    if masked:
        table = emit(aten.slice.Tensor, table, 0, 0, height)
    order = indexed + others
    result = emit.reshape(table, [shape[dim] for dim in order])
    return emit.permute(result, [order.index(dim) for dim in range(len(order))])


def take_or_repeat(emit: Emitter, x: fx.Node, dim: int, turn: fx.Node, used: fx.Node) -> fx.Node:
    """Entry `turn` of x along `dim`, or its only entry. Slots that are not `used` get any entry."""
    shape = emit.shape(x)
    length = emit.full([], shape[dim])
    # An all-false mask comes with no values at all, and the unused slots still need one to read.
    spare = emit.full([*shape[:dim], 1, *shape[dim + 1 :]], 0, value(x).dtype)
    padded = emit(aten.cat.default, [x, spare], dim)
    counts = emit(aten.logical_and.default, used, emit(aten.ne.Scalar, length, 1))
    turn = emit(aten.mul.Tensor, turn, emit.cast(counts, torch.int64))
    return emit(aten.index_select.default, padded, dim, turn)


def _wrapped(emit: Emitter, index: fx.Node, size: Size) -> fx.Node:
    """`index`, with the negative entries counted from the end."""
    from_end = emit(aten.add.Tensor, index, size)
    return emit(aten.where.self, emit(aten.lt.Scalar, index, 0), from_end, index)


def _spans(indices: Sequence[fx.Node | None]) -> list[range]:
    """The dims of x that each index tensor covers. A mask covers as many as it has."""
    spans, dim = [], 0
    for index in indices:
        covered = value(index).ndim if is_mask(index) else 1
        if index is not None:
            spans.append(range(dim, dim + covered))
        dim += covered
    return spans


def _index_dims_first(emit: Emitter, values: fx.Node, start: int, rank: int, rest: int) -> fx.Node:
    total = rank + rest
    values = emit.reshape(values, ([1] * total + emit.shape(values))[-total:])
    moved = range(start, start + rank)
    return emit.permute(values, [*moved, *(dim for dim in range(total) if dim not in moved)])


def _row_numbers(
    emit: Emitter, positions: list[fx.Node], extents: list[Size], height: Size
) -> fx.Node:
    rows, faults = emit.full([], 0), []
    for position, extent in zip(positions, extents, strict=True):
        size = emit.full([], extent)
        position = _wrapped(emit, position, size)
        faults += [emit(aten.lt.Scalar, position, 0), emit(aten.ge.Tensor, position, size)]
        rows = emit(aten.add.Tensor, emit(aten.mul.Tensor, rows, size), position)
    fault = functools.reduce(functools.partial(emit, aten.logical_or.default), faults)
    return emit(aten.where.self, fault, emit.full([], emit.add(height, 1)), rows)


class _Slots:
    """Index tensors, masks among them, broadcast along their last dim into slots enough for any."""

    def __init__(self, emit: Emitter, tensors: list[fx.Node]) -> None:
        self.emit = emit
        self.lists, self.counts = zip(*map(self._listed, tensors), strict=True)
        sizes = [emit.size(entries, -1) for entries in self.lists]
        static = [size for size in sizes if isinstance(size, int)]
        dynamic = [size for size in sizes if not isinstance(size, int)]
        capacity: Size = max([1, *static])
        for size in dynamic:
            capacity = emit.add(capacity, size)
        self.turn = emit.arange(capacity)
        self.count = self.counts[0]
        for count in self.counts[1:]:
            self.count = emit(aten.where.self, emit(aten.eq.Scalar, count, 1), self.count, count)
        self.used = emit(aten.lt.Tensor, self.turn, self.count)

    def _listed(self, index: fx.Node) -> tuple[fx.Node, fx.Node]:
        """The positions that `index` names, and how many of them count along the last dim."""
        emit = self.emit
        if not is_mask(index):
            entries = emit.reshape(emit.cast(index, torch.int64), emit.shape(index) or [1])
            return entries, emit.full([], emit.size(entries, -1))
        size = emit.product(emit.shape(index))
        mask = emit.reshape(emit.cast(index, torch.bool), [size])
        ones = emit.cast(mask, torch.int64)
        count = emit(aten.sum.default, ones)
        everyone = emit.arange(size)
        before = emit(aten.sub.Tensor, emit(aten.cumsum.default, ones, 0), ones)
        # A stable partition: the selected positions first, in order, then the rest.
        behind = emit(aten.add.Tensor, emit(aten.sub.Tensor, everyone, before), count)
        place = emit(aten.where.self, mask, before, behind)
        return emit(aten.scatter.src, everyone, 0, place, everyone), count

    def positions(self) -> list[fx.Node]:
        emit, found = self.emit, []
        for entries, count in zip(self.lists, self.counts, strict=True):
            many = emit.cast(emit(aten.ne.Scalar, count, 1), torch.int64)
            turn = emit(aten.mul.Tensor, self.turn, many)
            found.append(take_or_repeat(emit, entries, value(entries).ndim - 1, turn, self.used))
        return found

    def fit(self, values: fx.Node, dim: int) -> fx.Node:
        if self.emit.size(values, dim) == 1:
            return values
        values = one_for_each(self.emit, values, dim, self.used)
        return take_or_repeat(self.emit, values, dim, self.turn, self.used)

    def send_unused(self, rows: fx.Node, spare_row: Size) -> fx.Node:
        emit = self.emit
        rows = emit(aten.where.self, self.used, rows, emit.full([], spare_row))
        for count in self.counts:  # counts that do not broadcast
            agrees = emit(aten.eq.Tensor, count, self.count)
            fits = emit(aten.logical_or.default, agrees, emit(aten.eq.Scalar, count, 1))
            rows = emit(aten.where.self, fits, rows, emit.full([], emit.add(spare_row, 1)))
        return rows
