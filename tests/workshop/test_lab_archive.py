"""The zip that a learner hands in."""

import json
import signal
import subprocess
import sys
import zipfile

import pytest

from kitlib.errors import KitError
from kitlib.workshop import hand_in, lab_archive
from tests.workshop.grading.student_work import ONE, RIGHT, notebook, working_copy


@pytest.fixture
def lab(tmp_path):
    lab = tmp_path / "kitlib-lab"
    for name in (ONE, "primers/a.ipynb", "my.py", "clamp.diff", ".ipynb_checkpoints/a.ipynb"):
        notebook(lab / "exercises" / name, RIGHT)
    notebook(lab / "lessons" / ONE, RIGHT)
    notebook(lab / "venv" / "pyvenv.cfg").with_name("site.py").touch()
    working_copy(lab / "exercises" / "pytorch-mask", "new\n")
    working_copy(lab / "lessons" / "pytorch-mask", "the kit's\n")
    working_copy(lab / "pytorch-onnx", "old\n")
    return lab


@pytest.mark.parametrize("start", ["..", ".", "exercises", "exercises/primers", "lessons"])
def test_it_holds_the_notebooks_and_a_diff_of_each_copy(lab, start, monkeypatch, capsys):
    monkeypatch.chdir(lab / start)
    hand_in("Zoë / Lee")
    archive = zipfile.ZipFile(lab / "Zoë Lee hand-in.zip")
    names = [ONE, "clamp.diff", "my.py", "primers/a.ipynb", "pytorch-mask.diff"]
    assert sorted(archive.namelist()) == [*(f"exercises/{name}" for name in names), "hand-in.json"]
    assert json.loads(archive.read("hand-in.json"))["name"] == "Zoë / Lee"
    assert archive.read("exercises/pytorch-mask.diff").endswith(b"-old\n+new\n")
    assert "pytorch-onnx, which has no saved edit" in capsys.readouterr().out


def test_nothing_is_replaced(lab):
    (lab / "hand-in.zip").write_text("mine")
    (lab / "exercises" / "pytorch-mask.diff").write_text("older")
    hand_in(folder=lab)
    assert (lab / "hand-in.zip").read_text() == "mine"
    archive = zipfile.ZipFile(lab / "hand-in (2).zip")
    assert archive.read("exercises/pytorch-mask.diff") == b"older"
    assert b"+new" in archive.read("exercises/pytorch-mask (2).diff")


def test_a_folder_with_no_work_is_refused(tmp_path):
    notebook(tmp_path / "another project" / "private.ipynb")
    with pytest.raises(KitError, match="holds no notebook"):
        hand_in(folder=tmp_path)
    with pytest.raises(KitError, match="not a folder"):
        hand_in(folder=tmp_path / "none")


def test_it_holds_all_that_the_learner_wrote_and_names_what_it_leaves_out(lab, capsys, monkeypatch):
    monkeypatch.setattr(lab_archive, "MAX_DATA_BYTES", 1000)
    written = [
        *("cases.json", "mask-pull-request/pull_request.md", "pytorch-mask/repro.py"),
        "on_release/1.9.0/model (yours).txt",
    ]
    left_out = {
        "exercises/.env": "exercises/.env, which is hidden",
        "exercises/weights.pt": "exercises/weights.pt, which is over the limit",
        "half/.kitlib/originals.zip": "half, which is a working copy that was never finished",
        "clone/torch/torch_version.py": "clone/torch, which is a copy of PyTorch",
        "damaged/.kitlib/torch.json": "damaged, which gives no diff",
        "Ann hand-in.zip": "Ann hand-in.zip, which is from an earlier hand-in",
    }
    for name in [*(f"exercises/{name}" for name in written), *left_out, "half/torch/a.py"]:
        (lab / name).parent.mkdir(parents=True, exist_ok=True)
        (lab / name).write_text("x" * 2000 if name in left_out else "[]")
    hand_in("Ann", lab)
    names, said = zipfile.ZipFile(lab / "Ann hand-in (2).zip").namelist(), capsys.readouterr().out
    assert {f"exercises/{name}" for name in written} <= set(names)
    assert {*left_out, "half/torch/a.py"}.isdisjoint(names)
    assert all(line in said for line in [*left_out.values(), "lessons, which", "venv, which"])


@pytest.mark.parametrize("step", ["zipfile.ZipFile.writestr", "pathlib.Path.write_bytes"])
def test_a_killed_hand_in_leaves_no_broken_zip(lab, step):
    code = f"""
import os, pathlib, zipfile
from kitlib.workshop import hand_in
{step} = lambda *_: os.kill(os.getpid(), 9)
hand_in("Ann")
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=lab).returncode == -signal.SIGKILL
    assert not list(lab.glob("*.zip"))
    hand_in("Ann", lab)
    assert zipfile.ZipFile(lab / "Ann hand-in.zip").testzip() is None
