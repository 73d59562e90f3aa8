"""A function with its arguments, and private copies of both."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .copies import Copier, copy_of
from .devices import Generators
from .trees import tensors
from .variables import borrowed, reached_from

MOST_CALLS = 1000
AGAIN = "the same arguments again"
COMPARED_ON_REQUEST = ("gradients", "strides", "signs")


@dataclasses.dataclass(frozen=True)
class Call:
    """One call, or the first of several to one compiled function."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    gradients: bool = False
    strides: bool = False
    signs: bool = False  # of zeros
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of torch.compile
    # Each call that the user gave, the first included: a list, or a function that yields them.
    # An item is what `Call.of` takes, or a whole Call, whose function is then the one called.
    given: Any = None
    shared_kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    made_up: tuple[Variation, ...] = ()
    left_out: frozenset[int] = frozenset()  # the positions of calls that are not made
    grad_mode: bool | None = None  # in place of the caller's
    # To take gradients, is every float argument made to require them? Else they stay as they are.
    every_float: bool = True

    @classmethod
    def of(cls, fn: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None = None) -> Call:
        """`args` is a tuple or list of arguments, a mapping of keywords, or one argument.

        A mapping whose keys are not the function's keywords is one argument, as a batch is.
        """
        if isinstance(args, Call):
            return args
        if isinstance(args, Mapping) and not _takes_it_whole(fn, args, kwargs or {}):
            return cls(fn, (), {**args, **(kwargs or {})})
        args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
        return cls(fn, args, dict(kwargs or {}))

    @classmethod
    def in_order(
        cls, fn: Callable[..., Any], given: Any, kwargs: Mapping[str, Any] | None = None
    ) -> Call:
        call = cls(fn, (), {}, given=given, shared_kwargs=dict(kwargs or {}))
        with each_call(call) as steps:
            for first in steps:
                args, keywords = copy_of((first.args, first.kwargs))
                return dataclasses.replace(call, args=args, kwargs=keywords)
        raise ValueError("there is no call among the calls")

    def alone(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        """One call of the same function, compiled and compared in the same way."""
        call = Call(self.fn, args, kwargs, self.gradients, self.strides, self.signs, self.options)
        return dataclasses.replace(call, every_float=self.every_float)

    def with_own_gradients(self) -> Call:
        """The same calls, each followed by a backward to the tensors that require grad already."""
        return dataclasses.replace(self, gradients=True, every_float=False)

    @property
    def only_repeats(self) -> bool:
        return self.given is None and {each.change for each in self.made_up} == {AGAIN}

    def arguments(self) -> dict[str, torch.Tensor]:
        return {**tensors(self.args, "args"), **tensors(self.kwargs, "kwargs")}

    def owners(self) -> dict[str, Any]:
        """The model, and whatever other state `fn` reaches, by name."""
        captured: dict[str, Any] = {}
        for variable in reached_from(self.fn, self.args, self.kwargs):
            if variable.holds_state:
                taken = variable.name in captured or variable.name in ("args", "kwargs", "output")
                captured[f"{variable.name}'" if taken else variable.name] = variable.get()
        if isinstance(self.fn, functools.partial):
            captured.update({f"bound[{index}]": arg for index, arg in enumerate(self.fn.args)})
            captured.update(self.fn.keywords)
        fn = self.fn.func if isinstance(self.fn, functools.partial) else self.fn
        model = getattr(fn, "__self__", fn)
        return {"self" if "model" in captured else "model": model, **captured}

    def inputs(self) -> dict[str, torch.Tensor]:
        """Every tensor that the call could read or write."""
        found = self.arguments()
        for name, owner in self.owners().items():
            found.update(tensors(owner, name))
        return found


@dataclasses.dataclass(frozen=True)
class Variation:
    """A call made up from the user's."""

    change: str  # completes "made up, with ..."
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _takes_it_whole(fn: Any, mapping: Mapping[Any, Any], kwargs: Mapping[str, Any]) -> bool:
    fn = getattr(fn, "_orig_mod", fn)  # a compiled module takes anything
    try:
        signature = inspect.signature(getattr(fn, "forward", fn))
    except (TypeError, ValueError):  # a builtin
        return False

    def fits(args: tuple[Any, ...], keywords: Mapping[Any, Any]) -> bool:
        try:
            signature.bind(*args, **keywords)
        except TypeError:
            return False
        return True

    return not fits((), {**mapping, **kwargs}) and fits((mapping,), kwargs)


@contextlib.contextmanager
def private_copy(
    call: Call, convert: Callable[[torch.Tensor], torch.Tensor] | None = None
) -> Iterator[Call]:
    """A deep copy that keeps strides and shared memory. `convert` is applied to its floats.

    A function cannot be copied, so the variables that it captures point at copies for a while.
    """
    variables = reached_from(call.fn, call.args, call.kwargs, call.given)
    stateful = [variable for variable in variables if variable.holds_state]
    copier = Copier(_converted(list(call.inputs().values()), convert) if convert else None)
    names = ("fn", "args", "kwargs", "given", "shared_kwargs", "made_up")
    copied = dataclasses.replace(call, **{name: copier.copy(getattr(call, name)) for name in names})
    with borrowed(variables):
        for variable in stateful:
            variable.set(copier.copy(variable.get()))
        yield copied


@contextlib.contextmanager
def each_call(
    call: Call, convert: Callable[[torch.Tensor], torch.Tensor] | None = None
) -> Iterator[Iterator[Call]]:
    """Each call in turn, on one private copy, with the state that the user's generator gave it."""
    generators = Generators(call.inputs().values())
    with contextlib.ExitStack() as undo:
        undo.enter_context(generators.kept())
        undo.enter_context(_settings_kept())
        own = undo.enter_context(private_copy(call, convert))
        steps = _steps(own, generators, undo)
        is_single = own.given is None and not own.made_up
        yield steps if is_single or not convert else _converting(steps, own, convert, undo)


def _steps(own: Call, generators: Generators, undo: contextlib.ExitStack) -> Iterator[Call]:
    generators.seed(0)
    if own.grad_mode is not None:
        torch.set_grad_enabled(own.grad_mode)
        # Without gradients eager's transformer takes a short cut, which zeroes padded positions.
        undo.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
    if own.given is None:
        given: Iterator[Any] = iter([own])
    else:
        items = iter(own.given() if callable(own.given) else own.given)
        undo.callback(getattr(items, "close", lambda: None))  # it may be inside a `with`
        given = (Call.of(own.fn, item, own.shared_kwargs) for item in items)
    for position, step in enumerate(itertools.chain(given, own.made_up)):
        if position >= MOST_CALLS + len(own.made_up):
            raise ValueError(f"there are more than {MOST_CALLS:,} calls")
        if position not in own.left_out:
            fn = step.fn if isinstance(step, Call) else own.fn
            yield dataclasses.replace(own.alone(step.args, step.kwargs), fn=fn)
        generators.seed(position + 1)  # the next inputs must not depend on what this call drew


def _converting(
    steps: Iterator[Call],
    own: Call,
    convert: Callable[[torch.Tensor], torch.Tensor],
    undo: contextlib.ExitStack,
) -> Iterator[Call]:
    """Convert later tensors in place, so that a tensor that is passed again is the same one."""
    done = {id(tensor): tensor for tensor in own.inputs().values()}
    for step in steps:
        new = {id(tensor): tensor for tensor in step.inputs().values() if id(tensor) not in done}
        for key, converted in _converted(list(new.values()), convert).items():
            undo.callback(setattr, new[key], "data", new[key].data)
            new[key].data = converted.detach()
        done.update(new)
        yield step


@contextlib.contextmanager
def _settings_kept() -> Iterator[None]:
    """The process-wide state that calls commonly change."""
    environment = dict(os.environ)
    with contextlib.ExitStack() as undo:
        undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        try:
            yield
        finally:
            for name in set(os.environ) - set(environment):
                if not name.startswith(("TORCH", "TRITON")):  # the compiler notes its folders there
                    del os.environ[name]
            os.environ.update(environment)


def _converted(
    inputs: list[torch.Tensor], convert: Callable[[torch.Tensor], torch.Tensor]
) -> dict[int, torch.Tensor]:
    """Convert whole buffers, not tensors, so that views of one buffer stay views of one."""
    buffers: dict[Any, list[torch.Tensor]] = {}
    for tensor in inputs:
        if tensor.is_floating_point() and tensor.layout == torch.strided:
            start = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
            key = (start if tensor.numel() else id(tensor), tensor.dtype)
            buffers.setdefault(key, []).append(tensor)
    converted = {}
    for views in buffers.values():
        buffer = convert(whole_buffer(views).clone())
        for view in views:
            new = buffer.as_strided(view.shape, view.stride(), view.storage_offset()).detach()
            if isinstance(view, torch.nn.Parameter):
                new = torch.nn.Parameter(new)
            new.requires_grad_(view.requires_grad)
            converted[id(view)] = new if view.is_leaf else new.clone()
    return converted


def whole_buffer(views: list[torch.Tensor]) -> torch.Tensor:
    """The memory under these views of one storage, as a flat tensor."""
    ends = [
        view.storage_offset() + 1 + sum((n - 1) * view.stride(d) for d, n in enumerate(view.shape))
        for view in views
        if view.numel()
    ]
    return views[0].detach().as_strided((max(ends, default=0),), (1,), 0)
