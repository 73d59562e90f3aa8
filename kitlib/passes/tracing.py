"""Turn a function into the kind of graph that the passes read."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx


def trace(fn: Callable[..., Any], *args: Any, dynamic: bool = False) -> fx.GraphModule:
    """The functional ATen graph of `fn(*args)`, with a fake tensor in each node's `meta["val"]`.

    Nothing is computed and `args` stay as they are. Writes to them become `copy_` nodes at the
    end of the graph. With `dynamic`, sizes are symbols.
    """
    module = make_fx(
        torch.func.functionalize(fn),
        tracing_mode="symbolic" if dynamic else "fake",
        _allow_non_fake_inputs=True,
    )(*args)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module
