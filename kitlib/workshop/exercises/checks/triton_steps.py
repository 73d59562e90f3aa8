"""The checks of the Triton kernels. Each is judged by its accesses, its result and its types."""

import ast
import contextlib
import inspect
import itertools
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

from kitlib.errors import causes, why_unavailable
from kitlib.internals.triton import check_types_for_gpu
from kitlib.kernels.triton_runtime import launch
from kitlib.show.memory import AccessLog
from kitlib.workshop.exercises.checks.memory_access import NOT_A_KERNEL, race, stray_access, tracing
from kitlib.workshop.exercises.feedback import Feedback, Status, Wrong, require_same
from kitlib.workshop.exercises.learner_code import call

BLOCK = 16  # the largest that is tried
_SMALL = 4  # few enough lanes to draw
_MARGIN = 256  # elements around each array, so that a stray access is not taken for a neighbour's
_UNWRITTEN = -99.0
_MOST_SLOTS = 2**24


class Trial(NamedTuple):
    arrays: dict[str, torch.Tensor]  # "out" first, as the kernel finds it
    numbers: dict[str, float]
    block: int
    programs: int
    expected: torch.Tensor
    atomics: bool = False  # whether the kernel may use them
    only_last: bool = False  # the programs are too many to interpret, so only the last one runs

    def __str__(self) -> str:
        facts = [f"{name} = {value:g}" for name, value in self.numbers.items()]
        if "index" in self.arrays:
            facts.append(f"an {str(self.arrays['index'].dtype).removeprefix('torch.')} index")
        if self.only_last:
            facts.append(f"{self.programs} slots")
        return f"With {', '.join(facts)} and BLOCK = {self.block}:"


def _check(kernel: Any, trials: Iterable[Trial], drawn: Trial, does: str) -> Feedback:
    if not hasattr(kernel, "fn"):
        raise Wrong(NOT_A_KERNEL)
    count = 0
    for count, trial in enumerate(trials, 1):
        _try(kernel, trial, backwards=count % 2 == 0)
    _try(kernel, drawn, backwards=True)
    _require_compiles(kernel, drawn)
    message = (
        f"Your kernel {does} on {count} inputs, stays inside its arrays, and has no race.\n"
        f"This is what its programs do. {drawn}"
    )
    return Feedback(Status.PASSED, message, trace=_try(kernel, drawn, backwards=False))


def _try(kernel: Any, trial: Trial, backwards: bool) -> AccessLog:
    arrays = {name: _with_margins(array) for name, array in trial.arrays.items()}
    arguments = (*arrays.values(), *trial.numbers.values())
    order = range(trial.programs)
    if trial.only_last:
        order = order[-1:]
    elif backwards:
        order = order[::-1]
    with tracing(arrays, order) as trace:
        call(str(trial), launch, kernel, (len(order),), *arguments, BLOCK=trial.block)

    out, before = arrays["out"], trial.arrays["out"]
    inputs = {name: array for name, array in trial.arrays.items() if name != "out"}
    if trial.only_last:
        last = trial.programs - 1
        situation = f"{trial}\nSlot {last} is wrong. Do the masked lanes of index hold {last}?"
        require_same(situation, trial.expected[-1:], out[-1:], **inputs)
        return trace
    if not (before == _UNWRITTEN).all():
        inputs["before"] = before
    try:
        if problem := stray_access(trace) or race(trace) or _forbidden_access(trace, trial):
            raise Wrong(f"{trial}\n{problem}")
        situation = "\n".join([str(trial), *_likely_causes(kernel, trial, out)])
        require_same(situation, trial.expected, out, **inputs)
    except Wrong as wrong:
        wrong.trace = trace
        raise
    return trace


def _require_compiles(kernel: Any, trial: Trial) -> None:
    arguments = (*trial.arrays.values(), *trial.numbers.values())
    try:
        check_types_for_gpu(kernel, arguments, {"BLOCK": trial.block})
    except Exception as error:
        if why_unavailable(error):  # the interpreter's verdict stands
            return
        *_, reason = causes(error)
        raise Wrong(
            "The interpreter runs your kernel, but Triton cannot compile it for a GPU:\n"
            f"{getattr(reason, 'error_message', None) or reason}"
        ) from None


def _with_margins(array: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(array, (_MARGIN, _MARGIN))[_MARGIN:-_MARGIN]


def _forbidden_access(trace: AccessLog, trial: Trial) -> str | None:
    for access, line in trace.accesses.items():
        if access.verb != "loads" and access.array != "out":
            return f"Your kernel wrote to {access.array}, which belongs to its caller.\n{line}"
        if access.verb == "updates" and not trial.atomics:
            return f"Atomics land in any order on a GPU, which is what we are avoiding.\n{line}"
    return None


def _likely_causes(kernel: Any, trial: Trial, out: torch.Tensor) -> Iterator[str]:
    masked = trial.block - trial.numbers["n"]
    if masked > 0 and (out - trial.expected == masked).any():
        yield f"That is too much by {masked}, the number of masked lanes. What do those hold?"
    if out.isnan().any():
        yield "A lane that is masked off holds rubbish, here NaN, unless the load has other=."
    if (out == _UNWRITTEN).any():
        yield f"{_UNWRITTEN:g} is what out held before. Your kernel must store over it."
    if any(isinstance(node, ast.BoolOp | ast.If | ast.IfExp) for node in _syntax(kernel)):
        yield "`and`, `or` and `if` do not work lane by lane. Use &, | and tl.where for a block."


def _syntax(kernel: Any) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kernel.fn))))


