"""clamp, for ONNX.

The exporters write Clip, which ignores a NaN bound and has no kernel for some dtypes. Max and then
Min are sound for any bounds: the upper one wins where they cross, and a NaN is kept. Clip stays for
the common case, an ordinary dtype between ordinary numbers. It takes the largest finite number for
a missing bound, and so cuts infinity, unless infinity is given as that bound.

The dynamo exporter also fuses two Clips into one with the tighter of each bound. That is wrong if
the second's range lies above the first's, as in `x.clamp(max=-1).relu()`. There every element but
a NaN comes out as the same number, so that number is written in its place.
"""

import math

import torch
from torch import fx

from kitlib.passes.core.editing import Emitter, replace
from kitlib.passes.core.nodes import arguments, aten, calls, is_call, is_tensor, value
from kitlib.passes.core.operator_names import bounds, set_operand, subject
from kitlib.passes.core.rewrite import Changes, graph_pass

_CLIPPABLE = (torch.float16, torch.float32, torch.float64, torch.int32, torch.int64, torch.uint8)
_CLAMPS = (aten.clamp, aten.clip, aten.clamp_min, aten.clamp_max)
_CLIPS = (*_CLAMPS, aten.hardtanh, aten.relu)


@graph_pass
def lower_clamp(graph: fx.Graph) -> Changes:
    """Give a clamp both bounds, or rewrite it as a maximum and a minimum where Clip is wrong."""
    for clamp in calls(graph, *_CLIPS):
        x, (low, high) = subject(clamp), _range(clamp)
        if low > _ceiling(x):
            emit, dtype = Emitter(clamp), value(clamp).dtype
            number, is_nan = emit.full([], min(low, high), dtype), emit(aten.ne.Tensor, x, x)
            replace(clamp, emit(aten.where.self, is_nan, emit.cast(x, dtype), number))
            yield clamp, f"its input is never above {low}, so it is one number"

    for clamp in calls(graph, *_CLAMPS):
        x, dtype, emit = subject(clamp), value(clamp).dtype, Emitter(clamp)
        numbers = [bound for *_, bound in bounds(clamp)]
        if any(isinstance(each, float) and math.isnan(each) for each in numbers):
            # An optimiser would fuse a Max and a Min of constants back into Clip.
            replace(clamp, emit(aten.add.Tensor, emit.cast(x, dtype), math.nan))
            yield clamp, "a NaN bound makes every element NaN"
        elif value(x).dtype != dtype or not _can_clip(dtype, numbers):
            replace(clamp, _as_extremes(clamp, emit))
            yield clamp, f"became a maximum and a minimum in {dtype}"
        elif dtype.is_floating_point and len(numbers) == 1:
            replace(clamp, emit(aten.clamp.default, x, *map(float, _range(clamp))))
            yield clamp, "its missing bound became infinity"
        elif {int, float} == set(map(type, numbers)):  # the dynamo exporter fails on those
            for position, side, bound in bounds(clamp):
                set_operand(clamp, position, side, float(bound))
            yield clamp, "both bounds became floats"


def _range(clip: fx.Node) -> tuple[float, float]:
    """Its lowest and highest result, or infinities if a bound is not an ordinary number."""
    if is_call(clip, aten.relu):
        return 0, math.inf
    if is_call(clip, aten.hardtanh):
        given = {side: arguments(clip)[f"{side}_val"] for side in ("min", "max")}
    else:
        given = {side: bound for _, side, bound in bounds(clip)}
    if not all(isinstance(each, int | float) and not math.isnan(each) for each in given.values()):
        return -math.inf, math.inf
    return given.get("min", -math.inf), given.get("max", math.inf)


def _ceiling(x: fx.Node) -> float:
    """A number that no element of `x` is above, from the clamps that made it."""
    if not is_call(x, *_CLIPS):
        return math.inf
    low, high = _range(x)
    if (low, high) == (-math.inf, math.inf):
        return math.inf
    return min(high, max(low, _ceiling(subject(x))))


def _can_clip(dtype: torch.dtype, numbers: list) -> bool:
    if dtype not in _CLIPPABLE or any(map(is_tensor, numbers)):
        return False
    # A float that is computed when the model runs may be NaN.
    is_computed = any(isinstance(each, fx.Node) for each in numbers)
    return not (dtype.is_floating_point and is_computed)


def _as_extremes(clamp: fx.Node, emit: Emitter) -> fx.Node:
    dtype = value(clamp).dtype
    wider = torch.float32 if dtype.is_floating_point else torch.int32
    wide = dtype if dtype in _CLIPPABLE else wider
    x = emit.cast(emit.cast(subject(clamp), dtype), wide)
    for _, side, bound in bounds(clamp):
        bound = emit.cast(bound, dtype) if is_tensor(bound) else emit.full([], bound, dtype)
        extreme = aten.maximum if side == "min" else aten.minimum
        x = emit(extreme.default, x, emit.cast(bound, wide))
    return emit.cast(x, dtype)
