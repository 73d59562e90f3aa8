"""`torch.compile(model, backend="kitlib")`: Inductor with the kit's passes."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from torch import fx

from kitlib.passes.byte_views import copy_byte_views
from kitlib.passes.cat_layout import keep_cat_layout
from kitlib.passes.cat_operands import separate_cat_operands
from kitlib.passes.cat_split import keep_cat_split
from kitlib.passes.clamp_bounds import fit_clamp_bounds
from kitlib.passes.index_overlap import read_before_write
from kitlib.passes.index_range import check_before_loop
from kitlib.passes.mask_bytes import bytes_to_mask
from kitlib.passes.mask_fill import fill_with_where
from kitlib.passes.mask_reductions import widen_reductions
from kitlib.passes.negative_index import reject_negative_index
from kitlib.passes.promotion import promote_first
from kitlib.passes.rejection import first_rejection
from kitlib.passes.returned_copies import keep_returned_copies
from kitlib.passes.returned_writes import keep_results_apart
from kitlib.passes.rewrite import run_passes
from kitlib.passes.shared_checks import share_index_checks
from kitlib.passes.split_cat import keep_split_cat

# Dynamo's graph: the last that shows what the decompositions lose.
BEFORE_DECOMPOSITION = (promote_first, keep_cat_layout, fit_clamp_bounds, reject_negative_index)
# The graph of forward and backward together, before Inductor drops any copy.
JOINT = (keep_returned_copies,)
# Each forward and backward graph, before Inductor's own rules can fire.
BEFORE_PATTERNS = (
    *(keep_split_cat, keep_cat_split, bytes_to_mask, copy_byte_views, widen_reductions),
    *(fill_with_where, check_before_loop, share_index_checks),
)
# The same graphs with their clones gone, as Inductor will see them when it shares memory.
AFTER_PATTERNS = (keep_results_apart, read_before_write, separate_cat_operands)
EVERY_STAGE = (*BEFORE_DECOMPOSITION, *JOINT, *BEFORE_PATTERNS, *AFTER_PATTERNS)


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile one of Dynamo's graphs. `mode` and `options` are those of `torch.compile`."""
    from kitlib.passes import inductor  # takes seconds, and export has no use for it

    if error := first_rejection(module.graph):
        return _raising(error)
    run_passes(BEFORE_DECOMPOSITION, module)
    return inductor.compile_with(
        module,
        example_inputs,
        mode,
        options,
        joint=JOINT,
        before=BEFORE_PATTERNS,
        after=AFTER_PATTERNS,
    )


def _raising(error: Exception) -> Callable[..., NoReturn]:
    """Raise on each call, as eager does. Raised now, it would read as a crash of the compiler."""

    def rejected(*_: Any) -> NoReturn:
        raise copy.copy(error)

    return rejected
