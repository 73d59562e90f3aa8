"""A lesson's search: its mistake in a working copy of today's PyTorch, and the symptom."""

from pathlib import Path

import torch

from kitlib import bugs, catalog, paths
from kitlib.errors import Unavailable
from kitlib.patch.edits import NoSuchLine
from kitlib.workshop import drills


def search(lesson: int | str, folder: str | Path | None = None) -> drills.Hunt:
    """Make the lesson's working copy beside the notebook, or open it with its edits so far."""
    bug = catalog.find(str(lesson))
    mistake = getattr(bugs, bug.name).MISTAKE
    symptom = (paths.DATA / "symptoms" / f"{bug.name}.py").read_text(encoding="utf-8")
    try:
        return drills.plant(folder or f"pytorch-lesson-{int(bug.notebook[:2])}", [mistake], symptom)
    except NoSuchLine:  # its message would name the function that the learner is to find
        raise Unavailable(
            f"torch {torch.__version__} has rewritten the code that this search is in. Go on from "
            '"The cause", and try a drill for the search.'
        ) from None
