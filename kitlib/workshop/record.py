"""`make record`: run everything for real, and keep the results. For maintainers.

With no argument it starts from no recordings, so that none is left over. Given notebooks, it
refreshes those and records only the cells that have no recording yet.
"""

import os
import sys
from pathlib import Path

import nbformat

from kitlib import bugs, catalog
from kitlib.releases import recordings
from kitlib.workshop import pack
from kitlib.workshop.execute import execute


def refresh(path: Path) -> None:
    print(f"Running {path.name}", flush=True)
    notebook = execute(path)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    nbformat.write(notebook, path)


def main(chosen: list[Path]) -> None:
    os.environ["KITLIB_RECORD"] = "1"
    if not chosen:
        for recording in recordings.FOLDER.glob("*.json"):
            recording.unlink()
        for bug in catalog.BUGS:
            getattr(bugs, bug.name).reproduce()
    for path in chosen or pack.lessons():
        refresh(path)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
