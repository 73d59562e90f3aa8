"""Tell a learner why a `%%on_release` cell has no recording, and how to get it back.

Throughout, `source` is the whole program: the code that `--after` names, and then `cell`.
"""

import difflib
import os

from kitlib.releases.recordings import recorded_cells, trimmed
from kitlib.releases.runner import Result

MAX_CHANGED_LINES = 6
UNDO = "Undo the edit to bring the recording back."


def why_no_recording(source: str, cell: str, after: str | None) -> list[str]:
    """The reason, and then the lines that differ from the nearest recording."""
    if os.environ.get("KITLIB_LIVE") == "1":
        return ["KITLIB_LIVE=1 is set, so no recording is used."]
    original, results = _nearest(source, cell)
    if not results:
        return [f"The %%on_release cell has no recording: it is new, or it was edited. {UNDO}"]
    lines = difflib.unified_diff(trimmed(original), trimmed(source), n=0, lineterm="")
    changes = [line for line in list(lines)[2:] if not line.startswith("@@")]
    if original.strip() == source.strip():
        versions = " and ".join(results)
        return [f"The %%on_release cell was recorded on torch {versions} only. {UNDO}"]
    what = f"code in `{after}`" if after and _ends_with(original, cell) else "%%on_release cell"
    return [f"The {what} was edited, so no recording applies. {UNDO}", *changes[:MAX_CHANGED_LINES]]


def original_result(source: str, cell: str, version: str) -> Result | None:
    """What the cell gave before it was edited."""
    return _nearest(source, cell)[1].get(version)


def _nearest(source: str, cell: str) -> tuple[str, dict[str, Result]]:
    """The recording that `source` is most likely an edit of. Half of their words must match."""
    recorded = recorded_cells()
    likeness = {}
    for other in recorded:
        likeness[other] = difflib.SequenceMatcher(None, other.split(), source.split()).ratio()
        if _ends_with(other, cell):  # only the code that `--after` names was edited
            likeness[other] += 1
    best = max(likeness, key=likeness.__getitem__, default="")
    return (best, recorded[best]) if likeness.get(best, 0) >= 0.5 else ("", {})


def _ends_with(program: str, cell: str) -> bool:
    lines = trimmed(cell)
    return trimmed(program)[-len(lines) :] == lines
