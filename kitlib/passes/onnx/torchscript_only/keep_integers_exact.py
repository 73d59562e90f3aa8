"""The larger or smaller of two integers, for the TorchScript exporter at an old opset.

ONNX's Min, Max and Clip take only floats before opset 12, and Relu before 14. That exporter casts
integers to float32 for them, which rounds an index above 2^24. A comparison and a select take
integers at every opset, and give the same number.
"""

from typing import Any

import torch
from torch import fx

from kitlib.passes.core.editing import Emitter, replace
from kitlib.passes.core.nodes import arguments, aten, calls, is_call, is_tensor, value
from kitlib.passes.core.operator_names import bounds, subject
from kitlib.passes.core.rewrite import Changes, graph_pass

_AT_LEAST, _AT_MOST = (aten.maximum, aten.max.other), (aten.minimum, aten.min.other)
_CLAMPS = (aten.clamp, aten.clip, aten.clamp_min, aten.clamp_max)
BOUNDED = (*_AT_LEAST, *_AT_MOST, *_CLAMPS, aten.hardtanh, aten.relu)


@graph_pass
def keep_integers_exact(graph: fx.Graph) -> Changes:
    """Rewrite a maximum, minimum or clamp of wide integers as comparisons and selects."""
    for node in calls(graph, *BOUNDED):
        if (dtype := value(node).dtype) not in (torch.int32, torch.int64):
            continue
        emit = Emitter(node)
        x = emit.cast(subject(node), dtype)
        for side, bound in _bounds(node):
            bound = emit.cast(bound, dtype) if is_tensor(bound) else emit.full([], bound, dtype)
            beyond = emit(aten.lt.Tensor if side == "min" else aten.gt.Tensor, x, bound)
            x = emit(aten.where.self, beyond, bound, x)
        replace(node, x)
        yield node, f"compares in {dtype}"


def needs_no_float(node: fx.Node, opset: int) -> bool:
    return opset >= (14 if is_call(node, aten.relu) else 12)


def _bounds(node: fx.Node) -> list[tuple[str, Any]]:
    given = arguments(node)
    if is_call(node, *_CLAMPS):
        return [(side, bound) for _, side, bound in bounds(node)]
    if is_call(node, aten.hardtanh):
        return [("min", given["min_val"]), ("max", given["max_val"])]
    return [("max" if is_call(node, *_AT_MOST) else "min", given.get("other", 0))]
