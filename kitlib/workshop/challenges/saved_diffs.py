"""Review a saved diff in a temporary copy: plainly, or in a sandbox if it is someone else's."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kitlib import patch
from kitlib.errors import KitError, Unavailable
from kitlib.process import Limits
from kitlib.process.confinement import Sandbox
from kitlib.programs.files.companions import companions_of, put_beside
from kitlib.programs.files.samples import Sample, Symptom
from kitlib.programs.files.scripts import Script
from kitlib.review.runners import STEP_SECONDS
from kitlib.review.verdict import Review
from kitlib.workshop.challenges.loading import challenge, names


def check_diff(
    name: str,
    diff_path: str | Path,
    *,
    route: str | None = None,
    also: Sequence[str | Path] = (),
    timeout: float = STEP_SECONDS,
) -> Review:
    """Apply a saved diff to a temporary copy, and check that. The diff's code runs unconfined.

    A diff that cannot be read or applied is a result too, whose `failed` is "diff".
    `Unavailable` is raised if this machine cannot run the check.
    """
    chosen = challenge(name, route, unconfined=True)
    with patch.temporary() as copy:
        try:
            copy.apply(diff_path)
            copy.runner()
            copy.diff()
        except Unavailable:
            raise
        except (KitError, OSError) as error:
            return Review(chosen.name, False, str(error), failed="diff")
        return chosen.check(copy, also=also, timeout=timeout)


def check_in_a_sandbox(
    name: str,
    diff_path: Path,
    *,
    route: str | None = None,
    also: Sequence[Path] = (),
    timeout: float = STEP_SECONDS,
) -> Review:
    """`check_diff`, where neither the diff nor the bug's program can reach the user's files."""
    with Sandbox() as sandbox:
        diff = _brought_in(diff_path, sandbox.folder / "diff")
        bug = name if name in names() else _brought_in(Path(name), sandbox.folder / "bug")
        own = [_brought_in(each, sandbox.folder / f"also-{at}") for at, each in enumerate(also)]
        # The review has limits of its own, for each program that it runs.
        with sandbox.child(_check, bug, diff, route, own, timeout, limits=Limits()) as child:
            for text in child:
                return _from_plain_data(json.loads(text))
    raise KitError(f"The review {child.fault}.")


def _brought_in(file: Path, folder: Path) -> str:
    """A copy of the file in a new folder. A program of the user's own gets its modules too."""
    file = file.expanduser().resolve()
    if not file.is_file():
        raise KitError(f"There is no file {file}.")
    folder.mkdir()
    if file.suffix == ".py":
        text = file.read_text("utf-8", "replace")
        put_beside(companions_of([Sample(text, "", folder=str(file.parent))]), folder)
    put_beside({Path(file.name): file}, folder)
    return str(folder / file.name)


def _check(
    name: str, diff: str, route: str | None, also: list[str], timeout: float
) -> Iterator[str]:
    """Confined code may send only plain data."""
    review = check_diff(name, diff, route=route, also=also, timeout=timeout)
    data = review.to_json()
    if review.program:
        data["program"] = dataclasses.asdict(review.program)
    yield json.dumps(data)


def _from_plain_data(data: dict[str, Any]) -> Review:
    if program := data["program"]:
        symptom = program["symptom"] and Symptom(**program["symptom"])
        data["program"] = Script(Sample(**program["sample"]), symptom)
    return Review(**data)
