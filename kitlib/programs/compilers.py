"""Call torch.compile so that its results can be held to eager's."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

_INDUCTOR, _DYNAMO = "torch._inductor.config", "torch._dynamo.config"
_NO_LIMIT = 1_000_000


def compiler(backend: Any, options: Mapping[str, Any]) -> Callable[..., Any]:
    """A backend among the options takes the place of the default one only."""
    keywords = {**options, "backend": backend}
    if backend == "inductor":
        keywords["backend"] = options.get("backend") or backend

    def compile_fn(fn: Callable[..., Any]) -> Callable[..., Any]:
        settings = dict(keywords.get("options") or {})  # torch.compile takes entries out of it
        if importlib.import_module(_INDUCTOR).fallback_random:
            settings.pop("fallback_random", None)
        return torch.compile(fn, **{**keywords, "options": settings or None})

    return compile_fn


@contextlib.contextmanager
def always_compiling() -> Iterator[None]:
    """Past Dynamo's limit on recompiling, a call would run in eager, and agree without a test."""
    with _settings(_DYNAMO, cache_size_limit=_NO_LIMIT, accumulated_cache_size_limit=_NO_LIMIT):
        yield


@contextlib.contextmanager
def eagers_random_numbers() -> Iterator[None]:
    """Compiled code draws the numbers that eager does. That changes what is compiled."""
    with _settings(_INDUCTOR, fallback_random=True):  # noqa: SIM117
        with _settings(_DYNAMO, use_numpy_random_stream=True):
            yield


@contextlib.contextmanager
def _settings(module: str, **settings: Any) -> Iterator[None]:
    """Change those of the settings that this release has."""
    config = importlib.import_module(module)
    with contextlib.ExitStack() as undo:
        for name, value in settings.items():
            if hasattr(config, name):
                undo.callback(setattr, config, name, getattr(config, name))
                setattr(config, name, value)
        yield
