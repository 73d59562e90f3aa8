"""What a learner reads in place of a traceback, or of a result that is out of date."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from kitlib import errors
from kitlib.releases.magic import ReleaseMagics
from kitlib.workshop.extension.skipped_cells import Skipper
from tests.released.test_released import NOTEBOOKS


def lesson_cell(lesson, words):
    return next(cell for cell in NOTEBOOKS[lesson] if words in cell)


EXPORT = lesson_cell("04_onnx_bool_index", "%%on_release 1.7.1 1.8.0")
INTO = lesson_cell("05_clamp_structured", "--into runs")
READ = "size = len(open('on_release/1.7.1/cap.onnx', 'rb').read())"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a cell on a machine with no old release, and returns what it shows."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr(errors, "_an_import_was_stopped", False)
    vars(sys).pop("last_value", None)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(colors="nocolor")
    shell.register_magics(ReleaseMagics)
    Skipper().attach(shell)

    def run(cell, cell_id=None):
        with capture_output() as shown:
            result = shell.run_cell(cell, cell_id=cell_id)
        text = shown.stdout + "".join(output.data["text/plain"] for output in shown.outputs)
        return " ".join(text.split()) + ("" if result.success else " [error]")

    yield run
    InteractiveShell.clear_instance()


def is_skipped_for_the_edit(text):
    return re.fullmatch(r"Skipped\. .* edited.* Undo the edit to bring the recording back\.", text)


@pytest.mark.parametrize("cell_id", [None, "export"])
@pytest.mark.parametrize("ran_before", [False, True])
@pytest.mark.parametrize(
    "edited", [EXPORT.replace("> 2", "> 3"), "%%on_release 1.7.1 1.8.0\n1"], ids=["a bit", "all"]
)
def test_what_follows_an_edited_cell_is_skipped_until_the_edit_is_undone(
    run, edited, ran_before, cell_id
):
    if ran_before:
        run(EXPORT, cell_id)
        assert run(READ) == ""
    assert "Undo the edit" in run(edited, cell_id)
    assert is_skipped_for_the_edit(run(READ))
    assert is_skipped_for_the_edit(run("double = 2 * size"))
    assert is_skipped_for_the_edit(run("print(double)"))
    assert "NameError" in run("typo")

    assert "recorded on torch 1.7.1" in run(EXPORT, cell_id)
    assert run(READ) == ""
    assert run("print(size > 0)") == "True"


def test_the_files_of_an_earlier_kernel_are_withdrawn_too(run):
    run(EXPORT)
    InteractiveShell.instance().register_magics(ReleaseMagics)
    assert "- y[x > 2] = -1.0 + y[x > 3] = -1.0" in run(EXPORT.replace("> 2", "> 3"))
    assert is_skipped_for_the_edit(run(READ))


def test_a_file_that_the_learner_changed_is_never_deleted(run):
    run(EXPORT)
    (mine := Path("on_release/1.7.1/cap.onnx")).write_text("mine")
    run(EXPORT.replace("> 2", "> 3"))
    assert mine.read_text() == "mine"


def test_an_edited_copy_leaves_the_lessons_own_cell_alone(run):
    run(EXPORT, "original")
    run(EXPORT.replace("> 2", "> 3"), "copy")
    assert run(READ) == ""


@pytest.mark.parametrize(
    "reader", ["print(dict(runs.items()))", "runs['1.12.0']", "print([*runs])", "[*runs.values()]"]
)
def test_no_chart_is_drawn_from_no_results(run, reader):
    run(INTO)
    run(INTO.replace("0.5", "0.25"))
    assert is_skipped_for_the_edit(run(reader))


def test_a_release_with_no_recording_says_which_have_one(run):
    assert "on torch 1.11.0 and 1.12.0 only" in run(INTO.replace("1.12.0", "1.13.1"))
    assert run("print(*runs)") == "1.11.0"
    assert run("dict(runs.items())['1.13.1']").startswith("Skipped.")


def test_an_edit_to_the_code_that_runs_first_is_named(run):
    head, *_, last = lesson_cell("05_clamp_structured", "%%on_release").splitlines()
    run("start = 'import torch\\n'")
    assert "recorded on torch" in run(f"{head} --after start\n{last}")
    run("start = 'import torch, os\\n'")
    assert "The code in `start` was edited" in run(f"{head} --after start\n{last}")


def test_trailing_spaces_are_no_edit(run):
    assert run(EXPORT.replace("\n", " \t\n") + "  \n \n") == run(EXPORT)


def test_the_advised_command_runs_when_it_is_not_on_the_path(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    advised = re.search(r"Install it with: (.*) install 1\.9\.0", run("%%on_release 1.9.0\n1"))[1]
    assert "1.9.0" in subprocess.check_output([*shlex.split(advised), "list"], text=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    monkeypatch.setitem(sys.modules, "ipykernel.kernelapp", None)
    assert errors.kitlib_command().endswith(" -m kitlib")
    monkeypatch.delitem(sys.modules, "ipykernel.kernelapp")
    assert errors.kitlib_command() == "kitlib"


def test_a_cell_that_calls_a_stub_is_skipped(run):
    run("def mine():\n    raise NotImplementedError")
    skipped = "Skipped. This runs your answer, so finish the exercise above first."
    assert run("code = mine()") == skipped
    assert run("print(code)") == skipped
    assert run("%%on_release 1.9.0 --after code\n1") == skipped
    assert (
        run("try: mine()\nexcept Exception as e: raise RuntimeError('wrapped') from e") == skipped
    )


@pytest.mark.parametrize(
    "cell",
    [
        "raise NotImplementedError('for this dtype')",
        "import asyncio; asyncio.AbstractEventLoop().stop()",
        "raise NotImplementedError\nexercise('1.2').check(mine)",
        "import triton.langauge",
    ],
)
def test_other_errors_are_not_skipped(run, cell):
    pytest.importorskip("triton")
    assert run(cell).endswith("[error]")


def test_stop_outside_an_import_needs_no_restart(run):
    assert "Restart" not in run("raise KeyboardInterrupt") + run("import json.absent")


def test_stop_in_the_middle_of_importing_the_compiler(tmp_path):
    program = """
import signal, sys
from IPython.core.interactiveshell import InteractiveShell

class Stop:
    def find_spec(self, name, *_):
        if name == "torch._dynamo.bytecode_transformation":
            sys.meta_path.remove(self)
            signal.default_int_handler(signal.SIGINT, None)

shell = InteractiveShell.instance()
shell.run_cell("%load_ext kitlib\\nimport torch\\nfrom kitlib import bugs")
sys.meta_path.insert(0, Stop())
compiling = "with bugs.split_cat.reintroduced(): torch.compile(abs, backend='eager')(torch.ones(1))"
for cell in (compiling, compiling, "from kitlib import errors; raise errors.moved('it')", "typo"):
    print("next cell")
    shell.run_cell(cell)
"""
    shown = subprocess.check_output([sys.executable, "-c", program], text=True)
    _, *cells, typo = shown.split("next cell")
    assert all("Restart the kernel" in " ".join(cell.split()) for cell in cells)
    assert "has moved" not in shown
    assert "NameError" in typo
