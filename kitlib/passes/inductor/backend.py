"""`torch.compile(model, backend="kitlib")`: Inductor with the kit's passes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from kitlib.internals.inductor import check_options_at_once
from kitlib.passes.common.first_rejection import first_rejection
from kitlib.passes.core.rewrite import run_passes
from kitlib.passes.inductor.hooks import compile_with, inductor_settings, skipped_passes
from kitlib.passes.inductor.operators import BadIndex
from kitlib.passes.order import Stage, at


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Compile one of Dynamo's graphs. The keywords are those of `torch.compile`.

    The option "skip_passes" takes the names of passes that should not run.
    """
    skipped = skipped_passes(options)
    if first_rejection in at(Stage.CHECK, skipped) and first_rejection(module.graph):
        # Eager runs this graph. It raises its own error at that call, after the earlier writes.
        return module.forward
    run_passes(at(Stage.DYNAMO, skipped), module)
    compiled = compile_with(
        module,
        example_inputs,
        mode,
        options,
        joint=at(Stage.JOINT, skipped),
        before=at(Stage.BEFORE_PATTERNS, skipped),
        after=at(Stage.AFTER_PATTERNS, skipped),
        loops=at(Stage.SCHEDULER, skipped),
        name=name,
    )
    return _with_index_errors(compiled)


check_options_at_once(backend, inductor_settings)


def _with_index_errors(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """A generated loop can raise only RuntimeError, where eager's callers catch IndexError."""

    @functools.wraps(compiled)
    def run(*args: Any) -> Any:
        try:
            return compiled(*args)
        except RuntimeError as error:
            if "index out of bounds" not in str(error):
                raise
            raise BadIndex(f"index out of range ({error})") from None

    return run
