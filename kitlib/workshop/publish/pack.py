"""Copies of the lessons for learners, complete or with stubs for the solutions."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from kitlib import paths
from kitlib.errors import KitError
from kitlib.workshop.publish.hosted import install_cell
from kitlib.workshop.stubs import without_solutions


@dataclass
class Written:
    new: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    outdated: list[Path] = field(default_factory=list)  # those of `kept` from another kit


def lessons() -> list[Path]:
    return sorted(paths.NOTEBOOKS.glob("*.ipynb"))


def primers() -> list[Path]:
    return sorted(paths.NOTEBOOKS.glob("primers/*.ipynb"))


def notebooks() -> list[Path]:
    return lessons() + primers()


def read(path: Path) -> NotebookNode:
    try:
        return nbformat.convert(nbformat.reader.reads(path.read_text(encoding="utf-8-sig")), 4)
    except Exception as error:  # a file of another shape fails anywhere inside nbformat
        raise KitError(f"{path.name} is not a readable notebook") from error


def code_cells(notebook: NotebookNode) -> list[str]:
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


def write(folder: Path, *, solutions: bool, install_from: str | None = None) -> Written:
    """Write each lesson and primer into `folder`, unless a file of its name is there.

    With `install_from`, each starts with a cell that installs the kit from that address.
    """
    written = Written()
    for lesson in notebooks():
        notebook, target = _copy(lesson, solutions), folder / lesson.relative_to(paths.NOTEBOOKS)
        if install_from is not None:
            notebook.cells.insert(0, install_cell(install_from))
        if not os.path.lexists(target):
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise KitError(f"Cannot write {target}: {error.strerror}.") from error
            paths.write_new(target, nbformat.writes(notebook) + "\n")
            written.new.append(target)
        else:
            written.kept.append(target)
            if stamp(target).get("edition") != notebook.metadata.kitlib["edition"]:
                written.outdated.append(target)
    return written


def stamp(path: Path) -> dict[str, str]:
    """The lesson and edition that a copy was made from, if it still says."""
    try:
        return dict(read(path).metadata["kitlib"])
    except (KitError, KeyError, TypeError, ValueError):
        return {}


def _copy(lesson: Path, solutions: bool) -> NotebookNode:
    notebook = read(lesson)
    text = json.dumps([cell.source for cell in notebook.cells])
    edition = hashlib.sha256(text.encode()).hexdigest()[:12]
    notebook.metadata.kitlib = {"lesson": lesson.stem, "edition": edition}
    if solutions:
        return notebook
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(source=without_solutions(cell.source), outputs=[], execution_count=None)
        if "spoils" in cell.metadata:
            _fold(cell)
    return notebook


def _fold(cell: NotebookNode) -> None:
    """Hide what would give away the exercise that the metadata names, until it is clicked on."""
    if cell.cell_type == "code":
        cell.metadata["jupyter"] = {"source_hidden": True}
        return
    heading, text = "", cell.source
    if text.startswith("#"):  # it stays in sight, and in the table of contents
        heading, _, text = text.partition("\n")
    summary = f"<summary><b>Open this after {cell.metadata['spoils']}.</b></summary>"
    cell.source = f"{heading}\n\n<details>{summary}\n\n{text.strip()}\n\n</details>".lstrip()
