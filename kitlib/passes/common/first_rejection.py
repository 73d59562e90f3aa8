"""Calls that eager rejects and that tracing lets through.

Fake tensors skip many of the real kernels' checks: a scalar that overflows the dtype, arithmetic
that bools do not have, a source of another dtype or shape, a source that overlaps its destination.
Those rules change between releases, so none is written here. Each call is rehearsed by the
installed eager, on stand-ins that have the same dtypes, strides and shared memory. Calls whose
verdict could depend on the data are left out, and so are two separate inputs that overlap.
"""

import warnings
from collections import Counter
from typing import Any

import torch
from torch import fx

from kitlib.internals.graphs import storage_key, unset_fake_temporarily
from kitlib.internals.tensors import tree_leaves
from kitlib.passes.core.nodes import MASK_DTYPES, is_tensor, is_understood, value
from kitlib.passes.core.operator_names import (
    CLAMPS,
    is_elementwise,
    name_of,
    operand,
    reshapes_in_place,
)

# Larger operands are not rehearsed, since their stand-ins are really allocated.
MAX_BYTES = 256 * 2**20

_BOUNDED = (*CLAMPS, "hardtanh", "masked_fill")
_PUTS = ("index_put", "setitem")
_INDEXED = ("index_add", "index_copy", "index_fill", "index_select", "scatter", "scatter_add")
_INTEGERS = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
_FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def first_rejection(graph: fx.Graph) -> Exception | None:
    """Find the error that eager raises for the first call that it would reject on any data."""
    graphs = [graph]
    if graph.owning_module:  # The branches of torch.cond are graphs too.
        parts = graph.owning_module.modules()
        graphs = [part.graph for part in parts if isinstance(part, fx.GraphModule)]
    autocast = any("autocast" in str(node.target) for each in graphs for node in each.nodes)
    for each in graphs:
        if error := _first_in(each, autocast):
            return error
    return None


def _first_in(graph: fx.Graph, autocast: bool) -> Exception | None:
    if reshapes_in_place(graph):
        return None
    inputs = Counter(
        _storage(node) for node in graph.find_nodes(op="placeholder") if is_tensor(node)
    )
    accepted = set()
    for node in graph.nodes:
        if not (_is_suspect(node) and is_understood(node) and _is_decidable(node, autocast)):
            continue
        # No guard says that two inputs overlap, so the next call may bring two that do not.
        owners = {
            each: each if inputs[_storage(each)] > 1 else _storage(each)
            for each in node.all_input_nodes
            if is_tensor(each)
        }
        if (signature := _signature(node, owners)) in accepted:
            continue
        if error := _rehearse(node, owners):
            _specialise(node)
            return error
        accepted.add(signature)
    return None


def _is_suspect(node: fx.Node) -> bool:
    if name_of(node) in (*_BOUNDED, *_PUTS, *_INDEXED):
        return True
    if not is_elementwise(node):
        return False
    dtypes = {value(each).dtype for each in node.all_input_nodes if is_tensor(each)}
    has_integers = bool(dtypes & _INTEGERS) or bool in map(type, node.args)
    # Eager has few kernels for a dtype such as float8, and people compile to get the others.
    return has_integers and dtypes <= _INTEGERS | _FLOATS


def _storage(node: fx.Node) -> int:
    return storage_key(value(node)) if value(node).layout == torch.strided else id(node)


def _numbers(node: fx.Node) -> list[Any]:
    """Every size, stride and scalar that the call's verdict may depend on."""
    found = []
    for each in map(value, node.all_input_nodes):
        is_array = isinstance(each, torch.Tensor)
        found += [*each.shape, *each.stride(), each.storage_offset()] if is_array else [each]
    return found


def _example(number: Any) -> Any:
    return number.node.hint if isinstance(number, _SYMBOLS) else number


def _is_decidable(node: fx.Node, autocast: bool) -> bool:
    tensors = [value(each) for each in node.all_input_nodes if is_tensor(each)]
    if not tensors or not all(isinstance(_example(n), int | float) for n in _numbers(node)):
        return False
    if autocast and len({t.dtype for t in tensors if t.is_floating_point()}) > 1:
        return False
    if name_of(node) not in (*_PUTS, *_INDEXED):
        return True
    if name_of(node) in _PUTS:
        index = tree_leaves(operand(node, 1, "indices"))
        edges = [e for s in index if isinstance(s, slice) for e in (s.start, s.stop, s.step)]
        dtypes = [value(each).dtype for each in index if is_tensor(each)]
        if not dtypes or any(map(is_tensor, edges)):
            return False
        values = value(operand(node, 2, "values"))
        one_value = isinstance(values, int | float) or getattr(values, "ndim", None) == 0
        if any(dtype in MASK_DTYPES for dtype in dtypes) and not (len(dtypes) == 1 and one_value):
            return False  # how many elements a mask selects would matter
    return sum(map(_extent, tensors)) <= MAX_BYTES


def _extent(tensor: torch.Tensor) -> int:
    """The bytes of storage that the tensor needs."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    reach = sum(max(_example(size) - 1, 0) * _example(step) for size, step in steps)
    return (_example(tensor.storage_offset()) + reach + 1) * tensor.element_size()


def _signature(node: fx.Node, owners: dict[fx.Node, Any]) -> str:
    order = list(owners.values())

    def describe(each: fx.Node) -> Any:
        return (
            (value(each).dtype, value(each).ndim, order.index(owners[each]))
            if each in owners
            else ...
        )

    return str((node.target, fx.node.map_arg((node.args, node.kwargs), describe), _numbers(node)))


def _rehearse(node: fx.Node, owners: dict[fx.Node, Any]) -> Exception | None:
    with unset_fake_temporarily(), warnings.catch_warnings(action="ignore"):
        tensors = _stand_ins(owners, tiny=name_of(node) not in (*_PUTS, *_INDEXED))
        args, kwargs = fx.node.map_arg(
            (node.args, node.kwargs), lambda n: tensors[n] if n in tensors else _example(value(n))
        )
        call = getattr(torch.Tensor, node.target) if isinstance(node.target, str) else node.target
        try:
            call(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            return error.with_traceback(None)
    return None


def _stand_ins(owners: dict[fx.Node, Any], tiny: bool) -> dict[fx.Node, torch.Tensor]:
    fakes = {node: value(node) for node in owners}
    if tiny:  # of ones, which any operator can divide by
        shapes = {node: [min(_example(size), 1) for size in t.shape] for node, t in fakes.items()}
        return {n: torch.ones(shapes[n], dtype=t.dtype, device=t.device) for n, t in fakes.items()}
    storages, tensors = {}, {}
    for node, fake in fakes.items():
        if (owner := owners[node]) not in storages:
            size = max(_extent(fakes[other]) for other in owners if owners[other] == owner)
            storages[owner] = torch.zeros(
                size, dtype=torch.uint8, device=fake.device
            ).untyped_storage()
        layout = (
            _example(fake.storage_offset()),
            [*map(_example, fake.shape)],
            [*map(_example, fake.stride())],
        )
        tensors[node] = torch.empty(0, dtype=fake.dtype, device=fake.device).set_(
            storages[owner], *layout
        )
    return tensors


def _specialise(node: fx.Node) -> None:
    """Guard on the symbols' present values, so that other inputs get a graph of their own."""
    for number in _numbers(node):
        if isinstance(number, _SYMBOLS):
            bool(number == _example(number))
