"""Which nodes share memory, and who could notice if two more did."""

import operator
from typing import Any

import torch
from torch import fx

from kitlib.internals.graphs import OpOverload, schema
from kitlib.internals.tensors import tree_leaves
from kitlib.passes.core.nodes import INDEX_PUTS, aten, calls, is_call, value

# Each functional write to a view, and that view.
_VIEW_OF = {
    aten.slice_scatter: aten.slice,
    aten.select_scatter: aten.select,
    aten.diagonal_scatter: aten.diagonal,
    aten.as_strided_scatter: aten.as_strided,
}
VIEW_SCATTERS = tuple(_VIEW_OF)
# Functional in the graph, but Inductor may run them in the memory of their first operand.
REINPLACED = (*INDEX_PUTS, *VIEW_SCATTERS)
SIZE_QUERIES = (aten.sym_size, aten.sym_numel)
# These address the storage, so they see offsets, strides and neighbours.
_STORAGE_READERS = (aten.as_strided, aten.view.dtype, aten.sym_stride, aten.sym_storage_offset)


def is_view(node: fx.Node) -> bool:
    if is_call(node, operator.getitem):
        return isinstance(node.args[0], fx.Node) and is_view(node.args[0])
    return is_call(node, aten._unsafe_view) or (
        isinstance(node.target, OpOverload) and node.target.is_view
    )


def first_operand(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def bases(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """For each node, the node that owns its memory: itself, unless it is a view."""
    base: dict[fx.Node, fx.Node] = {}
    for node in graph.nodes:
        base[node] = base[first_operand(node)] if is_view(node) else node
    return base


def is_written_view(view: Any, write: fx.Node) -> bool:
    """Whether `view` is the very part of a tensor that `write`, such as slice_scatter, fills."""
    return (
        any(is_call(write, put) and is_call(view, take) for put, take in _VIEW_OF.items())
        and _is_same_view(view.args[0], write.args[0])
        and (view.args[1:], view.kwargs) == (write.args[2:], write.kwargs)
    )


def _is_same_view(a: Any, b: Any) -> bool:
    return a is b or (
        is_view(a)
        and (a.target, a.args[1:], a.kwargs) == (b.target, b.args[1:], b.kwargs)
        and _is_same_view(a.args[0], b.args[0])
    )


def byte_views(graph: fx.Graph) -> list[fx.Node]:
    """The views between bool and another one-byte integer dtype."""
    pairs = ({torch.bool, torch.uint8}, {torch.bool, torch.int8})
    return [
        view
        for view in calls(graph, aten.view.dtype)
        if {value(view).dtype, value(first_operand(view)).dtype} in pairs
    ]


def may_write(user: fx.Node, operand: fx.Node) -> bool:
    """Whether `user` may end up writing into the memory of `operand`."""
    if is_call(user, *REINPLACED, aten.copy_):
        return first_operand(user) is operand
    if isinstance(user.target, OpOverload):
        return schema(user.target).is_mutable
    # A higher-order operator or a Python function could do anything.
    return user.op != "output" and not is_call(user, operator.getitem)


class Memory:
    """Who uses each block of memory in a graph, as found in one walk."""

    def __init__(self, graph: fx.Graph) -> None:
        self.base = bases(graph)
        self.written: set[fx.Node] = set()
        self.returned: set[fx.Node] = set()
        self.exposed: set[fx.Node] = set()  # used in a way that tells a copy from its original
        for user in graph.nodes:
            for operand in user.all_input_nodes:
                owner = self.base[operand]
                if user.op == "output":
                    self.returned.add(owner)
                elif may_write(user, operand):
                    self.written.add(owner)
                elif is_call(user, aten.copy_, *_STORAGE_READERS):
                    self.exposed.add(owner)
        self._handled = self.exposed | self.written
        self.exposed = self._handled | self.returned
        self._visible = {
            self.base[node]
            for output in graph.find_nodes(op="output")
            for node in _visible_outputs(output)
        }

    def owner(self, node: fx.Node) -> fx.Node:
        return self.base.get(node, node)

    def is_written(self, node: fx.Node) -> bool:
        return self.owner(node) in self.written

    def caller_could_compare(self, a: fx.Node, b: fx.Node) -> bool:
        """Whether both are returned, and not just from a forward graph to its backward graph."""
        both = {self.owner(a), self.owner(b)}
        return both <= self.returned and not both.isdisjoint(self._visible)

    def hand_over(self, x: fx.Node, copy: fx.Node) -> bool:
        """Claim x to be returned in place of its `copy`, if x is a new tensor that nobody sees."""
        is_new = self.owner(x) is x and x.op == "call_function" and not is_call(x, aten.clone)
        if not (is_new and self.is_only_read(x)) or self.owner(copy) in self._handled:
            return False
        self.exposed.add(x)
        return True

    def is_only_read(self, node: fx.Node) -> bool:
        """Whether its values are all that anyone takes from `node` and from its views."""
        return self.owner(node) not in self.exposed


def _visible_outputs(output: fx.Node) -> list[fx.Node]:
    if (visible := output.meta.get("user_visible_output_idxs")) is None:
        return output.all_input_nodes
    results = tree_leaves(output.args)
    return [results[i] for i in visible if isinstance(results[i], fx.Node)]
