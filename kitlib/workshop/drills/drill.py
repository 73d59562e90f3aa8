"""A drill in its folder: making one, and its hints, its review and its answer."""

import base64
import dataclasses
import json
import logging
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kitlib import patch, paths
from kitlib.errors import KitError, Unavailable
from kitlib.formatting import Text, wrapped
from kitlib.patch import diffs, installed
from kitlib.patch.commands import Runner
from kitlib.patch.working_copy import require_room
from kitlib.review.verdict import Review
from kitlib.workshop.drills import index, judge
from kitlib.workshop.drills.hints import hints_for
from kitlib.workshop.drills.hunt import SYMPTOM, Hunt
from kitlib.workshop.drills.mistakes import Mistake
from kitlib.workshop.drills.selection import select
from kitlib.workshop.drills.stages import LEVELS, STAGES, choose
from kitlib.workshop.drills.symptoms import SymptomScript
from kitlib.workshop.drills.templates import Example
from kitlib.workshop.drills.walk import Walk

RECORD = Path(installed.RECORDS, "drill.json")

log = logging.getLogger("kitlib")


@dataclass(frozen=True)
class Record:
    """What a drill's folder remembers. It makes the drill again, and does not give it away."""

    seed: str
    stage: str
    level: str
    torch: str  # its version
    fingerprint: str  # of the fault
    hints: int = 0  # how many were given before it was solved
    revealed: bool = False  # before it was solved
    solved: bool = False


class Drill(Hunt):
    """Made by `new`, or opened by `load`."""

    def __init__(self, folder: str | Path) -> None:
        if not is_drill(folder):
            raise KitError(f"{folder} is not a drill. Make one with `kitlib drill new DIR`.")
        super().__init__(patch.load(folder))
        answer = _unsealed(self.folder)["answer"]
        self.fault = index.from_row(answer["fault"])
        examples = tuple(Example(**each) for each in answer["symptom"].pop("examples"))
        earlier = answer["symptom"].pop("earlier")
        self.program = SymptomScript(
            examples, earlier=earlier and Example(**earlier), **answer["symptom"]
        )

    def __repr__(self) -> str:
        record = self.record
        state = "solved" if record.solved else "not solved yet"
        return f"{self.folder.name}: a planted fault, {record.level}, {state}."

    @property
    def record(self) -> Record:
        return record_in(self.folder)

    def hint(self) -> Text:
        """The next hint. After the last, or once the drill is solved, all of them."""
        hints, record = hints_for(self.fault, self.mistake(), self.program), self.record
        numbered = [f"Hint {at} of {len(hints)}. {each}" for at, each in enumerate(hints, 1)]
        if record.solved or record.hints >= len(hints):
            return Text(wrapped("\n\n".join(numbered)))
        self._note(hints=record.hints + 1)
        return Text(wrapped(numbered[record.hints]))

    def check(self) -> Review:
        """Review the edits that are saved in the copy."""
        review = judge.review(self.copy, self.fault, self.program)
        if review.fixed:
            self._note(solved=True)
        return review

    def answer(self) -> dict[str, Any]:
        """Where the fault is, and the change that planted it. Asking is noted in the record."""
        mistake, name = self.mistake(), f"torch/{self.fault.file}"
        true = Path(self.copy.origin.folder, mistake.file).read_text(encoding="utf-8")
        if not self.record.solved:
            self._note(revealed=True)
        return {
            "file": mistake.file,
            "function": mistake.function,
            "line": mistake.line,
            "kind": mistake.kind,
            "label": "planted",
            **{key: getattr(self.record, key) for key in ("stage", "level", "seed")},
            "change": diffs.unified(name, true, mistake.applied_to(true)),
            "fix": diffs.unified(name, mistake.applied_to(true), true),
        }

    def solution(self) -> str:
        """The answer, and the short way to it."""
        answer = self.answer()
        heading = "The fault is {kind}, in {function}: torch/{file}, line {line}.".format(**answer)
        change = answer["change"].split("\n", 3)[3].rstrip()
        walk = Walk(Runner.of(self.copy.origin), self.fault, self.mistake(), self.program).text()
        return (
            f"{wrapped(heading)}\nThis change planted it:\n\n{change}\n\n"
            f"A short way to it, with PyTorch's own tools:\n\n{walk}"
        )

    def reveal(self) -> None:
        """Show the solution in a notebook. It quotes PyTorch, so it is not stored there."""
        from kitlib.show import live

        live(self.solution(), "diff")

    def mistake(self) -> Mistake:
        if mismatch := self.copy.mismatch():
            raise KitError(mismatch)
        if not (mistake := self.fault.mistake(Runner.of(self.copy.origin))):
            raise KitError("The installed torch or the kit has changed since this drill was made.")
        return mistake

    def _note(self, **changes: Any) -> None:
        content = _unsealed(self.folder)
        content["record"] |= changes
        _seal(self.folder, content)


