"""The notebooks of each release still run, and replay their recordings offline.

notebooks.json has their code cells: the first edition's, and the later ones' under "second/" and
"third/". tests/workshop/grading/ holds them to their marks.
"""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest

from kitlib import paths
from kitlib.releases import recordings
from kitlib.workshop.publish import record
from kitlib.workshop.publish.execute import execute

NOTEBOOKS = json.loads(Path(__file__).with_name("notebooks.json").read_text())


def test_recording_again_keeps_the_released_recordings(tmp_path, monkeypatch):
    folder = shutil.copytree(recordings.FOLDER, tmp_path / "recordings")
    (folder / "unused.json").touch()
    monkeypatch.setattr(recordings, "FOLDER", folder)
    record.delete_unreleased()
    released = (paths.DATA / "released_recordings.txt").read_text().split()
    assert len(released) >= 26
    assert sorted(path.name for path in folder.iterdir()) == sorted(released)


def upgraded(cells):
    """The cells after the changelog's upgrade steps, which only the first edition needs."""
    for cell in cells:
        if not re.search(r"inductor\.watch\(|before the rules.: before,", cell):
            cell = cell.replace("kernels.heart(", "kernels.excerpt(")
            yield cell.replace("split_cat.guard_without_order", "split_cat.check_without_order")


def by_cost(lesson):
    """CI runs the lessons that have exercises, as they were when least like today's."""
    is_in_ci = "01" <= lesson < "06"
    return pytest.param(lesson, marks=pytest.mark.released if is_in_ci else pytest.mark.slow)


@pytest.mark.parametrize("lesson", [by_cost(lesson) for lesson in NOTEBOOKS])
def test_a_released_notebook_runs_with_no_old_release(lesson, tmp_path, monkeypatch):
    # A cache with no release in it, which shares the built kernels.
    (tmp_path / "kernels").symlink_to(paths.writable_cache("kernels"))
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path))
    cells = list(map(nbformat.v4.new_code_cell, upgraded(NOTEBOOKS[lesson])))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "old.ipynb")
    shown = json.dumps([cell.outputs for cell in execute(tmp_path / "old.ipynb").cells])
    assert not re.search("Skipped|not run on torch|FAILED", shown)
    code = "\n".join(NOTEBOOKS[lesson])
    assert len(re.findall(r"Exercise \d\.\d: passed", shown)) == code.count('").check(')
    assert "recorded on torch" in shown or "%%on_release" not in code
