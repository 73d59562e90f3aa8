"""What a review found."""

import itertools
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kitlib.formatting import wrapped
from kitlib.programs.files.scripts import Script
from kitlib.review.conditions import Condition
from kitlib.review.seen import Line, Passed

_MOST_RANGES = 12
_MOST_CONDITIONS = 6


@dataclass(frozen=True)
class Review:
    challenge: str
    fixed: bool
    reason: str
    alive: bool | None = None  # in the installed torch; None if the check never got that far
    failed: str | None = None  # the role of the failing program, or "import" or "diff"
    location: str | None = None  # the file and line of an error, a crash or a hang
    program: Script | None = None  # the smallest that fails
    patch: str | None = None  # whose it was: "yours", "model", or "none" if no edit was saved
    ran: Mapping[str, int] = field(default_factory=dict)  # how many programs, by role
    cost: str = ""
    unreached: tuple[str, ...] = ()  # the changed lines that no program ran, for each file
    one_way: tuple[str, ...] = ()  # the conditions that every program took the same way
    nearby: tuple[str, ...] = ()  # where an expression that the patch corrected also stands
    other_bugs: tuple[str, ...] = ()  # variants that fail in the installed torch for another reason
    notes: tuple[str, ...] = ()  # on the working copy, and on files that were saved
    passed: tuple[Passed, ...] = ()  # after a pass: the programs, for the regression test

    def __bool__(self) -> bool:
        return self.fixed

    def __repr__(self) -> str:
        verdict = "✓ {}: fixed." if self.fixed else "✗ {}: not fixed."
        parts = [verdict.format(self.challenge), self.reason, self.cost]
        if self.unreached:
            parts.append(f"No program reached these changed lines: {'; '.join(self.unreached)}.")
        if self.one_way:
            listed = [f"- {each}" for each in self.one_way[:_MOST_CONDITIONS]]
            if more := len(self.one_way) - len(listed):
                listed.append(f"- and {more} more")
            parts += ["These conditions went only one way. Try the other with --also FILE:"]
            parts += listed
        if self.nearby:
            places = "; ".join(self.nearby)
            parts.append(f"See whether what you corrected is also wrong here: {places}.")
        if self.other_bugs:
            count = counted(len(self.other_bugs), "variant")
            parts.append(
                f"Not held against the patch: {count} that the installed torch gets wrong for "
                f"another reason, such as the one with {self.other_bugs[0]}."
            )
        text = wrapped("\n".join(filter(None, [*parts, *self.notes])))
        if self.program:
            text += "\n\n" + textwrap.indent(self.program.listing, "    ")
        return text

    def noting(self, *notes: str) -> "Review":
        return replace(self, notes=(*self.notes, *notes))

    def to_json(self) -> dict[str, Any]:
        shown = {name: value for name, value in vars(self).items() if name != "passed"}
        return shown | {"program": self.program and self.program.script}


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def way_in_words(condition: Condition, outcome: bool) -> str:
    text = textwrap.shorten(condition.text, 70, placeholder=" ...")
    return f"`{text}` was always {outcome} (torch/{condition.file}, line {condition.line})"


def in_ranges(lines: Iterable[Line]) -> tuple[str, ...]:
    """As in "torch/fx/graph.py, 3 to 5, 9"."""
    found = []
    for file, own in itertools.groupby(sorted(lines), lambda line: line[0]):
        numbers = enumerate(number for _, number in own)
        runs = [[x for _, x in run] for _, run in itertools.groupby(numbers, lambda x: x[1] - x[0])]
        texts = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs]
        if len(texts) > _MOST_RANGES:
            texts[_MOST_RANGES:] = ["and more"]
        found.append(f"torch/{file}, {', '.join(texts)}")
    return tuple(found)
