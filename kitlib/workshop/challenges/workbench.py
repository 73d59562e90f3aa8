"""A learner's work on one live bug, from its symptom to a hand-over, as notebook 08 does it."""

import itertools
import os
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kitlib import catalog, diagnose, paths
from kitlib.errors import KitError
from kitlib.formatting import Text
from kitlib.patch import WorkingCopy
from kitlib.programs.files import case_text
from kitlib.programs.files.scripts import Script
from kitlib.workshop.challenges.definition import LiveBug
from kitlib.workshop.challenges.listing import Listed, live_bugs
from kitlib.workshop.challenges.loading import challenge

# A lesson shows the fix for each of these, so they are no test of a learner.
_SOLVED_IN_A_LESSON = (
    "index_add_negative_index",
    "mask_uint8_any",
    "multilabel_margin_with_padding",
)


def open_cases(difficulty: str) -> list[Listed]:
    """The kit's cases that the installed torch gets wrong, and that no lesson solves."""
    cases = (row for row in live_bugs().rows if not row.is_challenge)
    return [x for x in cases if x.difficulty == difficulty and x.name not in _SOLVED_IN_A_LESSON]


class Workbench:
    """The bug, a working copy `mine`, and a `trial` file in which to vary the program."""

    def __init__(
        self, name: str | os.PathLike[str], route: str | None = None, *, unconfined: bool = False
    ) -> None:
        self.bug = challenge(name, route, unconfined=unconfined)
        self._program = self.bug.report.program
        if not self._program.symptom:
            raise KitError(f"{self.bug.mended} So there is nothing to fix.")
        self.route = self._program.sample.route
        self.mine = self.bug.working_copy()
        self.trial = _trial_file(self.bug.name, self._program.sample.source)

    def __repr__(self) -> str:
        return f"Your PyTorch is in {self.mine.folder.name}, and your program is {self.trial.name}."

    def run(self, backend: str = "", logs: str = "") -> None:
        """Run the trial file in the copy, and print what eager does and what the route does."""
        route = _route_of(backend) if backend else self.route
        sample = replace(self._program.sample, source=case_text.read(self.trial), route=route)
        script = Script(sample, self._program.symptom).script
        # Beside the trial file, so that it can import the same modules.
        with tempfile.NamedTemporaryFile(dir=self.trial.parent, prefix=".", suffix=".py") as file:
            Path(file.name).write_text(script, encoding="utf-8")
            run = self.mine.run_script(file.name, logs=logs)
        print(run.stderr if logs else "", run, sep="")

    def compare(self, suspect: str, evidence: str) -> None:
        """Show the map and the kit's suspects, and where the learner's own stands among them."""
        from IPython.display import display

        if not (suspect.strip() and evidence.strip()):
            print("Write down your suspect and your evidence in the cell above, and run it first.")
            return
        way = diagnose.trace_file(self.trial, route=self.route)
        report = diagnose.check_file(self.trial, routes=[self.route])
        display(way, report)
        if not report.failures:
            print(f"{self.trial.name} is right in the installed PyTorch. Change it back first.")
            return
        place = "is there" if rank_of(suspect, way.functions) else "is not there"
        print(f"On the map: {suspect} {place}.")
        rank = rank_of(suspect, (each.function for each in report[self.route].source))
        print("Among the suspects:", f"it is number {rank}." if rank else "it is not there.")

    def show_diff(self) -> None:
        from kitlib import show

        if self.mine.changed():
            show.live(self.mine.diff(), "diff")
        else:
            print(f"No saved edit was found in {self.mine.folder.name}. Is the file saved?")


def rank_of(suspect: str, functions: Iterable[str]) -> int | None:
    """Where a name first stands among qualified ones. A class may be left out, but not be wrong."""
    wanted = f".{suspect.strip(' ()`')}"
    for rank, function in enumerate(functions, 1):
        outer = function.partition(".<locals>")[0]
        if f".{function}".endswith(wanted) or f".{outer}".endswith(wanted):
            return rank
    return None


def hand_over_once(bug: LiveBug, copy: WorkingCopy, also: Iterable[str | Path] = ()) -> object:
    """Write the hand-over, or say how the one that is there already stands to the copy."""
    folder = Path(f"{bug.name}-pull-request")
    if not folder.exists():
        return bug.hand_over(copy, folder, also=tuple(also))
    diff = folder / f"{bug.name}.diff"
    if diff.is_file() and diff.read_text(encoding="utf-8-sig") == copy.diff():
        return Text(f"{folder} holds your present patch, and is left as it is.")
    return Text(
        f"{folder} is stale: it does not hold your present patch. It is left as it is, since you "
        "may have written in it. Rename it, and run this again to get a new one."
    )


def _route_of(backend: str) -> str:
    routes = {rung.backend: route for route, rung in catalog.LADDER.items()}
    if backend not in routes:
        raise KitError(f"{backend!r} is not a backend to try. Choose from: {', '.join(routes)}.")
    return routes[backend]


def _trial_file(name: str, source: str) -> Path:
    """The file that began as this program, with its edits. A changed program gets a new file."""
    origin = f"# Yours to edit. It began as program {paths.digest(source)}.\n"
    endings = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    files = (Path(f"{name}_trial{ending}.py").absolute() for ending in endings)
    file = next(x for x in files if not x.exists() or origin in x.read_text(encoding="utf-8-sig"))
    if not file.exists():
        paths.write_new(file, origin + source)
    return file
