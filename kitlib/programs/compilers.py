"""Call torch.compile so that its results can be held to eager's."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

# Each release has only some of these.
_SETTINGS: dict[str, dict[str, Any]] = {
    "torch._inductor.config": {"fallback_random": True},
    "torch._dynamo.config": {
        "use_numpy_random_stream": True,
        # Past the limit a call runs in eager, and would agree with eager without being tested.
        "cache_size_limit": 1_000_000,
        "accumulated_cache_size_limit": 1_000_000,
    },
}


def compiler(backend: Any, options: Mapping[str, Any]) -> Callable[..., Any]:
    """A backend among the options takes the place of the default one only."""
    keywords = {**options, "backend": backend}
    if backend == "inductor":
        keywords["backend"] = options.get("backend") or backend

    def compile_fn(fn: Callable[..., Any]) -> Callable[..., Any]:
        settings = dict(keywords.get("options") or {})  # torch.compile takes entries out of it
        settings.pop("fallback_random", None)
        return torch.compile(fn, **{**keywords, "options": settings or None})

    return compile_fn


@contextlib.contextmanager
def like_eager() -> Iterator[None]:
    """Compiled code draws eager's random numbers, and never gives up on recompiling."""
    with contextlib.ExitStack() as undo:
        for module, settings in _SETTINGS.items():
            config = importlib.import_module(module)
            for name, value in settings.items():
                if hasattr(config, name):
                    undo.callback(setattr, config, name, getattr(config, name))
                    setattr(config, name, value)
        yield
