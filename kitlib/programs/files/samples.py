"""A program on a route, and how it fails. Both are plain data, and need no torch."""

import re
from dataclasses import dataclass
from typing import Any

from kitlib import catalog

META = "meta"  # the review's own route: eager on meta tensors, held to the CPU's shapes and errors
LADDER = tuple(catalog.LADDER)
EVERYDAY = "everyday"  # the kind of the programs of data/everyday.toml


@dataclass(frozen=True)
class Sample:
    """The text of a case file, and the route to run it on."""

    source: str
    route: str
    changes: tuple[str, ...] = ()  # how it differs from the report, or else where it is from
    kinds: tuple[str, ...] = ()  # of those changes, such as "dtype"
    folder: str = ""  # holds the modules and files that it may read

    @property
    def is_variant(self) -> bool:
        return self.kinds not in ((), (EVERYDAY,))

    @property
    def description(self) -> str:
        return "; ".join(self.changes)


@dataclass(frozen=True)
class Symptom:
    kind: str  # that of the first difference, or "error"
    text: str
    where: str = "output"
    other: str | None = None  # for aliasing, the second tensor
    call: int = 1
    rtol: float = 0.0
    atol: float = 0.0

    @classmethod
    def of(cls, finding: Any) -> "Symptom":
        for first in finding.differences[:1]:
            limits = first.tolerance.rtol, first.tolerance.atol
            return cls(first.kind, finding.summary, first.where, first.other, first.call, *limits)
        return cls("error", finding.reason, call=finding.call or 1)

    def is_like(self, other: "Symptom") -> bool:
        # Whether a wrong value shows in an output or in an input depends on the form of the call.
        if {self.kind, other.kind} <= {"values", "mutation"}:
            return True
        has_message = self.kind in ("error", "raising")
        return self.kind == other.kind and (not has_message or gist(self.text) == gist(other.text))


def gist(message: str) -> list[str]:
    """The start of an error's message, without the sizes and names that vary with the program."""
    message = message.rpartition("where eager raises ")[2]
    words = re.sub(r"\[.*?\]|\(.*?\)|'.*?'|\".*?\"", "", message).split()
    return [word for word in words if word.rstrip(":,").isalpha()][:6]
