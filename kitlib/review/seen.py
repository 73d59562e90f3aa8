"""What a review sees of each program that it runs, and the part that the program plays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from kitlib.programs.files.samples import Sample, Symptom
from kitlib.review.conditions import Condition, Way

Place = tuple[str, str]  # a file, relative to the torch package, and a function in it
Line = tuple[str, int]


class Role(StrEnum):
    REPORTED = "reported"  # the case itself
    RELATIVE = "relative"  # the installed torch gets it wrong through the same code
    NEIGHBOUR = "neighbour"  # the installed torch gets it right
    CANARY = "canary"  # judged by the work that the compiler does on it


class Look(StrEnum):
    """What is asked about a program. Only a verdict needs its C++ to be built."""

    VERDICT = "verdict"  # whether it is right, and all else but its functions
    MAP = "map"  # which of PyTorch's functions it runs
    SURVEY = "survey"  # which of the watched lines and ways it takes


@dataclass(frozen=True)
class Watch:
    """What to watch in a working copy as programs run."""

    lines: frozenset[Line] = frozenset()  # each is the first of a statement
    conditions: tuple[Condition, ...] = ()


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
    ways: frozenset[Way] = frozenset()  # of the conditions that were watched
    calls: int = 1  # how many it makes
    eager_raises: str | None = None  # the class of its error
    has_effects: bool = False  # in eager it writes to something
    draws: bool = False  # random numbers
    traceback: str = ""
    imported: bool = True  # whether torch itself could be

    @property
    def is_right(self) -> bool:
        return not (self.symptom or self.skipped)


@dataclass(frozen=True)
class Passed:
    """A program that the patch gets right, as it fared without the patch and with it."""

    role: Role
    sample: Sample
    before: Seen
    after: Seen
