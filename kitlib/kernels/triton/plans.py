"""What a call works out on the host, kept for the next call with the same shapes.

A GPU runs a small kernel in a few microseconds. Checking the arguments and merging their dims takes
Python ten times as long, and depends only on shapes, strides and dtypes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kitlib.kernels import triton_runtime
from kitlib.kernels.triton.common import Launch, blocks_over
from kitlib.kernels.triton.layouts import walk

MOST_PLANS = 4096


class Plan:
    """The result of a call, and its launches. The first call that has the plan fills those in."""

    def __init__(self, out: Tensor) -> None:
        self.shape, self.strides = tuple(out.shape), out.stride()
        self.dtype, self.device = out.dtype, out.device
        self.launches: list[Launch] | None = None

    def allocate(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)

    def run(self, kernel: Any, *operands: Any) -> None:
        """Launch `kernel(*operands, ...)`, of which the first is the result.

        Unless the caller has set `launches`, it is an elementwise kernel, whose further parameters
        are `shape, strides, n, BLOCK, INDEX`.
        """
        if self.launches is None:
            self.launches = blocks_over(operands[0], *walk(*operands))
        for grid, sizes, options in self.launches:
            triton_runtime.launch(kernel, grid, *operands, *sizes, **options)


_plans: dict[tuple[Any, ...], Plan] = {}


def plan_for(meta: Callable[..., Tensor], *args: Any) -> Plan:
    """The plan for `meta(*args)`. That checks the arguments, and is called only if they are new."""
    facts: list[Any] = [meta, torch.get_default_dtype()]
    for arg in args:
        kind = type(arg)
        if kind is float or arg is None:  # No meta function reads a float's value.
            facts.append(kind)
        elif kind is list:
            facts.append(tuple(arg))
        elif kind is int or kind is bool:
            facts += kind, arg
        else:
            facts += arg.shape, arg.stride(), arg.dtype, arg.device
    key = tuple(facts)
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) >= MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = Plan(meta(*args))
    return plan
