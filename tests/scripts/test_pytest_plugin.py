import subprocess
import sys

import pytest

SUITE = """\
import torch

def wrong(graph, _):
    return lambda *args: [y + 1 for y in graph(*args)]

@torch.compile(backend=wrong)
def doubled(x):
    return x * 2

def test_blind():
    assert doubled(torch.ones(2)).shape == (2,)

def test_right():
    torch.compile(lambda x: x + 1, backend="eager")(torch.ones(2))
"""


def run_pytest(folder, suite, *options):
    (folder / "test_suite.py").write_text(suite)
    plugins = ["--disable-plugin-autoload", "-p", "kitlib.pytest_plugin"]
    command = [sys.executable, "-m", "pytest", *plugins, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_without_the_flag_it_imports_no_torch(tmp_path):
    suite = "import sys\ndef test_it():\n    assert 'torch' not in sys.modules"
    assert "1 passed" in run_pytest(tmp_path, suite)


@pytest.mark.long
def test_the_test_in_which_a_call_differs_fails(tmp_path):
    out = run_pytest(tmp_path, SUITE, "--kitlib")
    assert "FAILED test_suite.py::test_blind" in out
    assert "1 failed, 1 passed" in out
    assert "your code: test_suite.py:8" in out
    assert "agree with eager: 1. Differ: 1." in out
