"""What marking one notebook or one diff gives."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kitlib.workshop.exercises.feedback import Status


class Mark(NamedTuple):
    status: Status
    reason: str = ""


@dataclass
class Marked:
    marks: dict[str, Mark] = field(default_factory=dict)  # by exercise or challenge
    notes: list[str] = field(default_factory=list)