def new(
    folder: str | Path, seed: str | None = None, stage: str | None = None, level: str | None = None
) -> Drill:
    """Make a drill in a new or empty folder. The same seed and torch give the same drill."""
    return _make(folder, secrets.token_hex(4) if seed is None else str(seed), stage, level)


def _make(
    folder: str | Path, seed: str, stage: str | None, level: str | None, preferred: str = ""
) -> Drill:
    stage = choose(stage, tuple(STAGES), "stage")
    level = choose(level, LEVELS, "level") or LEVELS[0]
    target, torch = Path(folder).expanduser().resolve(), installed.find()
    require_room(target)
    log.info("Starting PyTorch")
    chosen = select(Runner.of(torch), seed, stage, level, preferred)
    log.info("Copying PyTorch")
    patch.new(target, planted=[chosen.mistake])
    record = Record(seed, chosen.fault.stage, level, torch.version, chosen.fault.fingerprint)
    answer = {"fault": index.as_row(chosen.fault), "symptom": dataclasses.asdict(chosen.symptom)}
    _seal(target, {"record": dataclasses.asdict(record), "answer": answer})
    paths.write_whole(target / SYMPTOM, chosen.symptom.script())
    return Drill(target)


def load(folder: str | Path) -> Drill:
    """Open a drill that was made before."""
    return Drill(folder)


def remake(folder: str | Path, record: Mapping[str, Any]) -> Drill:
    """Make a learner's drill again from `dataclasses.asdict` of its record, as a teacher does."""
    try:
        theirs = Record(**record)
    except TypeError as error:
        raise KitError(f"This is not the record of a drill: {error}.") from error
    version = installed.find().version
    if str(theirs.torch).partition("+")[0] != version.partition("+")[0]:
        raise Unavailable(f"The drill was made with torch {theirs.torch}, and this is {version}.")
    drill = _make(
        folder, str(theirs.seed), str(theirs.stage), str(theirs.level), theirs.fingerprint
    )
    if drill.record.fingerprint != theirs.fingerprint:
        raise Unavailable(
            "Its seed gives another fault here. Use the learner's version of the kit."
        )
    return drill


def is_drill(folder: str | Path) -> bool:
    return (Path(folder).expanduser() / RECORD).is_file()


def record_in(folder: Path) -> Record:
    return Record(**_unsealed(folder)["record"])


def _seal(folder: Path, content: dict[str, Any]) -> None:
    """Encoded, so that a search of the folder for a function's name does not find the answer."""
    sealed = base64.b64encode(json.dumps(content).encode()).decode()
    paths.write_whole(folder / RECORD, json.dumps({"format": 1, "sealed": sealed}))


def _unsealed(folder: Path) -> dict[str, Any]:
    try:
        return json.loads(base64.b64decode(json.loads((folder / RECORD).read_bytes())["sealed"]))
    except (ValueError, KeyError, TypeError) as error:
        raise KitError(f"{folder / RECORD} is damaged. Make a new drill.") from error
