"""Whatever the kit writes is written whole or not at all, and never over somebody's work."""

import subprocess
import sys
import time

import nbformat
import pytest
from nbconvert import HTMLExporter

from kitlib import patch, paths
from kitlib.errors import KitError
from kitlib.releases import Result
from kitlib.releases.handed_back import HandedBack
from kitlib.workshop.publish import pack, site
from tests.command import KITLIB


@pytest.mark.parametrize(
    "writing",
    [
        "paths.write_whole(Path('old'), 'new')",
        "paths.write_new(Path('new'), 'new')",
        "with paths.new_folder(Path('new')) as draft: (draft / 'file').write_bytes(b'new')",
    ],
)
def test_a_killed_write_leaves_everything_as_it_was(writing, tmp_path):
    (tmp_path / "old").write_text("old")
    code = f"""
import os
from pathlib import Path
from kitlib import paths
Path.write_bytes = lambda path, data: (path.write_text("half"), os.kill(os.getpid(), 9))
{writing}"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == {"old": "old"}


def test_a_failed_write_names_its_file_and_leaves_no_draft(tmp_path):
    with pytest.raises(KitError, match=r"Cannot write .*out: No such file"):  # noqa: SIM117
        with paths.new_folder(tmp_path / "out") as draft:
            (draft / "missing" / "file").touch()
    paths.write_new(tmp_path / "out", "first")
    with pytest.raises(KitError, match="exists already"):
        paths.write_new(tmp_path / "out", "second")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "first"}


@pytest.fixture
def one_lesson(monkeypatch):
    lesson = paths.NOTEBOOKS / "00_start_here.ipynb"
    monkeypatch.setattr(pack, "notebooks", lambda: [lesson])
    return lesson


def test_site_keeps_a_learners_own_html_export(one_lesson, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("import kitlib")])
    page = tmp_path / f"{one_lesson.stem}.html"
    page.write_text(export := HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8")
    with pytest.raises(KitError, match="not the kit's page"):
        site.build(tmp_path)
    assert list(tmp_path.iterdir()) == [page] and page.read_text(encoding="utf-8") == export


def test_site_keeps_a_page_of_its_own_that_was_edited(one_lesson, tmp_path):
    site.build(tmp_path)
    index = tmp_path / "index.html"
    index.write_bytes(index.read_bytes().replace(b"<h1>", b"<p>Due on Friday</p><h1>"))
    with pytest.raises(KitError, match="edited"):
        site.build(tmp_path)
    assert b"Due on Friday" in index.read_bytes()


def test_a_file_edited_in_on_release_is_kept_and_named(tmp_path):
    def run_in_a_new_kernel(content):
        result = Result("1.9.0", "", files={"kernel.cpp": content})
        return HandedBack(tmp_path).write(result, (None, None))

    def files():
        return {path.name: path.read_text() for path in (tmp_path / "1.9.0").iterdir()}

    run_in_a_new_kernel(b"first")
    run_in_a_new_kernel(b"second")
    assert files() == {"kernel.cpp": "second"}
    for mine in ("mine", "mine again"):
        (tmp_path / "1.9.0" / "kernel.cpp").write_text(mine)
        assert "kept your edited kernel.cpp" in run_in_a_new_kernel(b"second")[0]
    assert files() == {
        "kernel.cpp": "second",
        "kernel (yours).cpp": "mine",
        "kernel (yours) (2).cpp": "mine again",
    }


@pytest.mark.long
def test_a_killed_patch_new_shows_no_file_and_can_be_run_again(tmp_path):
    making = subprocess.Popen([*KITLIB, "patch", "new", tmp_path / "copy"])
    while making.poll() is None and not any(tmp_path.rglob("*.py")):
        time.sleep(0.01)
    making.kill()
    assert making.wait() == -9
    assert list((tmp_path / "copy").glob("[!.]*")) == []
    assert patch.new(tmp_path / "copy").changed() == []
