"""Find the elements of a result that come from memory which nothing wrote to.

Such memory may hold the same twice by chance, so two plain runs cannot tell. Here eager runs a few
times, and whatever `torch.empty` and its relatives return is filled with other numbers each time.
"""

from collections.abc import Callable
from typing import Any

from kitlib.compare.left_out import LeftOut
from kitlib.internals.tensors import intercepting
from kitlib.programs.outcomes import Outcome
from kitlib.programs.snapshots import is_dense

# For each run: what a float is filled with, and what any other number is.
_FILLINGS = ((float("nan"), 0), (100.0, 1), (-100.0, 100))


def uninitialised_parts(eager: Outcome, run: Callable[[Any], Outcome]) -> LeftOut:
    """`run(decorator)` runs the call in eager, with its function decorated."""
    parts, outcomes = LeftOut(), []
    for numbers in _FILLINGS:
        filler = _Filler(*numbers)
        outcomes.append(run(intercepting(filler.run_operator)))
        if not filler.was_used or not eager.lines_up_with(outcomes[-1]):
            break
        parts.add_changes(outcomes[0], outcomes[-1], by_element=True)
    return parts


class _Filler:
    def __init__(self, for_floats: float, for_others: int) -> None:
        self._for_floats, self._for_others = for_floats, for_others
        self.was_used = False

    def run_operator(self, operator: Any, args: Any, kwargs: Any) -> Any:
        result = operator(*args, **kwargs)
        is_new = operator.__name__.startswith(("empty", "new_empty"))
        if is_new and is_dense(result) and result.numel() and not result.is_quantized:
            self.was_used = True
            result.fill_(self._for_floats if result.is_floating_point() else self._for_others)
        return result
