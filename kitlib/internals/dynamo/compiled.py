"""Look inside what `torch.compile` returned.

Run on torch 2.11, 2.13 and 2.16.
"""

import inspect
from typing import Any

import torch


def uncompiled(fn: Any) -> tuple[Any, dict[str, Any]]:
    """What was given to torch.compile, and its keywords, if `fn` is compiled already."""
    from torch._dynamo.backends import registry
    from torch._dynamo.eval_frame import OptimizeContext, OptimizedModule, innermost_backend
    from torch._dynamo.eval_frame import innermost_fn as innermost

    original: Any
    context: Any
    if isinstance(fn, OptimizedModule):
        original, context = fn._orig_mod, fn.dynamo_ctx
    else:
        entry = getattr(fn, "_compiled_call_impl", None) or getattr(fn, "forward", fn)
        entry = getattr(entry, "__func__", entry)
        entry = getattr(entry, "_kitlib_compiled", entry)  # see `interception`
        if not inspect.isfunction(entry) or innermost(entry) is entry:
            return fn, {}
        original, context = innermost(fn), inspect.getclosurevars(entry).nonlocals.get("self")
    if not isinstance(context, OptimizeContext):
        return fn, {}
    backend: Any = innermost_backend(context.callback)  # type: ignore[arg-type]
    if isinstance(backend, torch._TorchCompileInductorWrapper):
        options: dict[str, Any] = {"options": dict(backend.config)}
    elif isinstance(backend, torch._TorchCompileWrapper):
        is_named = backend.compiler_name in torch.compiler.list_backends(exclude_tags=())
        name = backend.compiler_name if is_named else backend.compiler_fn
        options = {"backend": name, **backend.kwargs}
    else:  # torch._dynamo.optimize keeps only the function that a name stood for
        names = (name for name, known in registry._COMPILER_FNS.items() if known is backend)
        options = {"backend": next(names, backend)}
    if guard_filter := getattr(context._hooks, "guard_filter_fn", None):
        options["options"] = {**options.get("options", {}), "guard_filter_fn": guard_filter}
    options = {name: value for name, value in options.items() if value}
    if context.fullgraph:
        options["fullgraph"] = True
    if context._dynamic is not None:
        options["dynamic"] = context._dynamic
    return original, options
