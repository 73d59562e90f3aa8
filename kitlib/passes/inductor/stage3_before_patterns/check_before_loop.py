"""A bad index in a graph that writes to an input, on a CPU.

Inductor checks an index inside the loop that uses it, and fuses a read into the loop that writes
its result. So a bad index leaves a cache or a running state half written, where eager's read raises
before the write begins. A check before the loop is sound because it accepts exactly eager's range,
and returns the same numbers. It costs one more pass over the index.
"""

from functools import partial
from itertools import filterfalse

from torch import fx

from kitlib.passes.core.aliasing import SIZE_QUERIES, first_operand, is_view
from kitlib.passes.core.editing import Emitter, Size
from kitlib.passes.core.indices import SCATTERS, before_expansion, is_backward, positions, set_index
from kitlib.passes.core.nodes import aten, calls, has_an_empty_operand, is_call, is_tensor, value
from kitlib.passes.core.rewrite import Changes, graph_pass
from kitlib.passes.inductor.operators import checked_index, non_negative

_WRAPPING = (aten.index.Tensor, aten.index_put.default)  # They take a negative index.
_INDEXED = (*_WRAPPING, aten.gather.default, aten.embedding.default, *SCATTERS)


@graph_pass
def check_before_loop(graph: fx.Graph) -> Changes:
    """In a graph that writes to an input, check each index before the loop that uses it."""
    if not calls(graph, aten.copy_.default):  # A functional graph writes to its inputs by these.
        return
    from_data, checks = _computed_from_inputs(graph), _Checks(graph)
    for node in calls(graph, *_INDEXED):
        x = first_operand(node)
        if not value(x).is_cpu or is_backward(node) or has_an_empty_operand(node):
            continue
        for dim, index in positions(node):
            if index not in from_data:
                continue
            given, wraps = index, is_call(node, *_WRAPPING)
            if is_call(index, non_negative):
                given, wraps = first_operand(index), False
            emit = Emitter(node)
            size = emit.size(x, dim) if value(x).ndim else 1
            checked = before_expansion(emit, given, partial(checks.of, emit, size, wraps))
            if checked is not index:
                set_index(node, dim, checked)
                yield node, f"{given.name} is checked before the loop"
            if not index.users:
                graph.erase_node(index)


def _computed_from_inputs(graph: fx.Graph) -> set[fx.Node]:
    """The tensors that depend on data. An index made of `arange` and sizes is not among them."""
    found = set()
    for node in graph.nodes:
        is_data = node.op in ("placeholder", "get_attr") and is_tensor(node)
        reads_data = any(each in found for each in node.all_input_nodes)
        if is_data or (reads_data and not is_call(node, *SIZE_QUERIES)):
            found.add(node)
    return found


class _Checks:
    """A graph's checks. Each is made once, and as early as it can be."""

    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.made: dict[tuple[fx.Node, str, bool], fx.Node] = {}

    def of(self, emit: Emitter, size: Size, wraps: bool, index: fx.Node) -> fx.Node:
        if is_call(index, checked_index):
            return index
        key = index, str(value(size)), wraps
        if key not in self.made:
            self.made[key] = emit(checked_index, index, size, wraps)
            _move_before(next(filterfalse(_is_preamble, self.graph.nodes)), self.made[key])
        return self.made[key]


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