def _large_numbers(kernel: Any, names: dict[str, int]) -> list[int]:
    """The values of the kernel's expressions that need only these names, such as `BLOCK * 100`."""
    values = []
    for node in _syntax(kernel):
        if isinstance(node, ast.Constant | ast.BinOp):
            with contextlib.suppress(NameError, ArithmeticError, TypeError):
                values.append(eval(ast.unparse(node), {"__builtins__": {}}, names))
    return sorted({v for v in values if isinstance(v, int) and _SMALL < v <= _MOST_SLOTS})


def _values(n: int, seed: int) -> torch.Tensor:
    """Quarters of either sign, never zero. Their sums are exact in any order."""
    random = torch.Generator().manual_seed(seed)
    signs = torch.randint(2, (n,), generator=random) * 2 - 1
    return signs * torch.randint(1, 40, (n,), generator=random) / 4


def _lengths() -> Iterator[tuple[int, int]]:
    """Each n that fits a block, and that block. Smallest first, but 0 is hard to learn from."""
    yield from ((n, _SMALL) for n in (1, 2, 3, 4, 0))
    yield from ((n, BLOCK) for n in (7, BLOCK - 1, BLOCK))


def _indexed(kernel: Any, make: Callable[[torch.Tensor, int, int, int], Trial]) -> Iterator[Trial]:
    """Trials for each length, few slots and many, and both dtypes."""
    for seed, ((n, block), slots) in enumerate(itertools.product(_lengths(), (1, 2, 3, 6))):
        index = torch.randint(slots, (n,), generator=torch.Generator().manual_seed(seed))
        yield make(index.to(torch.int32 if seed % 3 else torch.int64), slots, block, seed)
    yield make(torch.tensor([BLOCK + 1, 0, BLOCK + 1]), BLOCK + 2, _SMALL, 0)
    # A filler such as 999 is no slot until there are 1000 of them.
    for filler in _large_numbers(kernel, {"n": 1, "BLOCK": _SMALL}):
        yield make(torch.tensor([0]), filler + 1, _SMALL, 0)._replace(only_last=True)


def _check_by_blocks(kernel: Any, trial: Callable[[int, int], Trial], does: str) -> Feedback:
    """For a kernel whose programs each take their own block of `n` elements."""
    sizes = [(n, _SMALL) for n in range(1, 14)] + [(n, BLOCK) for n in (1, BLOCK, 2 * BLOCK + 5)]
    return _check(kernel, itertools.starmap(trial, sizes), trial(10, _SMALL), does)


def _mapped(function: Callable[[torch.Tensor], torch.Tensor], n: int, block: int) -> Trial:
    x, out = _values(n, n), torch.full((n,), _UNWRITTEN)
    return Trial({"out": out, "x": x}, {"n": n}, block, math.ceil(n / block), function(x))


def check_double(kernel: Any) -> Feedback:
    return _check_by_blocks(kernel, partial(_mapped, lambda x: 2 * x), "doubles x")


def check_flip(kernel: Any) -> Feedback:
    return _check_by_blocks(kernel, partial(_mapped, lambda x: x.flip(0)), "reverses x")


def check_total(kernel: Any) -> Feedback:
    def trial(n: int, block: int) -> Trial:
        arrays = {"out": torch.zeros(1), "x": _values(n, n)}
        total = arrays["x"].sum().reshape(1)
        return Trial(arrays, {"n": n}, block, math.ceil(n / block), total, atomics=True)

    return _check_by_blocks(kernel, trial, "sums x")


def check_sum(kernel: Any) -> Feedback:
    def trial(n: int, block: int) -> Trial:
        x, out = _values(n, n), torch.full((1,), _UNWRITTEN)
        return Trial({"out": out, "x": x}, {"n": n}, block, 1, x.sum().reshape(1))

    return _check(kernel, itertools.starmap(trial, _lengths()), trial(3, _SMALL), "sums x")


def check_count(kernel: Any) -> Feedback:
    def trial(index: torch.Tensor, slots: int, block: int, _: int) -> Trial:
        arrays = {"out": torch.full((slots,), _UNWRITTEN), "index": index}
        counts = index.bincount(minlength=slots).float()
        return Trial(arrays, {"n": len(index)}, block, slots, counts)

    drawn = trial(torch.tensor([2, 2, 0]), 3, _SMALL, 0)
    return _check(kernel, _indexed(kernel, trial), drawn, "counts each slot")


def check_kernel(kernel: Any) -> Feedback:
    def trial(index: torch.Tensor, slots: int, block: int, seed: int) -> Trial:
        x, source = _values(slots, seed), _values(len(index), seed + 100)
        alpha = (1.0, -2.0, 0.5, 3.0, 1.0)[seed % 5]
        expected = x.index_add(0, index, source, alpha=alpha)
        arrays = {"out": x, "index": index, "source": source}
        return Trial(arrays, {"n": len(index), "alpha": alpha}, block, slots, expected)

    drawn = trial(torch.tensor([2, 2, 0], dtype=torch.int32), 3, _SMALL, 0)
    return _check(kernel, _indexed(kernel, trial), drawn, "matches index_add")
