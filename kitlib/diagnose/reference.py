"""What eager does with a call: the standard that every route is held to."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from kitlib.diagnose import private, rounding
from kitlib.diagnose.differences import Difference, Yardstick
from kitlib.diagnose.portable.calls import Call
from kitlib.diagnose.portable.outcomes import Outcome, describe, observe
from kitlib.errors import KitError

# Eager raising one of these is a slip in the program, not behaviour for a route to match.
SLIPS = ("NameError", "UnboundLocalError", "AttributeError", "ImportError", "ModuleNotFoundError")
_RERUNS_IF_RANDOM = 8  # dropout on a few elements can repeat itself by chance
_EXTRA_SAMPLES = 3


class Reference:
    def __init__(self, call: Call) -> None:
        _require_callable(call)
        self.call = call
        self.eager, drew_random_numbers = self._seeded(0)
        if self.eager.raised and self.eager.raised.startswith(SLIPS):
            raise KitError(f"The function does not run in eager: {self.eager.raised}")
        self.exact = self._run(_in_float64, torch.Tensor.double)
        sizes = [rounding.typical_size(tensor) for tensor in call.arguments().values()]
        self.yardstick = Yardstick(max(sizes, default=0.0))
        self._sampled = False
        reruns = range(1, 1 + (_RERUNS_IF_RANDOM if drew_random_numbers else 1))
        changes = (self_difference(self.eager, self._seeded(seed)[0]) for seed in reruns)
        self.unrepeatable = next(filter(None, changes), None)
        self.yardstick.learn(self.eager, self.exact)

    def differences(self, actual: Outcome, expected: Outcome) -> list[Difference]:
        """How `actual` differs from `expected`, which is eager's outcome or a part of it."""
        compare = functools.partial(self.yardstick.compare, expected, actual, self.exact)
        found = compare()
        if not self._sampled and any(difference.wrong is not None for difference in found):
            self._sample_rounding()
            return compare()
        return found

    def _sample_rounding(self) -> None:
        """Eager can be exact by luck, so see how it rounds on inputs a last digit away."""
        self._sampled = True
        for seed in range(_EXTRA_SAMPLES):
            nudge = functools.partial(_nudged, seed=seed)
            exact = self._run(_in_float64, lambda tensor, nudge=nudge: nudge(tensor).double())
            self.yardstick.learn(self._run(convert=nudge), exact)

    def _seeded(self, seed: int) -> tuple[Outcome, bool]:
        state = torch.default_generator.manual_seed(seed).get_state()
        outcome = self._run()
        return outcome, not torch.equal(state, torch.get_rng_state())

    def _run(self, wrap: Callable[..., Any] = lambda fn: fn, convert: Any = None) -> Outcome:
        try:
            with torch.compiler.set_stance("force_eager"):  # parts of it may be compiled already
                return observe(self.call, wrap, convert)
        except Exception as error:
            raise KitError(
                f"Cannot copy the model and its inputs, or read its outputs: {describe(error)}"
            ) from error


def self_difference(first: Outcome, second: Outcome) -> str | None:
    """Why nothing can be held to these two eager runs, if they disagree."""
    if first.raised and second.raised:
        return None
    if first.raised or second.raised:
        change = "it raises only sometimes"
    elif found := Yardstick().compare(first, second):
        change = f"{found[0].where} changes from run to run"
    else:
        return None
    return f"the model differs from itself in eager: {change}. Is it random, or in training mode?"


def _require_callable(call: Call) -> None:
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


@private.intercepting
def _in_float64(operator: Any, args: Any, kwargs: Any) -> Any:
    """Converting the inputs is not enough: a model may cast, or make tensors of its own."""

    def widen(value: Any) -> Any:
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        return value.double() if torch.is_tensor(value) and value.is_floating_point() else value

    def widen_tensor(value: Any) -> Any:
        return widen(value) if torch.is_tensor(value) else value

    if operator is torch.ops.aten.view.dtype:
        raise TypeError("The bits of a float have no float64 counterpart.")
    result = operator(*private.tree_map(widen, args), **private.tree_map(widen, kwargs))
    return private.tree_map(widen_tensor, result)


def _nudged(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    steps = torch.randint(-2, 3, tensor.shape, generator=torch.Generator().manual_seed(seed))
    factor = 1 + steps.to(tensor.device).double() * torch.finfo(tensor.dtype).eps
    return (tensor.double() * factor).to(tensor.dtype)
