"""Notebooks as students hand them in."""

import json
import shutil
import zipfile

import nbformat

from kitlib.workshop.grading.submissions import grade

SETUP = "%load_ext kitlib\nfrom kitlib.workshop import exercise"
RIGHT, WRONG, UNTOUCHED = (
    f'prediction = {answer}\nexercise("1.1").check(prediction)' for answer in ('"b"', '"a"', "...")
)
ONE = "01_split_cat.ipynb"


def notebook(path, *cells, **metadata):
    path.parent.mkdir(parents=True, exist_ok=True)
    code = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=code, metadata=metadata), path)
    return path


def zipped(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def working_copy(folder, text):
    """A working copy of a torch that has one file."""
    zipped(folder / ".kitlib" / "originals.zip", {"torch/a.py": "old\n"})
    origin = dict.fromkeys(["folder", "version", "commit"], "1")
    (folder / ".kitlib" / "torch.json").write_text(json.dumps(origin))
    (folder / "torch").mkdir()
    (folder / "torch" / "a.py").write_text(text)


def collected(folder, paths):
    """A path after + holds a right answer to lesson 1, after - a wrong one, and else lesson 2."""
    for path in paths.split("|"):
        cell = {"+": RIGHT, "-": WRONG}.get(path[0], 'exercise("2.1").check(mine)')
        notebook(folder / path.lstrip("+-"), cell)
    for inner in sorted(folder.rglob("*.zip"), reverse=True):
        shutil.make_archive(inner.rename(folder.parent / "inner"), "zip", folder.parent / "inner")
        (folder.parent / "inner.zip").rename(inner)
        shutil.rmtree(folder.parent / "inner")
    return folder


def rows(folder, **options):
    """Each row's name after + or -, or after ? if lesson 1 is missing. No file may be unplaced."""
    book = grade(folder, lessons=["1.1"], **options)
    assert book.question is None
    signs = {"passed": "+", "failed": "-", "missing": "?"}
    return "|".join(signs[row.marks["1.1"]] + row.student for row in book)
