"""The ways in which one outcome can differ from another."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch

from kitlib.compare import rounding
from kitlib.compare.rounding import Tolerance
from kitlib.programs.outcomes import Outcome, outputs_of

Kind = Literal[
    "raising",
    "structure",
    "shape",
    "dtype",
    "values",
    "mutation",
    "aliasing",
    "gradient",
    "state",
    "type",
    "strides",
    "signs",
]


@dataclass(frozen=True)
class Difference:
    kind: Kind
    where: str  # such as "output['logits']" or "args[0]"
    detail: str
    expected: torch.Tensor | None = field(default=None, repr=False, compare=False)
    actual: torch.Tensor | None = field(default=None, repr=False, compare=False)
    wrong: torch.Tensor | None = field(default=None, repr=False, compare=False)  # a bool mask
    tolerance: Tolerance = field(default_factory=Tolerance, repr=False, compare=False)
    other: str | None = None  # for aliasing, the second tensor
    call: int = 1  # which of several calls

    def __str__(self) -> str:
        subject = self.kind if self.kind == "raising" else f"{self.kind} of {self.where}"
        return f"{subject}: {self.detail}"

    def at(self, wrong: torch.Tensor) -> "Difference":
        """The same difference, in only these elements."""
        assert self.expected is not None and self.actual is not None
        return replace(self, wrong=wrong, detail=_locate(self.expected, self.actual, wrong))

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"kind": self.kind, "where": self.where, "detail": self.detail}
        if self.wrong is not None:
            data |= {"wrong": int(self.wrong.sum()), "elements": self.wrong.numel()}
        return data


def measured(outcome: Outcome) -> dict[tuple[Kind, str], Any]:
    """Every value that an outcome holds, by the kind of difference that it would be."""
    groups: dict[Kind, dict[str, Any]] = {
        "values": {path: _as_tensor(leaf) for path, leaf in outcome.outputs.items()},
        "mutation": outcome.after,
        "gradient": outcome.gradients,
        "state": {path: _as_tensor(leaf) for path, leaf in outcome.state.items()},
    }
    return {(kind, path): leaf for kind, group in groups.items() for path, leaf in group.items()}


class Comparator:
    """Compares outcomes, allowing each tensor the worst rounding that it has been shown."""

    def __init__(self, input_size: float = 1.0, fixed: Tolerance | None = None) -> None:
        self._input_size, self._fixed = input_size, fixed
        self._errors: dict[tuple[int, Kind, str], float] = {}
        self._margin = rounding.MARGIN

    def unforgiving(self) -> "Comparator":
        """One that allows an element only its own last digits."""
        other = copy.copy(self)
        other._input_size, other._margin = 0.0, 0
        return other

    def learn(self, eager: Outcome, exact: Outcome) -> None:
        """Take note of how far a run is from the same run in float64."""
        for number, (run, precise_run) in enumerate(zip(eager.calls, exact.calls, strict=False), 1):
            precise = measured(precise_run)
            for key, leaf in measured(run).items():
                if same_shape(leaf, precise.get(key)):
                    error = rounding.rounding_error(leaf, precise[key])
                    self._errors[number, *key] = max(error, self._errors.get((number, *key), 0.0))

    def compare(
        self, expected: Outcome, actual: Outcome, exact: Outcome | None = None
    ) -> list[Difference]:
        """A value that is close to `exact` is right too. A call that raised has no differences."""
        precise = dict(enumerate(exact.calls if exact else (), 1))
        return [
            replace(difference, call=number)
            for number, (want, got) in enumerate(zip(expected.calls, actual.calls, strict=False), 1)
            if not got.raised
            for difference in self._compare_call(number, want, got, precise.get(number, Outcome()))
        ]

    def _compare_call(
        self, number: int, expected: Outcome, actual: Outcome, exact: Outcome
    ) -> list[Difference]:
        if expected.raised:
            detail = f"it returns, where eager raises {expected.raised}"
            return [Difference("raising", "the call", detail)]
        if not expected.types:  # written by hand, where a number may stand for a 0-dim tensor
            expected = _with_floats_like(expected, actual)
            actual = _with_floats_like(actual, expected)
        # An input that only one side wrote to still has its first value on the other.
        want = {("mutation", p): t for p, t in actual.before.items()} | measured(expected)
        got = {("mutation", p): t for p, t in expected.before.items()} | measured(actual)
        precise = measured(exact)
        found = []
        for key in {**measured(expected), **measured(actual)}:
            if key in got and key in want:
                error = self._errors.get((number, *key), 0.0)
                if leaf := self._compare_leaf(key, want[key], got[key], precise.get(key), error):
                    found.append(leaf)
            elif key[0] == "state":
                now, then = (_brief(x[key]) if key in x else "unchanged" for x in (got, want))
                found.append(Difference("state", key[1], f"{now}, expected {then}"))
            else:
                detail = "missing" if key in want else "not expected"
                kind: Kind = "gradient" if key[0] == "gradient" else "structure"
                found.append(Difference(kind, key[1], detail))
        found += _compare_aliases(expected, actual)
        return found or [*_compare_types(expected, actual), *_compare_fine_points(expected, actual)]

    def _compare_leaf(
        self, key: tuple[Kind, str], expected: Any, actual: Any, exact: Any, error: float
    ) -> Difference | None:
        kind, where = key
        if not (torch.is_tensor(expected) and torch.is_tensor(actual)):
            if type(expected) is type(actual) and expected == actual:
                return None
            kind = "structure" if kind == "values" else kind
            return Difference(kind, where, f"{_brief(actual)}, expected {_brief(expected)}")
        layouts: dict[Kind, tuple[Any, Any]] = {
            "shape": (list(actual.shape), list(expected.shape)),
            "dtype": (actual.dtype, expected.dtype),
        }
        for name, (got, want) in layouts.items():
            if got != want:
                kind = name if kind == "values" else kind
                return Difference(kind, where, f"{got}, expected {want}", expected, actual)
        allowed = self._fixed or rounding.tolerance(expected, error, self._input_size, self._margin)
        wrong = rounding.outside(actual, expected, allowed)
        if wrong.any() and same_shape(expected, exact):
            wrong &= rounding.outside(actual, exact.to(expected.dtype), allowed)
        if wrong.count_nonzero() <= allowed.flips:
            return None
        detail = _locate(expected, actual, wrong)
        return Difference(kind, where, detail, expected, actual, wrong, allowed)


def first_difference(
    expected: Any, actual: Any, *, exact: bool = False, tolerance: float | None = None
) -> Difference | None:
    """Compare two results, each a tensor or a tree of them, in structure, shape, dtype and values.

    Floats may differ in their last digits, or not at all if `exact`, or by a `tolerance` that is
    both relative and absolute. A NaN equals a NaN.
    """
    tolerance = 0.0 if exact else tolerance
    fixed = None if tolerance is None else Tolerance(tolerance, tolerance)
    want, got = (Outcome(outputs_of(result)) for result in (expected, actual))
    return next(iter(Comparator(fixed=fixed).compare(want, got)), None)


def _compare_aliases(expected: Outcome, actual: Outcome) -> Iterator[Difference]:
    want, got = ({tuple(pair) for pair in side.aliases} for side in (expected, actual))
    for where, other in sorted(want ^ got):
        detail = (
            f"shares memory with {other}, and in eager does not"
            if (where, other) in got
            else f"shares no memory with {other}, and in eager does"
        )
        yield Difference("aliasing", where, detail, other=other)


def _compare_types(expected: Outcome, actual: Outcome) -> Iterator[Difference]:
    for where, want in expected.types.items():
        if (got := actual.types.get(where, want)) != want:
            yield Difference("type", where, f"{got}, expected {want}")


def _compare_fine_points(expected: Outcome, actual: Outcome) -> Iterator[Difference]:
    """Strides and the signs of zeros, if they were asked for."""
    for where, want in expected.outputs.items():
        got: Any = actual.outputs.get(where)
        if not same_shape(want, got):
            continue
        ours, theirs = expected.strides.get(where, []), actual.strides.get(where, [])
        # The stride of a dimension with one element, or of an empty tensor, addresses nothing.
        if want.numel() and any(
            size > 1 and a != b for size, a, b in zip(want.shape, ours, theirs, strict=False)
        ):
            yield Difference("strides", where, f"{tuple(theirs)}, expected {tuple(ours)}")
        if expected.signs and want.is_floating_point():
            a, b = want.double(), got.double()
            if (wrong := (a == 0) & (b == 0) & (a.signbit() != b.signbit())).any():
                yield Difference("signs", where, _locate(want, got, wrong), want, got)


def _locate(expected: torch.Tensor, actual: torch.Tensor, wrong: torch.Tensor) -> str:
    if wrong.dim() == 0:
        return f"{_number(actual, expected)}, expected {_number(expected, actual)}"
    positions = wrong.flatten().nonzero()[:, 0]
    got, want = (rounding.elements_at(tensor, positions) for tensor in (actual, expected))
    gap = (got - want).abs().nan_to_num(nan=torch.inf, posinf=torch.inf)
    worst = torch.unravel_index(positions[gap.argmax()], wrong.shape)
    at = tuple(int(index) for index in worst)
    return (
        f"{len(positions):,} of {wrong.numel():,} wrong; the worst, at {list(at)}, is "
        f"{_number(actual[at], expected[at])}, expected {_number(expected[at], actual[at])}"
    )


def _number(value: torch.Tensor, other: torch.Tensor) -> str:
    """Four digits, which machines agree on, or as many as tell it from `other`."""
    a, b = value.item(), other.item()
    if isinstance(a, int):
        return str(a)
    digits = next((n for n in range(4, 17) if f"{a:.{n}g}" != f"{b:.{n}g}"), 17)
    return f"{a:.{digits}g}"


def _as_tensor(leaf: Any) -> Any:
    if not isinstance(leaf, float | complex):
        return leaf
    dtype = torch.float64 if isinstance(leaf, float) else torch.complex128
    return torch.tensor(leaf, dtype=dtype, device="cpu")


def _with_floats_like(outcome: Outcome, other: Outcome) -> Outcome:
    """Each Python float among the outputs takes the dtype of a float tensor in its place."""
    outputs = dict(outcome.outputs)
    for path, leaf in other.outputs.items():
        is_float_tensor = torch.is_tensor(leaf) and leaf.is_floating_point()
        if is_float_tensor and isinstance(outputs.get(path), float):
            outputs[path] = leaf.new_tensor(outputs[path])
    return replace(outcome, outputs=outputs)


def same_shape(a: Any, b: Any) -> bool:
    return torch.is_tensor(a) and torch.is_tensor(b) and a.shape == b.shape


def _brief(leaf: Any) -> str:
    if torch.is_tensor(leaf):
        return "a tensor" if leaf.dim() else f"a tensor or float of {leaf.item():.4g}"
    return repr(leaf)[:80]
