"""Indices that eager rejects.

index_add, index_copy and index_select reject a negative index, but Inductor decomposes them into
operators that wrap it. And where Inductor does check an index, it throws from inside the loop,
which ends the process if the loop has threads. Both get a check that runs before the loop. It is
sound because it accepts exactly eager's range and returns the same numbers.
"""

from collections.abc import Iterator
from typing import Any

from torch import fx

from kitlib.passes.aliasing import SIZE_QUERIES, bases, first_operand, is_view
from kitlib.passes.nodes import (
    Emitter,
    arguments,
    aten,
    calls,
    is_call,
    is_mask,
    is_tensor,
    replace,
    set_argument,
    surely_equal,
    value,
)
from kitlib.passes.operators import checked_index
from kitlib.passes.rewrite import Changes, graph_pass
from kitlib.passes.spelling import operand, set_operand, spelt, subject


@graph_pass
def reject_negative_index(graph: fx.Graph) -> Changes:
    """Check the index of index_add, index_copy and index_select against [0, size)."""
    for node in spelt(graph, "index_add", "index_copy", "index_select"):
        x, dim, index = subject(node), operand(node, 1, "dim"), operand(node, 2, "index")
        if not (isinstance(dim, int) and is_tensor(x) and is_tensor(index)):
            continue
        if is_call(index, checked_index) or surely_equal(value(x).numel(), 0):
            continue
        emit = Emitter(node)
        size = emit(aten.sym_size.int, x, dim) if value(x).ndim else 1
        set_operand(node, 2, "index", emit(checked_index, index, size, False))
        yield node, f"{index.name} is checked first, and may not be negative"


@graph_pass
def check_before_loop(graph: fx.Graph) -> Changes:
    """Check the indices of index_put and scatter on a CPU before the loop that uses them."""
    base = bases(graph)
    for node in calls(graph, aten.index_put.default, aten.index.Tensor, *_SCATTERS):
        if not value(node).is_cpu or node.meta.get("partitioner_tag") == "is_backward":
            continue  # a GPU stops by itself, and the forward graph has seen a backward's indices
        if any(
            surely_equal(value(each).numel(), 0) for each in node.all_input_nodes if is_tensor(each)
        ):
            continue
        for dim, index in list(_indices(node)):
            if is_call(base.get(index, index), checked_index):
                continue
            if is_call(node, aten.index) and not any(
                is_call(u, aten.index_put) for u in index.users
            ):
                continue  # only the read of `x[i] += v` has to share its write's check
            checked = _checked(index, node, dim)
            base[checked] = checked if is_call(checked, checked_index) else first_operand(checked)
            if is_call(node, *_SCATTERS):
                set_argument(node, "index", checked)
            else:
                indices = list(arguments(node)["indices"])
                set_argument(node, "indices", [*indices[:dim], checked, *indices[dim + 1 :]])
            yield node, f"{index.name} is checked before the loop"


@graph_pass
def share_index_checks(graph: fx.Graph) -> Changes:
    """Check each index once, and an input's before any work, so that no check splits a kernel."""
    base, done = bases(graph), dict[Any, fx.Node]()
    start = next(node for node in graph.nodes if not _is_preamble(node))
    for check in calls(graph, checked_index):
        index, size, wraps = arguments(check).values()
        seen = value(index)
        key = base[index], str((seen.shape, seen.stride(), seen.storage_offset(), value(size)))
        if earlier := done.get((key, False)) or done.get((key, wraps)):
            replace(check, earlier)
            yield check, f"already done by {earlier.name}"
            continue
        done[key, wraps] = check
        if check > start and _move_before(start, check):
            yield check, "moved to the start of the graph"


_SCATTERS = (aten.scatter, aten.scatter_add, aten.scatter_reduce)


def _indices(node: fx.Node) -> Iterator[tuple[int, fx.Node]]:
    given = arguments(node)
    if is_call(node, *_SCATTERS):
        if value(node).ndim:
            yield given["dim"], given["index"]
    elif not any(map(is_mask, given["indices"])):  # with a mask, Inductor calls eager's kernel
        yield from ((dim, index) for dim, index in enumerate(given["indices"]) if index is not None)


def _checked(index: fx.Node, user: fx.Node, dim: int) -> fx.Node:
    emit, wraps = Emitter(user), not is_call(user, *_SCATTERS)
    size = emit.size(first_operand(user), dim)
    if is_call(index, aten.expand):  # a copy of the expanded index would be as large as the data
        checked = emit(checked_index, first_operand(index), size, wraps)
        return emit(aten.expand.default, checked, index.args[1])
    return emit(checked_index, index, size, wraps)


def _is_preamble(node: fx.Node) -> bool:
    return node.op == "placeholder" or is_view(node) or is_call(node, checked_index, *SIZE_QUERIES)


def _move_before(start: fx.Node, node: fx.Node) -> bool:
    """Move `node` and the views that it needs, unless it depends on real work."""
    if node < start:
        return True
    movable = _is_preamble(node) and all(_move_before(start, n) for n in node.all_input_nodes)
    if movable:
        start.prepend(node)
    return movable
