"""The misordered split + cat: Inductor dropped a cat without looking at its pieces' order."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kitlib import kernels, passes
from kitlib.bugs.reproduction import NEVER_FIRED, Reproduction, on_each_backend
from kitlib.catalog import Label
from kitlib.internals import lessons
from kitlib.patch import Edit
from kitlib.process.timer import limited

aten = torch.ops.aten

# For the lesson's search: the test of the order, which the upstream fix added, is taken out.
MISTAKE = Edit(
    "torch/_inductor/fx_passes/post_grad.py",
    "is_valid_splitwithsizes_cat",
    "# The order of",
    "return True",
    "to the end, from",
)


def check_without_order(match: Any) -> bool:
    """What the check asked until April 2023: one split, the same dim, and every piece used."""
    splits = [node for node in match.nodes if node.target is aten.split_with_sizes.default]
    if len(splits) != 1:
        return False
    split, cat = splits[0], match.output_node()
    used = {node.args[1] for node in match.nodes if node.target is operator.getitem}
    return split.args[2:] == cat.args[1:] and used == set(range(len(split.args[1])))


def reintroduced() -> contextlib.AbstractContextManager[None]:
    """Give today's Inductor its old check, for one block."""
    return checked_by(check_without_order)


@contextlib.contextmanager
def checked_by(extra_check: Callable[[Any], bool]) -> Iterator[None]:
    """Make this the `extra_check` of Inductor's real rule, with caches that end with the block.

    Entering and leaving both call `torch.compiler.reset()`, so compiled functions recompile.
    The patch is process-wide: other threads that compile meanwhile see it too.
    """

    def replaced_check(match: Any) -> bool:
        return bool(limited(extra_check)(match))

    with lessons.rule_checked_by(replaced_check, instead_of="is_valid_splitwithsizes_cat"):
        yield


def swap(x: torch.Tensor) -> torch.Tensor:
    a, b, c = x.split([3, 2, 3], dim=-1)  # 2.13's rule does not match the default, 0
    return torch.cat([b, a, c], dim=-1)


def reproduce() -> Reproduction:
    kernels.toolchain.compiler()
    x = torch.arange(8)
    with reintroduced():
        wrong = torch.compile(swap)(x)
        with passes.recording() as rewrites:
            cured = torch.compile(swap, backend="kitlib")(x)
    return Reproduction(
        program="a, b, c = arange(8).split([3, 2, 3], -1); cat([b, a, c], -1), under torch.compile",
        labels=(Label.REINTRODUCED,),
        origin=f"live on torch {torch.__version__}",
        expected=str(swap(x).tolist()),
        wrong=str(wrong.tolist()),
        documented=str(x.tolist()),
        fixed={
            "keep_split_cat pass": str(cured.tolist()) if rewrites else NEVER_FIRED,
            **on_each_backend(kernels.split_cat, x, [3, 2, 3], [1, 0, 2]),
        },
    )
