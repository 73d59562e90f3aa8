"""Turn what a user passes to `check` or `shrink` into a Call."""

import functools
import gc
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from kitlib.errors import KitError
from kitlib.internals.dynamo.compiled import uncompiled
from kitlib.programs.calls import MOST_CALLS, Call
from kitlib.programs.compilers import compiler
from kitlib.programs.outcomes import describe, identical, outputs_of
from kitlib.programs.variants import further_calls

Calls = Iterable[Any] | Callable[[], Iterable[Any]]


def repeatable(calls: Calls | None) -> Calls | None:
    """Every route goes through the calls afresh, and a generator can be gone through only once."""
    if calls is None or callable(calls):
        return calls
    if inspect.isgenerator(calls) and (again := _as_function(calls)):
        return again
    if not isinstance(calls, Iterable) or isinstance(calls, torch.Tensor | Mapping | str):
        raise KitError("`calls` must be a list of argument tuples, or a generator of them.")
    listed = list(itertools.islice(calls, MOST_CALLS + 1))
    if len(listed) > MOST_CALLS:
        raise KitError(f"There are more than {MOST_CALLS:,} calls.")
    return listed


def call_of(
    fn: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None, calls: Calls | None
) -> Call:
    """`args`, if there are any, are the first call, whether or not `calls` begins with them."""
    first = Call.of(fn, args, kwargs)
    if calls is None:
        return first
    try:
        call = Call.in_order(fn, calls, kwargs)
        if (isinstance(args, tuple | list) and not args) or _same_arguments(call, first):
            return call
        return Call.in_order(fn, functools.partial(_after, args, calls), kwargs)
    except Exception as error:
        raise KitError(f"Cannot go through the calls: {describe(error)}") from error


def configured(
    call: Call, options: Mapping[str, Any] | None, thorough: bool, own_backend: bool
) -> Call:
    """The call with its options, and those with which its function is compiled already."""
    fn, own = uncompiled(call.fn)
    if not own_backend:
        own.pop("backend", None)
    if not isinstance(options or {}, Mapping):
        raise KitError("`options` must be a dict of torch.compile's keywords.")
    asked = {**call.options, **(options or {})}
    if "mode" in asked:
        own.pop("options", None)  # torch.compile takes one or the other
    call = replace(call, fn=fn, options=own | asked)
    require_callable(call)
    if call.options:
        try:
            compiler("inductor", call.options)(lambda: None)
        except Exception as error:
            reason = describe(error).partition(", known options")[0]
            raise KitError(f"torch.compile rejects these options: {reason}") from error
    return further_calls.with_made_up_calls(call) if thorough else call


def require_callable(call: Call) -> None:
    if not callable(call.fn):
        raise KitError(f"Expected a function or a module, not {type(call.fn).__name__}.")
    if isinstance(call.fn, torch.jit.ScriptModule):
        raise KitError("Pass the nn.Module itself: a TorchScript module has no eager to compare.")
    try:
        signature = inspect.signature(getattr(call.fn, "forward", call.fn), follow_wrapped=False)
    except ValueError:  # a builtin
        return
    try:
        signature.bind(*call.args, **call.kwargs)
    except TypeError as error:
        raise KitError(f"The inputs do not fit the function: {error}.") from error


def _after(args: Any, calls: Calls) -> Iterator[Any]:
    yield args
    yield from calls() if callable(calls) else calls


def _same_arguments(a: Call, b: Call) -> bool:
    ours, theirs = (outputs_of((call.args, call.kwargs)) for call in (a, b))
    layouts = ([x.stride() for x in call.arguments().values()] for call in (a, b))
    same_values = ours.keys() == theirs.keys() and all(identical(ours[p], theirs[p]) for p in ours)
    return same_values and next(layouts) == next(layouts)


def _as_function(generator: Any) -> Callable[[], Iterable[Any]] | None:
    """The function and arguments that made a generator, if it has not begun."""
    code = generator.gi_code
    if inspect.getgeneratorstate(generator) != inspect.GEN_CREATED or code.co_name == "<genexpr>":
        return None
    for function in gc.get_referents(generator):
        if inspect.isfunction(function) and function.__code__ is code:
            signature = inspect.signature(function, follow_wrapped=False)
            values = inspect.getgeneratorlocals(generator)
            bound = signature.bind_partial()
            bound.arguments.update({name: values[name] for name in signature.parameters})
            return functools.partial(function, *bound.args, **bound.kwargs)
    return None
