"""The private parts of Inductor that the lessons reach into."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx

from kitlib.diagnose.private import fresh_compile, hook
from kitlib.passes.link_paths import quote_link_paths


def rules_guarded_by(*guard_names: str) -> list[Any]:
    """The entries of Inductor's post-grad rule table whose `extra_check` has one of these names."""
    with hook(f"Inductor's private rule guard {guard_names[0]}, which this needs"):
        from torch._inductor.fx_passes import post_grad

        rules = [
            entry
            for table in post_grad.pass_patterns
            for entries in table.patterns.values()
            for entry in entries
            if getattr(entry.extra_check, "__name__", None) in guard_names
        ]
        if not rules:
            raise AttributeError(guard_names[0])
    return rules


@contextlib.contextmanager
def throwaway_caches() -> Iterator[None]:
    """Nothing compiled before the block is used in it, and nothing compiled in it survives."""
    with hook("Inductor's private cache controls, which this needs"):
        from torch._inductor.cpu_vec_isa import pick_vec_isa
        from torch._inductor.utils import clear_caches, fresh_cache

    quote_link_paths()
    pick_vec_isa()  # probing the CPU takes several builds: let the lasting cache keep those
    # Closed as if nothing had been raised, since fresh_cache keeps its folder after an error.
    with contextlib.closing(contextlib.ExitStack()) as stack:
        stack.callback(clear_caches)
        stack.enter_context(fresh_cache())
        stack.enter_context(fresh_compile())
        yield


def watch(fn: Callable[..., Any], *args: Any) -> tuple[fx.Graph, fx.Graph]:
    """Compile and run `fn`. Return its graph before and after Inductor's post-grad rules."""
    seen: list[fx.Graph] = []

    def keep(graph: fx.Graph) -> None:
        seen.append(fx.Graph())
        seen[-1].output(seen[-1].graph_copy(graph, {}))

    hooks: dict[str, Any] = {"post_grad_custom_pre_pass": keep, "post_grad_custom_post_pass": keep}
    with fresh_compile():  # a cache hit would skip the rules
        torch.compile(fn, fullgraph=True, options=hooks)(*copy.deepcopy(args))
    before, after = seen
    return before, after
