"""All the private PyTorch API that diagnosis uses. tests/diagnose/test_private.py guards it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map as tree_map

from kitlib.errors import moved
from kitlib.passes.link_paths import quote_link_paths


@contextlib.contextmanager
def hook(what: str) -> Iterator[None]:
    """Around a look-up of private API, so that its moving raises `Unavailable`."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise moved(what) from error


@contextlib.contextmanager
def fresh_compile() -> Iterator[Callable[[], int]]:
    """Compile anew, since a cached graph would hide a patch. Yields a count of graphs captured."""
    quote_link_paths()
    with contextlib.ExitStack() as stack:
        with hook("the switches for its compile caches"):
            from torch._dynamo import config as dynamo
            from torch._dynamo.utils import counters
            from torch._functorch import config as autograd
            from torch._inductor import config as inductor

            stack.enter_context(dynamo.patch(suppress_errors=False))
            stack.enter_context(
                autograd.patch(enable_autograd_cache=False, enable_remote_autograd_cache=False)
            )
            stack.enter_context(inductor.patch(fx_graph_cache=False, fx_graph_remote_cache=False))
        torch.compiler.reset()
        stack.callback(torch.compiler.reset)
        start = counters["stats"]["unique_graphs"]
        yield lambda: counters["stats"]["unique_graphs"] - start


def compiler_bisector() -> Any:
    with hook("CompilerBisector"):
        from torch._inductor.compiler_bisector import CompilerBisector
    return CompilerBisector


def intercepting(handler: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator under which `handler(operator, args, kwargs)` runs each ATen operator."""

    class Mode(TorchDispatchMode):
        supports_higher_order_operators = True

        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return handler(func, args, kwargs or {})

    def decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            with Mode():
                return fn(*args, **kwargs)

        return intercepted

    return decorate


def write_count(tensor: torch.Tensor) -> int:
    """Goes up whenever the tensor's memory is written to."""
    return 0 if tensor.is_inference() else tensor._version
