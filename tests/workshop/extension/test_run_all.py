"""Run All must reach the end of an untouched student notebook, whatever the machine lacks."""

import re

import nbformat
import pytest

from kitlib import catalog, paths
from kitlib.errors import KitError
from kitlib.workshop.exercises import of_bug
from kitlib.workshop.extension.skipped_cells import UNFINISHED
from kitlib.workshop.publish import pack
from kitlib.workshop.publish.execute import execute
from tests.command import kitlib

LESSONS = [path.name for path in pack.lessons()]
WITH_EXERCISES = [f"{bug.notebook}.ipynb" for bug in catalog.BUGS]


def printed(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"] == []
    return "".join(output.get("text", "") for output in outputs)


def run_cells(folder, *cells):
    path = folder / "mine.ipynb"
    code = [nbformat.v4.new_code_cell(cell) for cell in ("%load_ext kitlib", *cells)]
    nbformat.write(nbformat.v4.new_notebook(cells=code), path)
    return execute(path)


@pytest.mark.parametrize(
    "name",
    # Lesson 2 lacks the most on such a machine, since it has both C++ and Triton.
    [pytest.param(name, marks=[pytest.mark.slow] * (name[:2] != "02")) for name in LESSONS],
)
def test_with_no_compiler_and_no_triton(name, tmp_path, bare_machine, monkeypatch):
    for variable, value in bare_machine.items():
        monkeypatch.setenv(variable, value)
    pack.write(tmp_path, solutions=False)
    text = printed(execute(tmp_path / name))
    assert "compiler" in text or name.startswith("08")  # untouched, it builds no C++
    if name in WITH_EXERCISES:
        assert "Skipped. " in text
        assert f"Exercise {name[1]}.3: not attempted" in text
        assert ": passed" not in text
    if name.startswith("02"):
        assert text.count("a recording of the model answer, and not of yours") == 4
        assert "Program 2 loads index[0 to 2]" in text


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXERCISES)
def test_on_a_whole_machine(name, tmp_path):
    pack.write(tmp_path, solutions=False)
    text = printed(execute(tmp_path / name))
    assert text.count(": not attempted") == len(of_bug(catalog.find(name[1]))) + 1  # the warm-up
    assert set(re.findall(r"Skipped\. (.*)", text)) <= {UNFINISHED}


@pytest.mark.slow
@pytest.mark.parametrize("primer", pack.primers(), ids=lambda path: path.stem)
@pytest.mark.parametrize("is_bare", [False, True])
def test_a_primer_with_its_gaps(primer, is_bare, tmp_path, bare_machine, monkeypatch):
    if is_bare and primer.stem == "debugging":
        pytest.skip("it uses no kitlib, so nothing skips the cells that need a compiler")
    for variable, value in bare_machine.items() if is_bare else ():
        monkeypatch.setenv(variable, value)
    pack.write(tmp_path, solutions=False)
    skipped = set(
        re.findall(r"Skipped\. (.*)", printed(execute(tmp_path / "primers" / primer.name)))
    )
    if is_bare and "triton" in primer.name:
        assert skipped and all("Triton" in reason for reason in skipped)
    elif is_bare:
        assert all(reason == UNFINISHED or "compiler" in reason for reason in skipped)
    else:
        assert skipped <= {UNFINISHED}


@pytest.mark.long
def test_lesson_4_without_the_torchscript_exporter(tmp_path):
    hide = "import sys, torch.onnx\nsys.modules['torch.onnx._internal.torchscript_exporter'] = None"
    cells = pack.code_cells(pack.read(paths.NOTEBOOKS / "04_onnx_bool_index.ipynb"))
    text = " ".join(printed(run_cells(tmp_path, hide, *cells)).split())
    assert text.count("Skipped. ") == 5  # the search, its source, and the proof inside it
    assert text.count("no longer has the TorchScript exporter") == 6
    assert "Exercise 4.4: unavailable" in text
    assert "Accumulate: this torch has fixed it." in text  # by the other exporter


def test_a_learners_own_error_still_stops_the_notebook(tmp_path):
    with pytest.raises(KitError, match="NameError: name 'typo' is not defined"):
        run_cells(tmp_path, "typo")


def test_doctor_says_how_to_fix_each_failure(bare_machine):
    done = kitlib("doctor", **bare_machine)
    cpp, triton, compiled, onnx = done.stdout.splitlines()
    assert done.returncode == 1
    assert cpp.startswith("FAILED") and "apt install g++" in cpp
    assert triton.startswith("FAILED") and "pip install" in triton
    assert compiled.startswith("FAILED") and "g++" in compiled
    assert onnx.startswith("ok")
