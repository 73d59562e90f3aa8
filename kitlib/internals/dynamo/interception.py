"""Stand between a program and what it compiles, without changing what Dynamo sees.

Run on torch 2.13.
"""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from kitlib.internals.dynamo.compiled import uncompiled

Function = Callable[..., Any]
# Given what was compiled and torch.compile's keywords, it returns what to call in place of the
# compiled function. That is then called with the compiled function, its args and its kwargs.
Intercept = Callable[[Function, dict[str, Any]], Callable[[Function, Any, Any], Any]]
Configs = dict[str, dict[str, Any]]

# Every way to compile leads through these modules, from the code that asked for it.
_ON_THE_WAY = (
    *("torch", "torch.compiler", "torch._dynamo.eval_frame", "torch._dynamo.decorators"),
    *("torch.nn.modules.module", "copy", __name__),
)
_CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch._functorch.config")


@contextlib.contextmanager
def intercepting_compiles(intercept: Intercept) -> Iterator[None]:
    """All forms of torch.compile end in one method. PyTorch's and the kit's own uses are let by."""
    from torch._dynamo.eval_frame import OptimizeContext

    stock = OptimizeContext.__call__

    def optimize(context: Any, fn: Any) -> Any:
        compiled = stock(context, fn)
        # A module or a class comes here a second time, with the method to compile.
        if inspect.isfunction(compiled) and not context.export and _is_asked_for_by_the_user():
            return _intercepted(compiled, intercept)
        return compiled

    with mock.patch.object(OptimizeContext, "__call__", optimize):
        yield


@contextlib.contextmanager
def intercepting_compiled(namespace: dict[str, Any], intercept: Intercept) -> Iterator[None]:
    """The same for the functions and models in a namespace that are compiled already."""
    places = [(namespace, name) for name in namespace]
    for value in namespace.values():
        for module in value.modules() if issubclass(type(value), torch.nn.Module) else ():
            places += [(vars(module), "forward"), (vars(module), "_compiled_call_impl")]
    replaced = []
    for holder, name in places:
        value = holder.get(name)
        if inspect.isfunction(value) and hasattr(value, "_torchdynamo_inline"):
            compiled = getattr(value, "_kitlib_compiled", value)
            if uncompiled(compiled)[0] is not compiled:
                holder[name] = _intercepted(compiled, intercept)
                replaced.append((holder, name, holder[name], value))
    try:
        yield
    finally:
        for holder, name, ours, theirs in replaced:
            if holder.get(name) is ours:
                holder[name] = theirs


def _intercepted(compiled: Any, intercept: Intercept) -> Function:
    from torch._dynamo.eval_frame import set_eval_frame, skip_code

    fn, options = uncompiled(compiled)
    handle = intercept(_as_the_user_gave_it(fn), options)

    # This copies Dynamo's marks too, so that it inlines the original when it traces a caller.
    @functools.wraps(compiled)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        callback = set_eval_frame(None)
        set_eval_frame(callback)
        if callback is not None:  # a compiled caller, whose next frames Dynamo would trace
            return compiled(*args, **kwargs)
        return handle(compiled, args, kwargs)

    vars(wrapper).update(
        __wrapped__=compiled.__wrapped__,
        _torchdynamo_wrapper_id=id(wrapper),
        _kitlib_compiled=compiled,
    )
    skip_code(wrapper.__code__)  # type: ignore[attr-defined]
    return wrapper


def _as_the_user_gave_it(fn: Any) -> Any:
    """Dynamo compiles a module's `__call__`, and wraps what has no frame of its own."""
    if getattr(fn, "__code__", None) is _inlining_code():
        fn = fn.__wrapped__
    if getattr(fn, "__name__", "") in ("_call_impl", "_wrapped_call_impl"):
        return getattr(fn, "__self__", fn)
    return fn


@functools.cache
def _inlining_code() -> types.CodeType:
    from torch._dynamo.external_utils import wrap_inline

    return wrap_inline(abs).__code__


def _is_asked_for_by_the_user() -> bool:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _ON_THE_WAY:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in ("torch", "kitlib")


def runs_for_real() -> bool:
    """False while something traces the caller, and while compiling is switched off."""
    from torch._dynamo import config, eval_frame

    is_off = config.disable or eval_frame._stance.stance == "force_eager"
    is_traced = torch.compiler.is_compiling() or torch._guards.detect_fake_mode() is not None
    return not (is_off or is_traced)


def graphs_captured() -> int:
    from torch._dynamo.utils import counters

    return counters["stats"]["unique_graphs"] if "stats" in counters else 0


def has_compiled_code(fn: Any) -> bool:
    """Whether Dynamo has something for this function, perhaps from an earlier torch.compile."""
    from torch._dynamo import trace_rules
    from torch._dynamo.eval_frame import _debug_get_cache_entry_list

    entry = getattr(fn, "forward", fn)
    is_wrapped = not hasattr(entry, "__code__") or trace_rules.check(entry)
    return bool(_debug_get_cache_entry_list(_inlining_code() if is_wrapped else entry.__code__))


def compiler_configs() -> Configs:
    return {name: sys.modules[name].get_config_copy() for name in _CONFIGS if name in sys.modules}


@contextlib.contextmanager
def configured_as(configs: Configs) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name, now in compiler_configs().items():
            then = configs.get(name, now)
            changed = {key: then[key] for key in then if then[key] != now.get(key)}
            undo.enter_context(sys.modules[name].patch(changed))
        yield


@contextlib.contextmanager
def intercepting(owner: Any, name: str, handle: Callable[..., Any]) -> Iterator[None]:
    """The user's calls of a public function go to `handle`, which is given the function first."""
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not _is_asked_for_by_the_user():
            return stock(*args, **kwargs)
        return handle(stock, *args, **kwargs)

    with mock.patch.object(owner, name, wrapper):
        yield


def intercept_graph_module(module: Any, handle: Callable[[Function, Any, Any], Any]) -> None:
    """Each GraphModule has a class of its own, and a copy of the module gets a new one."""
    stock = type(module).__call__

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return stock(self, *args, **kwargs)
        return handle(functools.partial(stock, self), args, kwargs)

    type(module).__call__ = call
