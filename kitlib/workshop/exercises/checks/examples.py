"""Check a small function by comparing it with a reference on a list of examples."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch

from kitlib.workshop.exercises.feedback import Feedback, Status, Wrong, require_same
from kitlib.workshop.exercises.learner_code import call


def agrees_with(
    reference: Callable[..., torch.Tensor], examples: Callable[[], Iterable[tuple[Any, ...]]]
) -> Callable[[Callable[..., Any]], Feedback]:
    """A checker that draws the first example that goes wrong, or else the first of all."""
    names = list(inspect.signature(reference).parameters)

    def check(answer: Callable[..., Any]) -> Feedback:
        tried = []
        for example in examples():
            inputs = dict(zip(names, example, strict=True))
            situation = "With " + ", ".join(f"{k} = {v.tolist()}" for k, v in inputs.items()) + ":"
            yours = _as_tensor(call(situation, answer, *(value.clone() for value in example)))
            expected = reference(*example)
            require_same("Your function is wrong on this input:", expected, yours, **inputs)
            tried.append(inputs | {"expected": expected, "yours": yours})
        message = f"Your function is right on {len(tried)} inputs. This is the first."
        return Feedback(Status.PASSED, message, tried[0])

    return check


def _as_tensor(result: Any) -> torch.Tensor:
    if result is None:
        raise Wrong("Your function returned None. Is a `return` missing?")
    try:
        return torch.as_tensor(result)
    except (TypeError, ValueError, RuntimeError):
        kind = type(result).__name__
        raise Wrong(f"Return a tensor or a list of numbers. This {kind} is neither.") from None
