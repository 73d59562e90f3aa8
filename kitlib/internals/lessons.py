"""The places in PyTorch where a lesson puts its bug, or a learner's fix.

Run on torch 2.11, 2.13 and 2.16.
"""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import fx

from kitlib.errors import moved
from kitlib.internals.caches import throwaway_caches


def rules_guarded_by(*check_names: str) -> list[Any]:
    """The entries of Inductor's post-grad rule table whose `extra_check` has one of these names."""
    from torch._inductor.fx_passes import post_grad

    rules = [
        entry
        for table in post_grad.pass_patterns
        for entries in table.patterns.values()
        for entry in entries
        if getattr(entry.extra_check, "__name__", None) in check_names
    ]
    if not rules:
        raise moved(f"Inductor's private check {check_names[0]}")
    return rules


@contextlib.contextmanager
def rule_checked_by(extra_check: Callable[[Any], bool], instead_of: str) -> Iterator[None]:
    """Replace the check of a post-grad rule, with caches that end with the block."""
    rules = rules_guarded_by(instead_of, extra_check.__name__)  # an outer block's has that name
    with throwaway_caches(), contextlib.ExitStack() as patches:
        for rule in rules:
            patches.enter_context(mock.patch.object(rule, "extra_check", extra_check))
        yield


@contextlib.contextmanager
def editing_scalar_loops(edit: Callable[[fx.Graph], None]) -> Iterator[None]:
    """Give `edit` the body of each loop before Inductor fuses it and writes it as scalar C++."""
    from torch._inductor import config

    def edit_each(loops: list[Any]) -> list[Any]:
        for loop in loops:
            if getattr(loop, "_body", None):
                edit(loop._body.root_block.graph)
        return loops

    with throwaway_caches(), config.patch({"_pre_fusion_custom_pass": edit_each, "cpp.simdlen": 1}):
        yield


def graph_being_lowered() -> Any:
    """It knows the dtype and size of each buffer that a loop's body names."""
    from torch._inductor.virtualized import V

    return V.graph


@contextlib.contextmanager
def cpu_kernels(kernels: dict[str, Callable[..., Any]], keys: bool = False) -> Iterator[None]:
    """Register Python functions as the dispatcher's CPU kernels of ATen operators, for a block."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings(action="ignore"):  # that a built-in kernel is overridden
            for operator, kernel in kernels.items():
                library.impl(operator, kernel, "CPU", with_keyset=keys)
        yield
