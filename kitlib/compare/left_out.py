"""The parts of eager's outcome that a route cannot be held to, such as a noted time."""

from dataclasses import replace
from enum import Enum
from typing import Any, NamedTuple

import torch

from kitlib.compare.differences import Comparator, same_shape
from kitlib.programs.outcomes import Outcome
from kitlib.programs.snapshots import identical

# The fields of an Outcome that map paths to what was seen there.
FIELDS = ("outputs", "after", "gradients", "state", "types", "strides")
_RESULTS = ("outputs", "after", "gradients")
_ABSENT: Any = object()


class Part(NamedTuple):
    call: int  # counted from 0
    field: str
    path: str


class Extent(Enum):
    VALUE = "its value: its class, shape and dtype are still compared"
    WHOLE = "everything about it, and whether it is there"


class LeftOut:
    """For each part, how much of it is left out. A bool mask stands for those elements alone."""

    def __init__(self, parts: dict[Part, Extent | torch.Tensor] | None = None) -> None:
        self.parts = dict(parts or {})

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __or__(self, other: "LeftOut") -> "LeftOut":
        both = LeftOut(self.parts)
        for part, extent in other.parts.items():
            both.add(part, extent)
        return both

    @property
    def names(self) -> tuple[str, ...]:
        names = []
        for part, extent in self.parts.items():
            name = f"the gradient of {part.path}" if part.field == "gradients" else part.path
            if isinstance(extent, torch.Tensor) and not extent.all():
                name = f"{int(extent.sum()):,} elements of {name}"
            names.append(name)
        return tuple(dict.fromkeys(names))

    def add(self, part: Part, extent: Extent | torch.Tensor) -> None:
        known = self.parts.get(part, extent)
        if isinstance(known, torch.Tensor) and isinstance(extent, torch.Tensor):
            self.parts[part] = known | extent if known.shape == extent.shape else Extent.WHOLE
        else:
            is_whole = known is Extent.WHOLE or extent is Extent.WHOLE
            self.parts[part] = Extent.WHOLE if is_whole else Extent.VALUE

    def add_changes(self, first: Outcome, second: Outcome, *, by_element: bool = False) -> None:
        """Leave out whatever else differs between these two runs of eager."""
        second = self.hidden_in(second, first)
        for number, (one, other) in enumerate(zip(first.calls, second.calls, strict=True)):
            for field in FIELDS:
                ours, theirs = getattr(one, field), getattr(other, field)
                for path in {**ours, **theirs}:
                    change = _change(ours.get(path, _ABSENT), theirs.get(path, _ABSENT))
                    if change is None:
                        continue
                    if isinstance(change, torch.Tensor) and by_element:
                        self.add(Part(number, field, path), change)
                        continue
                    # It may repeat itself by chance in another call, as may some of its elements.
                    extent = change if isinstance(change, Extent) else Extent.VALUE
                    for each in range(len(first.calls)):
                        self.add(Part(each, field, path), extent)

    def hidden_in(self, actual: Outcome, expected: Outcome) -> Outcome:
        """`actual`, with each part that is left out taken from `expected`, so that it agrees."""
        calls = actual.calls
        for number, (want, got) in enumerate(zip(expected.calls, calls, strict=False)):
            if self.parts and not (want.raised or got.raised):
                calls[number] = self._hidden_in_call(number, got, want)
        return replace(calls[0], later=calls[1:])

    def leaves_nothing(self, eager: Outcome) -> bool:
        """Is so much left out that an ok would mean nothing?

        If a result is left out, another tensor must remain. If only state is, any value will do.
        """
        if not self.parts:
            return False
        lost_a_result = any(part.field in _RESULTS for part in self.parts)
        for number, call in enumerate(eager.calls):
            for field in _RESULTS if lost_a_result else (*_RESULTS, "state"):
                for path, value in getattr(call, field).items():
                    extent = self.parts.get(Part(number, field, path))
                    is_partly_kept = isinstance(extent, torch.Tensor) and not extent.all()
                    counts = torch.is_tensor(value) if lost_a_result else value is not None
                    if counts and (extent is None or is_partly_kept):
                        return False
        return True

    def _hidden_in_call(self, number: int, actual: Outcome, expected: Outcome) -> Outcome:
        fields = {field: dict(getattr(actual, field)) for field in FIELDS}
        parts = {part: extent for part, extent in self.parts.items() if part.call == number}
        for (_, field, path), extent in parts.items():
            want = getattr(expected, field).get(path, _ABSENT)
            value = _hidden(fields[field].pop(path, _ABSENT), want, extent)
            if value is not _ABSENT:
                fields[field][path] = value
        # A container whose keys change, such as a log by the time, has new ones in every run.
        changing = tuple(f"{part.path}[" for part in parts)
        for field, seen in fields.items():
            for path in seen.keys() - getattr(expected, field).keys():
                if path.startswith(changing):
                    del seen[path]
        whole = {part.path for part, extent in parts.items() if extent is Extent.WHOLE}
        aliases = [pair for pair in actual.aliases if whole.isdisjoint(pair)]
        aliases += [pair for pair in expected.aliases if not whole.isdisjoint(pair)]
        return replace(actual, aliases=aliases, **fields)  # type: ignore[arg-type]


def _change(a: Any, b: Any) -> Extent | torch.Tensor | None:
    """How much differs: nothing, these elements of a tensor, the value, or more than that."""
    if identical(a, b):
        return None
    if not _is_alike(a, b):
        return Extent.WHOLE
    if not torch.is_tensor(a):
        return Extent.VALUE
    # A kernel that adds in any order changes last digits, which every comparison allows.
    differences = Comparator().unforgiving().compare(Outcome({"": a}), Outcome({"": b}))
    return differences[0].wrong if differences else None


def _hidden(got: Any, want: Any, extent: Extent | torch.Tensor) -> Any:
    if extent is Extent.WHOLE:
        return want
    if not _is_alike(got, want):
        return got
    if isinstance(extent, torch.Tensor) and same_shape(extent, want):
        return torch.where(extent, want, got)
    return want


def _is_alike(a: Any, b: Any) -> bool:
    if torch.is_tensor(a) and torch.is_tensor(b):
        return (a.shape, a.dtype) == (b.shape, b.dtype)
    return type(a) is type(b)
