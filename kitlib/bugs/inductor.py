"""The private parts of Inductor that the lessons reach into."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx

from kitlib.errors import Unavailable


@contextlib.contextmanager
def _private(what: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, StopIteration) as error:
        raise Unavailable(
            f"This needs {what}, which torch {torch.__version__} has moved or removed."
        ) from error


def rule_guarded_by(*guard_names: str) -> Any:
    """The entry of Inductor's post-grad rule table whose `extra_check` has one of these names."""
    with _private(f"Inductor's private rule guard {guard_names[0]}"):
        from torch._inductor.fx_passes import post_grad

        return next(
            entry
            for table in post_grad.pass_patterns
            for entries in table.patterns.values()
            for entry in entries
            if getattr(entry.extra_check, "__name__", None) in guard_names
        )


@contextlib.contextmanager
def _no_graph_caches() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with _private("the switches for Inductor's graph caches"):
            from torch._functorch import config as autograd_config
            from torch._inductor import config

            stack.enter_context(config.patch(fx_graph_cache=False, fx_graph_remote_cache=False))
            stack.enter_context(
                autograd_config.patch(
                    enable_autograd_cache=False, enable_remote_autograd_cache=False
                )
            )
        yield


@contextlib.contextmanager
def throwaway_caches() -> Iterator[None]:
    """Nothing compiled before the block is used in it, and nothing compiled in it survives."""
    with _private("Inductor's private cache controls"):
        from torch._inductor.cpu_vec_isa import pick_vec_isa
        from torch._inductor.utils import clear_caches, fresh_cache

    pick_vec_isa()  # probing the CPU takes several builds: let the lasting cache keep those
    torch.compiler.reset()
    try:
        with _no_graph_caches(), fresh_cache():
            yield
    finally:
        torch.compiler.reset()
        clear_caches()


def watch(fn: Callable[..., Any], *args: Any) -> tuple[fx.Graph, fx.Graph]:
    """Compile and run `fn`. Return its graph before and after Inductor's post-grad rules."""
    seen: list[fx.Graph] = []

    def keep(graph: fx.Graph) -> None:
        seen.append(fx.Graph())
        seen[-1].output(seen[-1].graph_copy(graph, {}))

    hooks = {"post_grad_custom_pre_pass": keep, "post_grad_custom_post_pass": keep}
    torch.compiler.reset()
    with _no_graph_caches():  # a cache hit would skip the rules
        torch.compile(fn, fullgraph=True, options=hooks)(*copy.deepcopy(args))
    before, after = seen
    return before, after
