"""A program on a route, and how it fails. Both are plain data, and need no torch."""

import re
from dataclasses import dataclass
from typing import Any

from kitlib import catalog

META = "meta"  # the review's own route: eager on meta tensors, held to the CPU's shapes and errors
LADDER = tuple(catalog.LADDER)
EVERYDAY = "everyday"  # the kind of the programs of data/everyday.toml
OWN = "own"  # the kind of a program that the learner adds to a review
OTHER_OPERATORS = {"sibling", "number first"}  # kinds that may have faults of their own
# Whether a wrong number shows in an output or in an input depends on the form of the call.
_WRONG_NUMBERS = ("values", "mutation")
_DTYPE_WORDS = ("bool", "byte", "char", "short", "int", "long", "half", "float", "double")
_WORDS_OF_A_GIST = 12


@dataclass(frozen=True)
class Sample:
    """The text of a case file, and the route to run it on."""

    source: str
    route: str
    changes: tuple[str, ...] = ()  # how it differs from the report, or else where it is from
    kinds: tuple[str, ...] = ()  # of those changes, such as "dtype"
    folder: str = ""  # holds the modules and files that it may read

    @property
    def is_from_the_pool(self) -> bool:
        """Whether it is one of the kit's or of OpInfo's, and was not made from the report."""
        return self.kinds in ((), (EVERYDAY,))

    @property
    def is_own(self) -> bool:
        """Whether the learner wrote it. A variant of such a program is the kit's."""
        return self.kinds == (OWN,)

    @property
    def has_a_nan(self) -> bool:
        """Whether it spells one out, and so is about edge values."""
        return bool(re.search(r"""["'.]nan\b""", self.source))

    @property
    def description(self) -> str:
        return "; ".join(self.changes)


@dataclass(frozen=True)
class Symptom:
    """A `Finding` without its tensors, so that it can be stored and sent between processes."""

    kind: str  # that of the first difference, or "error"
    text: str
    where: str = "output"
    other: str | None = None  # for aliasing, the second tensor
    call: int = 1
    rtol: float = 0.0
    atol: float = 0.0
    later_kinds: tuple[str, ...] = ()  # of the differences after the first
    crashed: bool = False  # the error ended the process

    @classmethod
    def of(cls, finding: Any) -> "Symptom":
        if not finding.differences:
            return cls("error", finding.reason, call=finding.call or 1, crashed=finding.crashed)
        first, *later = finding.differences
        limits = first.tolerance.rtol, first.tolerance.atol
        kinds = tuple(dict.fromkeys(each.kind for each in later))
        return cls(
            first.kind, finding.summary, first.where, first.other, first.call, *limits, kinds
        )

    def repeats(self, original: "Symptom") -> bool:
        """The kit's one test of "the same failure": a difference of its kind, or the same error."""
        kinds = {self.kind, *self.later_kinds}
        if original.kind in ("error", "raising"):
            return self.kind == original.kind and gist(self.text) == gist(original.text)
        if original.kind in _WRONG_NUMBERS:
            return not kinds.isdisjoint(_WRONG_NUMBERS)
        return original.kind in kinds


def gist(message: str) -> list[str]:
    """The first words of an error, without the sizes, names and dtypes that vary with a program."""
    message = message.rpartition("where eager raises ")[2]
    message = re.sub(r"\[[-\d, ]*\]|\([^()]*\)|\{[-\d, ]*\}|'[^']*'|\"[^\"]*\"", "", message)
    words = re.findall(r"(?<![\w/])[A-Za-z]+(?![\w/])", message)
    return [word for word in words if word.lower() not in _DTYPE_WORDS][:_WORDS_OF_A_GIST]
