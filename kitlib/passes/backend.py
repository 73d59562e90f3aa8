"""`torch.compile(model, backend="kitlib")`: Inductor with the kit's passes."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from kitlib.passes.cat_split import keep_cat_split
from kitlib.passes.mask_bytes import bytes_to_mask
from kitlib.passes.rewrite import Pass, run_passes
from kitlib.passes.split_cat import keep_split_cat

BEFORE_AUTOGRAD: tuple[Pass, ...] = ()
BEFORE_PATTERNS: tuple[Pass, ...] = (keep_split_cat, keep_cat_split, bytes_to_mask)
AFTER_PATTERNS: tuple[Pass, ...] = ()


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile one of Dynamo's graphs. `mode` and `options` are those of `torch.compile`."""
    from kitlib.passes import inductor  # takes seconds, and export has no use for it

    run_passes(BEFORE_AUTOGRAD, module)
    return inductor.compile_with(
        module, example_inputs, mode, options, before=BEFORE_PATTERNS, after=AFTER_PATTERNS
    )
