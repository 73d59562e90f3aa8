"""The ATen operators that eager runs for a call."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from kitlib.internals.tensors import intercepting
from kitlib.programs.calls import Call
from kitlib.programs.outcomes import observe

T = TypeVar("T")


def operators_run(call: Call, describe: Callable[[Any, Any, Any], T]) -> list[T]:
    """`describe(operator, args, kwargs)` of each, in order. Their tensors are too large to keep."""
    found = []

    def note(operator: Any, args: Any, kwargs: Any) -> Any:
        found.append(describe(operator, args, kwargs))
        return operator(*args, **kwargs)

    with torch.compiler.set_stance("force_eager"):
        observe(call, intercepting(note))
    return found
