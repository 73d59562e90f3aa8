"""Everything that touches Inductor's private API."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor import config, lowering
from torch._inductor.compile_fx import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.virtualized import V

from kitlib.passes.operators import snapshot
from kitlib.passes.rewrite import Pass, is_recording, run_passes


def compile_with(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    mode: str | None,
    options: dict[str, Any] | None,
    *,
    before: Sequence[Pass],
    after: Sequence[Pass],
) -> Callable[..., Any]:
    """Compile with passes `before` and `after` Inductor's patterns, for this compile alone."""
    settings = dict(torch._TorchCompileInductorWrapper(mode, options, None).config)
    for hook, passes in (
        ("post_grad_custom_pre_pass", before),
        ("post_grad_custom_post_pass", after),
    ):
        settings[hook] = _Hook(settings.get(hook, getattr(config, hook)), passes)
    if is_recording():
        settings |= {"fx_graph_cache": False, "fx_graph_remote_cache": False}
    return compile_fx(module, example_inputs, config_patches=settings)  # type: ignore[return-value]


@functools.cache
def source_hash() -> str:
    """Changes with any file of the passes, and with it every cache key."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


class _Hook(CustomGraphPass):
    """The user's own passes for one of Inductor's hooks, then the kit's."""

    def __init__(self, theirs: Any, ours: Sequence[Pass]) -> None:
        self.theirs = (
            list(theirs) if isinstance(theirs, list | tuple) else [theirs] if theirs else []
        )
        self.ours = ours

    def __call__(self, graph: fx.Graph) -> None:
        for each in self.theirs:
            each(graph)
        run_passes(self.ours, graph)

    def uuid(self) -> Any:
        theirs = [
            each.uuid() if isinstance(each, CustomGraphPass) else None for each in self.theirs
        ]
        # A pass with no identity cannot be cached, as in stock Inductor.
        return None if None in theirs else (source_hash(), *theirs)


@lowering.register_lowering(snapshot, type_promotion_kind=None)
def _lower_snapshot(x: Any) -> Any:
    """A loop of its own that stores `x`. What computes `x` fuses into it, so it is one store."""
    stored = lowering.clone(x)
    stored.realize()
    V.graph.no_fuse_buffer_names.add(stored.get_name())
    return stored
