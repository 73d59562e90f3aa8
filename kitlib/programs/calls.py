"""A function with its arguments, and private copies of both."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import os
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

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
    given: Any = None
    shared_kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    made_up: tuple[Variation, ...] = ()
    left_out: frozenset[int] = frozenset()  # the positions of calls that are not made
    grad_mode: bool | None = None  # in place of the caller's
    # To take gradients, is every float argument made to require them? Else they stay as they are.
    every_float: bool = True

    @classmethod
    def of(cls, fn: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None = None) -> Call:
        """`args` is a tuple or list of arguments, a mapping of keywords, or one argument."""
        if isinstance(args, Mapping):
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
                arguments = (first.args, first.kwargs)
                args, keywords = copy.deepcopy(arguments, _copied_by_hand(arguments))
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
                captured[variable.name + "'" * taken] = variable.get()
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


@contextlib.contextmanager
def private_copy(
    call: Call, convert: Callable[[torch.Tensor], torch.Tensor] | None = None
) -> Iterator[Call]:
    """A deep copy that keeps strides and shared memory. `convert` is applied to its floats.

    A function cannot be copied, so the variables that it captures point at copies for a while.
    """
    variables = reached_from(call.fn, call.args, call.kwargs, call.given)
    stateful = [variable for variable in variables if variable.holds_state]
    memo = _copied_by_hand([call.inputs(), call.given, call.made_up, [x.get() for x in stateful]])
    memo.update(_converted(list(call.inputs().values()), convert) if convert else {})
    memo[id(call.options)] = call.options
    copied = copy.deepcopy(call, memo)
    with borrowed(variables):
        for variable in stateful:
            known = len(memo)
            try:
                variable.set(copy.deepcopy(variable.get(), memo))
            except Exception:
                if tensors(variable.get(), ""):  # anything else, such as a lock, can be shared
                    raise
                for half_copied in list(memo)[known:]:
                    del memo[half_copied]
        yield copied


@contextlib.contextmanager
def each_call(
    call: Call, convert: Callable[[torch.Tensor], torch.Tensor] | None = None
) -> Iterator[Iterator[Call]]:
    """Each call in turn, on one private copy, with the state that the user's generator gave it."""
    with _settings_kept(), private_copy(call, convert) as own, contextlib.ExitStack() as undo:
        steps = _steps(own, undo)
        is_single = own.given is None and not own.made_up
        yield steps if is_single or not convert else _converting(steps, own, convert, undo)


def seed_all(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def _steps(own: Call, undo: contextlib.ExitStack) -> Iterator[Call]:
    seed_all(0)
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
            yield own.alone(step.args, step.kwargs)
        seed_all(position + 1)  # the next inputs must not depend on what this call drew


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
    """The process-wide state that a run seeds, or that calls commonly change."""
    environment = dict(os.environ)
    with contextlib.ExitStack() as undo:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        try:
            yield
        finally:
            for name in set(os.environ) - set(environment):
                if not name.startswith(("TORCH", "TRITON")):  # the compiler notes its folders there
                    del os.environ[name]
            os.environ.update(environment)


def _copied_by_hand(tree: Any) -> dict[int, Any]:
    """A memo for deepcopy, which refuses a result of autograd and makes a view a plain tensor."""
    memo: dict[int, Any] = {}

    def copy_of(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in memo and not tensor.is_leaf:
            with torch.enable_grad():
                memo[id(tensor)] = tensor.detach().requires_grad_().clone()
        return copy.deepcopy(tensor, memo)

    for tensor in tensors(tree, "").values():
        base = tensor._base if type(tensor) is torch.Tensor else None
        if base is not None and hasattr(tensor, "_view_func") and id(tensor) not in memo:
            with torch.set_grad_enabled(not tensor.is_leaf):
                view = tensor._view_func(copy_of(base))
            if view is not None and (base.requires_grad == tensor.requires_grad):
                vars(view).update(vars(tensor))  # such as what mark_dynamic noted
                memo[id(tensor)] = view
        if not tensor.is_leaf:
            copy_of(tensor)
    return memo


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
