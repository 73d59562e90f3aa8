"""Try programs in a fork of a warm PyTorch: the installed one, or a learner's copy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kitlib import process
from kitlib.errors import KitError
from kitlib.patch import warm_runs
from kitlib.patch.commands import Runner
from kitlib.workshop.drills.mistakes import Mistake
from kitlib.workshop.drills.symptoms import SymptomScript

Lines = frozenset[tuple[str, int]]  # each a file, relative to the torch package, and a number
JOBS = ("kitlib.workshop.drills.jobs",)  # for a server to load
_SECONDS = 120.0  # for each program. A cold machine first builds Inductor's headers.
_MEMORY = 4e9  # a wrong size can ask for any amount


@dataclass(frozen=True)
class Showing:
    """How one program fared."""

    error: str | None = None  # it raised, crashed or hung, so nothing was compared
    traceback: str = field(default="", repr=False)
    is_wrong: bool = False
    starts_right: bool = False  # of two parts, such as a result and its gradient, the first is
    shows_in_a_model: bool = False  # the difference is more than one of shape or dtype
    expected: str = ""  # digests of the two results
    actual: str = ""
    costs: Mapping[str, int] = field(default_factory=dict)
    lines: Lines = frozenset()  # that it ran, in the watched files

    @property
    def is_right(self) -> bool:
        return not (self.error or self.is_wrong)


def try_all(
    runner: Runner, symptoms: Sequence[SymptomScript], watched: Collection[str] = ()
) -> list[Showing]:
    """How each fares. After a crash or a hang they are tried apart, to find whose it was."""
    found = _in_a_child(runner, symptoms, None, watched, False, _SECONDS * len(symptoms))
    if len(found) < len(symptoms):
        return [try_all(runner, [each], watched)[0] for each in symptoms]
    return found


def try_mistake(
    runner: Runner, mistake: Mistake, symptoms: Sequence[SymptomScript], seconds: float = _SECONDS
) -> list[Showing]:
    """How they fare with the mistake, up to the first that is not right.

    The list is empty if the function ran while PyTorch was loading, where no swap can reach it.
    """
    return _in_a_child(runner, symptoms, swap_for(runner, mistake), (), True, seconds)


def swap_for(runner: Runner, mistake: Mistake) -> tuple[str, bytes]:
    """A file of the runner's torch, and its source with the mistake in it."""
    path: Path = runner.package / mistake.file
    return str(path), mistake.applied_to(path.read_text(encoding="utf-8")).encode()


def _in_a_child(
    runner: Runner,
    symptoms: Sequence[SymptomScript],
    swap: tuple[str, bytes] | None,
    watched: Collection[str],
    stop: bool,
    seconds: float,
) -> list[Showing]:
    python = warm_runs.python_for(runner, symptoms[0].script(), JOBS)
    limits = process.Limits(seconds, _MEMORY)
    with process.Child(
        _job, list(symptoms), swap, watched, stop, python=python, limits=limits
    ) as child:
        found = list(child)
    if child.fault:
        return [Showing(error=f"Python {child.fault}", traceback=child.fault.stderr)]
    if not found:
        raise KitError("The kit itself failed: a child ended with no result.")
    return found[0]


def _job(*args: Any) -> Any:
    from kitlib.workshop.drills import jobs  # it imports torch, which the parent must not

    return jobs.try_each(*args)
