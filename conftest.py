"""Where there is no Triton, a test or notebook cell that needed it is skipped, by name.

Nothing lists them. Each one runs, and is skipped only if it fails and the failure speaks of the
missing Triton. `--no-triton` hides an installed one, to show what a Mac sees.
"""

import importlib.util
import os
import re
import shutil
import sys
import traceback
from pathlib import Path

import pytest

from kitlib.errors import causes

HIDE_TRITON = Path(__file__).parent / "tests" / "platforms" / "no_triton"
# Python's words for a missing or hidden module, and the kit's.
NO_TRITON = re.compile(
    r"No module named \W*triton|import of triton halted|needs Triton|Triton cannot be imported"
)
# nbval runs a notebook in its own folder, where it makes working copies of PyTorch, and tests.
NOTEBOOKS = Path(__file__).parent / "notebooks"
collect_ignore_glob = ["notebooks/pytorch-*", "notebooks/primers/pytorch-*"]


def pytest_addoption(parser):
    parser.addoption("--no-triton", action="store_true", help="run as if Triton were missing")


def pytest_configure(config):
    if config.getoption("--no-triton"):
        sys.modules["triton"] = None
        inherited = os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HIDE_TRITON), inherited]))
    runs_notebooks = config.getoption("nbval", False) or config.getoption("nbval_lax", False)
    if runs_notebooks and not hasattr(config, "workerinput"):
        before = made_by_notebooks()  # these hold somebody's work
        config.add_cleanup(lambda: remove(made_by_notebooks() - before))


def made_by_notebooks():
    return {*NOTEBOOKS.glob("pytorch-*"), *NOTEBOOKS.glob("primers/pytorch-*")}


def remove(made):
    for path in made:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if failed_with_no_triton(report) and NO_TRITON.search(report.longreprtext):
        skip(report, collector)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if failed_with_no_triton(report) and call.excinfo:
        is_cell = item.path.suffix == ".ipynb"
        if cell_says_so(item) if is_cell else failure_says_so(call.excinfo.value, report):
            skip(report, item)
    if report.failed and needs_missing_simd(item):
        skip(report, item, "SIMD")
    return report


def needs_missing_simd(item):
    """Whether it is a cell that shows a bug of Inductor's SIMD loops, which are switched off."""
    needs_simd = item.path.suffix == ".ipynb" and item.cell.metadata.get("needs") == "SIMD"
    return needs_simd and os.environ.get("ATEN_CPU_CAPABILITY") == "default"


def failed_with_no_triton(report):
    return report.failed and importlib.util.find_spec("triton") is None


def cell_says_so(item):
    """Whether nbval's cell ran to its end, and has more to say of Triton than is stored."""
    outputs = item.test_outputs or []
    raised = any(output.output_type == "error" for output in outputs)
    return not raised and bool(lines_on_triton(outputs) - lines_on_triton(item.cell.outputs))


def lines_on_triton(outputs):
    texts = (each.get("text") or each.get("data", {}).get("text/plain", "") for each in outputs)
    return {line for line in "\n".join(texts).splitlines() if "Triton" in line}


def failure_says_so(error, report):
    """The kit may have put the lack into a result, so the failing code's variables count too."""
    texts = [report.capstdout, report.capstderr]
    for cause in causes(error):
        texts.append(str(cause))
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            if Path(frame.f_code.co_filename).name.startswith("test_"):
                texts.append(repr(list(frame.f_locals.values())))
    return any(map(NO_TRITON.search, texts))


def skip(report, node, missing="Triton"):
    report.outcome = "skipped"
    report.longrepr = (str(node.path), None, f"Skipped: {node.name} needs {missing}")
