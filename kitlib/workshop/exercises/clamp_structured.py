"""Exercises of 05_clamp_structured."""

import itertools
import random
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kitlib.workshop.exercises.checks import structured_operator
from kitlib.workshop.exercises.checks.examples import agrees_with
from kitlib.workshop.exercises.feedback import Wrong, describe
from kitlib.workshop.exercises.kinds import FindIt, Predict, WriteTheFix, WriteTheTest
from kitlib.workshop.exercises.learner_code import call

_DTYPES = (torch.float32, torch.int64, torch.float64, torch.float16, torch.uint8, torch.int8)
_RARER_DTYPES = (torch.bfloat16, torch.int32, torch.int16)
_NAMES = ("x", "lo", "hi", "out")
Call = tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None, torch.Tensor | None]


class _WithoutClamp(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name.startswith(("clamp", "clip", "maximum", "minimum")):
            raise Wrong(f"Work it out from shapes and dtypes: calling {name} is what we replace.")
        return func(*args, **(kwargs or {}))


def _calls() -> Iterator[Call]:
    """Smallest first: shapes, then dtypes, then out=, then all of them at once."""

    def ones(*shapes: Any, dtypes: Any = (torch.float32,) * 4) -> Any:
        pairs = zip(shapes, dtypes, strict=True)
        return tuple(torch.ones(s, dtype=d) if s and d else None for s, d in pairs)

    shapes = [[2], [1], [3], [2, 1]]
    for x, hi, lo in itertools.product(shapes, [None, *shapes], [*shapes, None]):
        yield ones(x, lo, hi, None)
    for out in (None, *_DTYPES[:3]):
        for dtype, upper, lower in itertools.product(_DTYPES, [None, *_DTYPES], [*_DTYPES, None]):
            yield ones([1], [1], [1], [1], dtypes=(dtype, lower, upper, out))
    for four in itertools.product(shapes, shapes, [None, [3, 1, 1]], [[0], *shapes]):
        yield ones(*four)
    chance = random.Random(0)
    shapes += [[0], [1, 1], [2, 2], [3, 1, 2]]
    for _ in range(500):
        dtypes = [chance.choice(_DTYPES + _RARER_DTYPES) for _ in range(3)]
        dtypes.append(chance.choice((*_DTYPES, *_RARER_DTYPES, torch.bool)))
        others = [chance.choice([None, None, *shapes]) for _ in range(3)]
        yield ones(chance.choice(shapes), *others, dtypes=dtypes)


def _spell(shape: Any, dtype: Any) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"


def _outcome(meta: Callable[..., Any], *args: Any) -> str:
    """The shape and dtype, or "an error"."""
    try:
        answer = meta(*args)
    except RuntimeError as error:
        if isinstance(error, NotImplementedError):
            raise
        return f"an error ({describe(error)})"
    if not isinstance(answer, tuple) or len(answer) != 2 or not isinstance(answer[1], torch.dtype):
        raise Wrong(f"Return a pair, (shape, dtype). You returned {answer!r}.")
    return _spell(*answer)


def _by_torch(x: Any, lo: Any, hi: Any, out: Any) -> tuple[torch.Size, torch.dtype]:
    with warnings.catch_warnings(action="ignore"):  # that out is resized
        result = torch.clamp(x, lo, hi) if out is None else torch.clamp(x, lo, hi, out=out)
    return result.shape, result.dtype


def check_meta(meta: Callable[..., Any]) -> str:
    tried = 0
    for tensors in _calls():
        given = zip(_NAMES, tensors, strict=True)
        situation = "With " + ", ".join(
            f"{name} = {'None' if t is None else _spell(t.shape, t.dtype)}" for name, t in given
        )
        without_data = [None if t is None else t.to("meta") for t in tensors]
        expected = _outcome(_by_torch, *tensors)
        with _WithoutClamp():
            yours = call(situation, _outcome, meta, *without_data)
        if expected.partition(" (")[0] != yours.partition(" (")[0]:
            raise Wrong(f"{situation}\n  expected: {expected}\n  yours:    {yours}")
        tried += 1
    return f"Your meta function agrees with torch.clamp on {tried} calls, errors included."


def _clamp(
    fault: str | None,
    x: torch.Tensor,
    lo: torch.Tensor | None = None,
    hi: torch.Tensor | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """torch.clamp with one fault."""
    result = torch.clamp(x, lo, hi)
    if fault == "dtype":
        result = result.to(x.dtype)
    elif fault == "nan":
        result = torch.where(result.isnan(), x, result)
    elif fault == "order" and lo is not None and hi is not None:
        result = x.clamp(max=hi).clamp(min=lo)
    if out is None:
        return result
    if fault != "cast":
        torch.clamp(x, lo, hi, out=torch.empty(0, dtype=out.dtype))  # for torch's own error
    return out.resize_(result.shape).copy_(result)


def _at_least(x: torch.Tensor, lo: torch.Tensor) -> torch.Tensor:
    return x.clamp(min=lo)


def _bounded() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    yield torch.tensor([0, 1, 2]), torch.tensor([0.5, 0.5, torch.nan])
    yield torch.tensor([torch.nan, -torch.inf, 3.0]), torch.tensor([1.0, -2.0, -torch.inf])
    yield torch.tensor([[-1], [5]]), torch.tensor([0, 7])


EXERCISES = (
    WriteTheFix(
        number="5.0",
        marked=False,
        answer="at_least",
        checker=agrees_with(_at_least, _bounded),
        hints=(
            "Start with torch.where(x < lo, lo, x), and see which value is marked.",
            "x < lo is false when either is NaN, and a NaN in either must come through.",
            "Return torch.where((x < lo) | lo.isnan(), lo, x).",
        ),
    ),
    Predict(
        number="5.1",
        right="c",
        explanations={
            "a": "That is today's answer. On 1.11.0 the result had to have x's dtype.",
            "b": "It would have been a silent error. But one check stood in its way.",
            "c": "The result had to be int64, like x. The computation was promoted to "
            "float32, and the safe-casting check refused to put the one in the other.",
            "d": "No step rounds. A cast from float to int would truncate, if it were allowed.",
        },
        hints=(
            "What dtype must the result have, and what dtype does the computation have?",
            "The result is int64. int64 with float32 promotes to float32.",
            "What does torch.add(floats, floats, out=ints) do?",
        ),
    ),
    WriteTheFix(
        number="5.2",
        answer="clamp_meta",
        checker=check_meta,
        hints=(
            "Collect x and the bounds that are not None. Shape and dtype both come from them all.",
            "torch.broadcast_shapes raises by itself. Fold torch.promote_types over the dtypes. "
            "You raise two errors: for no bound at all, and for an out that cannot hold it.",
            "If out is given: raise RuntimeError unless torch.can_cast(dtype, out.dtype), and "
            "return out.dtype in place of dtype.",
        ),
    ),
    WriteTheTest(
        number="5.3",
        answer="test_clamp",
        fixed=partial(_clamp, None),
        faults={
            "gives the result x's dtype (the original bug)": partial(_clamp, "dtype"),
            "ignores a NaN bound": partial(_clamp, "nan"),
            "lets lo win when lo > hi": partial(_clamp, "order"),
            "truncates into an integer out, where it should raise": partial(_clamp, "cast"),
        },
        hints=(
            "Try mixed dtypes, a NaN bound, bounds that cross, and an integer out.",
            "torch.equal ignores dtypes, so assert on .dtype too. NaN never equals NaN, so "
            "use .isnan().",
            "For the error: call clamp with an integer out inside try, and raise AssertionError "
            "in the else branch. A test that merely allows an error checks nothing.",
        ),
    ),
    WriteTheFix(
        number="5.4",
        answer="CLAMP_YAML",
        edition=2,
        checker=structured_operator.check_entries,
        hints=(
            "Each of the two entries has two lines: func, and structured_delegate.",
            "Both take self and min, and neither takes out. The in-place one is named my_clamp_, "
            "and both its self and its result are Tensor(a!).",
            "One is `- func: my_clamp(Tensor self, Tensor min) -> Tensor`, and the other "
            "`- func: my_clamp_(Tensor(a!) self, Tensor min) -> Tensor(a!)`. Under each, "
            "indented by two spaces, goes `structured_delegate: my_clamp.out`.",
        ),
    ),
    WriteTheFix(
        number="5.5",
        answer="CLAMP_KERNEL",
        edition=2,
        checker=structured_operator.check_kernel,
        hints=(
            "Your Python meta function promoted, cast to the output, and refused an unsafe cast. "
            "Each of those is one switch.",
            "Three of the four switches are wanted. In the impl, x < lo is false when lo is NaN, "
            "so a NaN bound needs a test of its own.",
            "Switch on promote_inputs_to_common_dtype, cast_common_dtype_to_outputs and "
            "enforce_safe_casting_to_output. In the impl: return (x < lo || _isnan(lo)) ? lo : x;",
        ),
    ),
    FindIt(
        number="5.6",
        right="clamp.Tensor functional",
        wanted="The answer is one operator with its overload, as the dispatcher names it.",
        evidence={
            "clamp.Tensor functional": "That is the functional variant. It makes a result of x's "
            "dtype before it looks at the bounds, and the out= variant can only fill that.",
            "clamp.Tensor_out out out=": "The error is raised there, but rightly: it was handed "
            "an int64 tensor to fill. Give it a float32 one, and the answer is right. So who "
            "made the int64 one?",
            "clamp_.Tensor clamp_ inplace in-place": "That does raise for an int64 x, and still "
            "does today: x cannot hold 0.5. Nor does the failing call go through it.",
            "clamp clamp.default clamp.out": "That overload takes numbers as "
            "bounds. Ours is a tensor, so the call goes to another one.",
            "clamp_min clamp_min.Tensor maximum": "The failing call never reaches that operator.",
            "meta": "1.11.0 had no meta variant, which is a gap. But the failing call is on the "
            "CPU, and never asks for one.",
            "empty empty.memory_format": "That makes the tensor it is asked for. Who asked?",
        },
        hints=(
            "Find a call that is nearly the failing one, and that works. Try each variant.",
            "With out=torch.empty(0), the same x and lo give the right answer. So the arithmetic "
            "and the promotion are sound. What does the failing call do that this one does not?",
            'It must make its own result. show.native_functions("clamp.Tensor", "clamp_.Tensor", '
            '"clamp.Tensor_out") shows which of those three has no tensor to write to.',
        ),
    ),
    FindIt(
        number="5.7",
        edition=4,
        right="type_casts type_casts.inner",
        wanted="The answer is one Python function of PyTorch, at the top level of its file.",
        around="decompositions _decomp",
        evidence={
            "type_casts type_casts.inner": "It chooses the dtype from the first argument alone, "
            "and casts the others to that before the decomposition sees them.",
            "clamp clamp.Tensor": "That is the step that goes wrong. It has two "
            "decompositions, and this backend uses Inductor's. Stop in that one, and print the "
            "bound: it is wrong already. Who called it?",
            "clamp_min clamp_max maximum minimum": "That is right for the inputs that it is given. "
            "Look at the step before it in the graph.",
            "inner": "Many functions have that name. Name the one that this one is defined in.",
            "pw_cast_for_opmath pw_cast_for_opmath_non_tensor_args": "You are close. That is only "
            "another function with some arguments filled in.",
            "elementwise_dtypes": "That answers rightly for the arguments that it is given. Are "
            "those all that it should be given?",
            "increase_prec decrease_prec convert_element_type _to_copy": "That casts to the dtype "
            "that it is told to. Who chose the dtype?",
            "decompositions decomposition _decomp": "The fault is in there. Name the one function.",
        },
        hints=(
            "Find the first backend that is wrong, and compare its graph with the one before.",
            "The wrong graph has a cast that the program never asked for. Search for the "
            "decomposition of the operator that follows it.",
            "That decomposition is sound. Stop in it, print the stack, and read its caller.",
        ),
    ),
)
