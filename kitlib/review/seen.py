"""What a review sees of each program that it runs, and the part that the program plays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from kitlib.programs.files.samples import Symptom

Place = tuple[str, str]  # a file, relative to the torch package, and a function in it
Line = tuple[str, int]


class Role(StrEnum):
    REPORTED = "reported"  # the case itself
    RELATIVE = "relative"  # the installed torch gets it wrong through the same code
    NEIGHBOUR = "neighbour"  # the installed torch gets it right
    CANARY = "canary"  # judged by the work that the compiler does on it


@dataclass(frozen=True)
class Seen:
    """How one program fared in one torch."""

    symptom: Symptom | None = None
    skipped: str | None = None  # why it could not be compared
    eager: str = ""  # a digest of what eager did
    wrong: frozenset[tuple[str, int]] = frozenset()  # each wrong element, with its tensor
    costs: Mapping[str, int] = field(default_factory=dict)
    operators: frozenset[str] = frozenset()  # that eager ran
    functions: frozenset[Place] = frozenset()  # that the route ran, if it was mapped
    reached: frozenset[Line] = frozenset()  # of the lines that were watched
    traceback: str = ""
    imported: bool = True  # whether torch itself could be

    @property
    def is_right(self) -> bool:
        return not (self.symptom or self.skipped)
