"""`make record`: run everything for real, and keep the results. For maintainers.

With no argument it first deletes every recording but the released ones, which learners' notebooks
still replay. Given notebooks, it refreshes those and records only what has no recording yet.
"""

import os
import sys
from pathlib import Path

import nbformat

from kitlib import bugs, catalog, paths
from kitlib.releases import recordings
from kitlib.workshop.publish import nbgrader_cells, pack
from kitlib.workshop.publish.execute import execute


def refresh(path: Path) -> None:
    print(f"Running {path.name}", flush=True)
    notebook = execute(path)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    nbgrader_cells.label(notebook)
    paths.write_whole(path, nbformat.writes(notebook) + "\n")


def delete_unreleased() -> None:
    released = (paths.DATA / "released_recordings.txt").read_text(encoding="utf-8").split()
    for recording in recordings.FOLDER.glob("*.json"):
        if recording.name not in released:
            recording.unlink()


def main(chosen: list[Path]) -> None:
    os.environ["KITLIB_RECORD"] = "1"
    if not chosen:
        delete_unreleased()
        for bug in catalog.BUGS:
            getattr(bugs, bug.name).reproduce()
    for path in chosen or pack.notebooks():
        refresh(path)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
