"""The graded series of drills, and the record of what a learner has solved."""

from collections import Counter
from pathlib import Path

from kitlib.errors import KitError
from kitlib.formatting import Text
from kitlib.workshop.drills.drill import RECORD, Drill, is_drill, load, new, record_in
from kitlib.workshop.drills.stages import LEVELS, STAGES

# Each drill's stage and level. With no stage, finding it is part of the drill.
SERIES = (
    ("meta", "easy"),
    ("onnx", "easy"),
    ("decompositions", "easy"),
    ("dynamo", "easy"),
    ("lowerings", "easy"),
    ("onnx", "medium"),
    ("decompositions", "medium"),
    ("passes", "easy"),
    ("codegen", "easy"),
    (None, "medium"),
    ("decompositions", "hard"),
    (None, "hard"),
)
FOLDER = "my-drills"


def from_series(name: str, number: int | None = None, folder: str | Path = FOLDER) -> Drill:
    """Open one of a learner's drills, and make it if it is new. By default, the first unsolved."""
    if not name.strip():
        raise KitError("Give your name. It is the seed, so that your drills are your own.")
    places = [Path(folder, f"drill-{at:02}") for at in range(1, len(SERIES) + 1)]
    if number is None:
        done = [is_drill(each) and record_in(each).solved for each in places]
        if all(done):
            raise KitError("You have solved the whole series. `drills.new(folder)` makes more.")
        number = done.index(False) + 1
    if number not in range(1, len(SERIES) + 1):
        raise KitError(f"The series has the drills 1 to {len(SERIES)}.")
    if is_drill(place := places[number - 1]):
        return load(place)
    return new(place, f"{name.strip()} {number}", *SERIES[number - 1])


def solved(folder: str | Path = FOLDER) -> Text:
    """A table of the drills in a folder that are solved, by stage and level."""
    files = sorted(Path(folder).expanduser().glob(f"*/{RECORD}"))
    records = {file.parents[1].name: record_in(file.parents[1]) for file in files}
    done = [each for each in records.values() if each.solved]
    counts = Counter((each.stage, each.level) for each in done)
    rows = [" " * 16 + "".join(f"{level:>8}" for level in LEVELS)]
    for stage in STAGES:
        cells = [counts[stage, level] or "-" for level in LEVELS]
        rows.append(f"{stage:<16}" + "".join(f"{cell:>8}" for cell in cells))
    hints, revealed = sum(x.hints for x in done), sum(x.revealed for x in done)
    rows.append(f"Solved: {len(done)}. Hints used: {hints}. Revealed first: {revealed}.")
    if waiting := [name for name, record in records.items() if not record.solved]:
        rows.append(f"Not solved yet: {', '.join(waiting)}.")
    return Text("\n".join(rows))
