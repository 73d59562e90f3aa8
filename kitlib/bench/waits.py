"""A learner's waits, each as a multiple of a plain script that compiles and runs the same program.

The commands for one program take turns, so that a busy moment slows them alike. The first turn only
warms the caches, and a figure is the median of the others. The scripts are in data/waits/.
"""

import logging
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.table import Table

from kitlib import paths
from kitlib.bench.tables import Row, duration, table
from kitlib.errors import KitError
from kitlib.process import run_limited

Words = Sequence[str | Path]  # the arguments of `python`

_TURNS = 4
_SECONDS = 1800
_SCRIPTS = paths.DATA / "waits"
_RIGHT_SCRIPTS = ("training_step", "attention")
_RIGHT_CASES = ("cat_slice_cat",)
_WRONG_CASES = ("mask_uint8_min", "index_put_computed_duplicates", "floor_divide_just_below")
_CHALLENGES = ("mask", "index_put")
_DRILLS = ("decompositions", "lowerings")
_PLAIN = "a plain script"
_CHECK = ("-m", "kitlib", "check")
_NEW_DRILL = ("-m", "kitlib", "drill", "new")
_INDUCTOR = ("--route", "inductor")

log = logging.getLogger("kitlib")


def measure_waits() -> list[Row]:
    return [
        {"program": name, "wait": wait, "seconds": taken, "ratio": taken / seconds[_PLAIN]}
        for name, seconds in _each_program()
        for wait, taken in seconds.items()
    ]


def waits_table(rows: list[Row]) -> Table:
    lines = []
    for row in rows:
        wait = row["program"] if row["wait"] == _PLAIN else f"  {row['wait']}"
        lines.append([wait, duration(row["seconds"]), f"{row['ratio']:.2f}x"])
    caption = "The row of a program's name is a plain script that compiles and runs it."
    return table(["wait", "time", "ratio"], lines, caption)


def _each_program() -> Iterator[tuple[str, dict[str, float]]]:
    with tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
        folder = Path(scratch)
        for name in _RIGHT_SCRIPTS:
            script = _SCRIPTS / f"{name}.py"
            yield name, _in_turns(folder, {_PLAIN: [script], "check, ok": [*_CHECK, script]})
        for name in _RIGHT_CASES:
            case = paths.DATA / "cases" / f"{name}.py"
            check: Words = [*_CHECK, case, *_INDUCTOR]
            yield name, _in_turns(folder, {_PLAIN: _plain_run(case), "check, ok": check})
        for name in _WRONG_CASES:
            yield name, _of_a_mismatch(folder, paths.DATA / "cases" / f"{name}.py")
        for name in _CHALLENGES:
            yield f"the challenge {name}", _of_a_patch(folder, name)
        for stage in _DRILLS:
            yield f"a drill in {stage}", _of_a_drill(folder, stage)


def _plain_run(case: Path) -> Words:
    return [_SCRIPTS / "plain_run.py", case]


def _of_a_mismatch(folder: Path, case: Path) -> dict[str, float]:
    check = "check, a mismatch explained"
    commands: dict[str, Words] = {
        _PLAIN: _plain_run(case),
        "CompilerBisector": [_SCRIPTS / "bisector.py", case],
        check: [*_CHECK, case, *_INDUCTOR],
    }
    return _in_turns(folder, commands, fails=check)


def _of_a_patch(folder: Path, name: str) -> dict[str, float]:
    """The notebook goes first, and leaves its fixed copy for the terminal."""
    log.info("Timing the edits to %s", name)
    printed = _run(folder, ["-m", "IPython", _SCRIPTS / "notebook.py", name, str(_TURNS)])
    turns = [[float(word) for word in line.split()] for line in printed.splitlines()[-_TURNS + 1 :]]
    run, review = map(statistics.median, zip(*turns, strict=True))
    commands: dict[str, Words] = {
        _PLAIN: _plain_run(paths.DATA / "challenges" / f"{name}.py"),
        "a review, from a terminal": ["-m", "kitlib", "patch", "check", f"pytorch-{name}", name],
    }
    return _in_turns(folder, commands) | {
        "a review after an edit, in a notebook": review,
        "a run after an edit, in a notebook": run,
    }


def _of_a_drill(folder: Path, stage: str) -> dict[str, float]:
    """Each turn makes another drill, since a learner never makes one drill twice."""
    log.info("Timing new drills in %s", stage)
    made, plain = [], []
    for turn in range(_TURNS):
        drill = folder / f"{stage}-{turn}"
        made.append(_timed(folder, [*_NEW_DRILL, drill, "--stage", stage]))
        plain.append(_timed(folder, ["-P", drill / "symptom.py"]))  # in the installed torch
        shutil.rmtree(drill)
    return {_PLAIN: statistics.median(plain[1:]), "drill new": statistics.median(made[1:])}


def _in_turns(folder: Path, commands: Mapping[str, Words], fails: str = "") -> dict[str, float]:
    """The seconds of each command. The one that `fails` must exit with 1, and the others with 0."""
    seconds: dict[str, list[float]] = {wait: [] for wait in commands}
    for _ in range(_TURNS):
        for wait, words in commands.items():
            log.info("Timing %s", wait)
            seconds[wait].append(_timed(folder, words, status=1 if wait == fails else 0))
    return {wait: statistics.median(taken[1:]) for wait, taken in seconds.items()}


def _timed(folder: Path, words: Words, status: int = 0) -> float:
    start = time.perf_counter()
    _run(folder, words, status)
    return time.perf_counter() - start


def _run(folder: Path, words: Words, status: int = 0) -> str:
    done = run_limited([sys.executable, *words], timeout=_SECONDS, cwd=folder)
    if done.fault != (f"exited with status {status}" if status else None):
        said = f"{done.stdout}{done.stderr}"[-500:]
        raise KitError(f"A timed command {done.fault or 'found no bug in this torch'}:\n{said}")
    return done.stdout
