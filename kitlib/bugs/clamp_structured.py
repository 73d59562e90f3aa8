"""clamp.Tensor before it was structured: each variant made its own decisions about dtype."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from kitlib import kernels, releases
from kitlib.bugs.operator_process import loaded as loaded
from kitlib.bugs.reproduction import Reproduction, on_each_backend
from kitlib.catalog import Label
from kitlib.internals.lessons import cpu_kernels
from kitlib.patch import Edit
from kitlib.process.timer import limited

# For the lesson's search: the result's dtype is chosen from the first argument alone.
MISTAKE = Edit(
    "torch/_decomp/decompositions.py",
    "type_casts",
    "*flat_args, type_promotion_kind",
    "flat_args[0], type_promotion_kind=type_promotion",
    "in place of",
)

PROGRAM = """
import torch
print(torch.tensor([0, 1, 2]).clamp(min=torch.tensor([0.5, 0.5, 0.5])).tolist())
"""


def old_functional(
    x: torch.Tensor, lo: torch.Tensor | None, hi: torch.Tensor | None
) -> torch.Tensor:
    return torch.clamp(x, lo, hi, out=torch.empty(0, dtype=x.dtype))


def old_variants(
    functional: Callable[..., torch.Tensor] = old_functional,
) -> contextlib.AbstractContextManager[None]:
    """Re-enact how 1.11.0's three variants shared the work, on the CPU, for one block.

    `functional(x, lo, hi)` is the kernel of `clamp.Tensor`, so a learner's can take its place.
    The arithmetic is today's, so a NaN bound is not ignored as it was then.
    """
    built_in = torch.library.get_kernel("aten::clamp.Tensor_out", "CPU")

    def out_variant(keys: Any, x: torch.Tensor, *bounds: Any, out: torch.Tensor) -> torch.Tensor:
        return built_in.call_boxed(keys, x, *bounds, out=out)

    def new_result(keys: Any, x: torch.Tensor, lo: Any = None, hi: Any = None) -> torch.Tensor:
        return limited(functional)(x, lo, hi)

    def in_place(keys: Any, x: torch.Tensor, *bounds: Any) -> torch.Tensor:
        return torch.clamp(x, *bounds, out=x)

    return cpu_kernels(
        {"clamp.Tensor": new_result, "clamp_.Tensor": in_place, "clamp.Tensor_out": out_variant},
        keys=True,
    )


def reproduce() -> Reproduction:
    x, bound = torch.tensor([0, 1, 2]), torch.tensor([0.5, 0.5, 0.5])
    old, new = (releases.replay_or_run(version, PROGRAM) for version in ("1.11.0", "1.12.0"))
    return Reproduction(
        program="tensor([0, 1, 2]).clamp(min=tensor([0.5, 0.5, 0.5]))",
        labels=(Label.RELEASED,),
        origin=old.origin,
        expected=str(x.clamp(min=bound).tolist()),
        wrong=old.text,
        documented="Float can't be cast to the desired output type Long",
        fixed={new.origin: new.text, **on_each_backend(kernels.clamp, x, bound)},
    )
