"""A script or a report, through `check`, `trace`, the loader and the shrinker."""

import json
import subprocess
import sys

import pytest
import torch

from kitlib.diagnose import check_file, loader, shrink, shrink_file, trace_file
from kitlib.errors import KitError
from kitlib.programs.files import sources

WRONG = """\
import sys, torch

def wrong(graph, _):
    return lambda *args: [y + 1 for y in graph(*args)]

def doubled(x):
    return x * 2
"""
RIGHT = "import torch\ntorch.compile(lambda x: x + 1, backend='eager')(torch.ones(2{}))\n"
on_the_pinned_release = pytest.mark.skipif(
    not torch.__version__.startswith("2.13.0"), reason="the bug is that of one release"
)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    def save(text, name="script.py"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    monkeypatch.chdir(tmp_path)
    return save


def test_a_script_runs_as_python_would_run_it(saved, tmp_path, capsys):
    saved("size = 3", "beside.py")
    script = saved(
        f"import atexit, sys, beside\n{RIGHT.format('')}"
        "from concurrent import futures\npool = futures.ThreadPoolExecutor()\npool.submit(int)\n"
        "atexit.register(print, 'bye')\n"
        "log = open('log.txt', 'w')\nlog.write('kept')\n"
        "print(__name__, sys.argv[1:], beside.size)\nsys.exit(3)"
    )
    report = check_file(sources.read(script, ["-n", "1"]))
    assert report["dynamo"].reason == "compared 1 of 1 call; the script itself exited with status 3"
    assert report.ok
    assert capsys.readouterr().out == "__main__ ['-n', '1'] 3\nbye\n"
    assert (tmp_path / "log.txt").read_text() == "kept"


@pytest.mark.skipif(torch.cuda.is_available(), reason="it would run on the GPU")
def test_an_ok_on_the_cpu_says_that_the_bug_may_need_a_gpu(saved):
    saved(RIGHT.format(", device='cuda'"), "beside.py")
    assert "may need a GPU" in check_file(saved("import beside"))["dynamo"].reason


def test_a_failure_outlives_the_scripts_process(saved):
    ending = "torch.compile(doubled, backend=wrong)(torch.ones(2))\nimport os; os._exit(0)"
    assert check_file(saved(WRONG + ending))["inductor"].verdict == "mismatch"


@pytest.mark.long
def test_the_command_prints_each_line_once_and_keeps_json_clean(saved):
    script = saved(
        f"{WRONG}print(sys.argv[1], torch.compile(doubled, backend=wrong)(torch.ones(1)))"
    )
    command = [sys.executable, "-m", "kitlib", "check", script]
    ran = subprocess.run([*command, "--", "--mine"], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.count("(the call)")) == (1, 1)
    assert ran.stdout.startswith("--mine tensor([3.])\ninductor  mismatch\n")
    assert "your code: script.py:7" in ran.stdout
    ran = subprocess.run([*command, "--json", "--no-explain", "--", "a"], capture_output=True)
    assert json.loads(ran.stdout)["routes"]["inductor"]["verdict"] == "mismatch"


def test_a_crash_is_put_down_to_its_call(saved):
    call = "torch.compile(doubled, backend=lambda *_: __import__('os').abort())(torch.ones(2))"
    found = check_file(saved(WRONG + call), explain=False)["inductor"]
    assert found.crashed
    assert found.lines[0].startswith("script.py:8")


ABORTS_IN_ITS_BACKWARD = """\
import os, torch

def backend(graph, _):
    def run(*args):
        (y,) = graph(*args)
        y.register_hook(lambda _: os.abort())
        return [y]
    return run

y = torch.compile(lambda x: x * 2, backend=backend)(torch.ones(2, requires_grad=True))
y.sum().backward()
"""


@pytest.mark.long
def test_a_crash_after_a_call_is_put_down_to_it_only_if_it_crashes_alone(saved):
    found = check_file(saved(ABORTS_IN_ITS_BACKWARD), explain=False)["inductor"]
    assert found.crashed
    assert found.lines[0].startswith("script.py:10")
    with pytest.raises(KitError, match="Between the calls"):
        check_file(saved(RIGHT.format("") + "__import__('os').abort()"))


@pytest.mark.parametrize(
    ("text", "message"),
    [("print(1)", "compiles nothing"), ("import absent", "ended with ModuleNotFoundError")],
)
def test_a_script_that_compiles_nothing_says_so(saved, text, message):
    with pytest.raises(KitError, match=message):
        check_file(saved(text))


@pytest.mark.long
def test_a_report_cannot_touch_your_files(saved):
    mine = saved("mine", "mine.txt")
    report = saved(f"```\n{RIGHT.format('')}open({str(mine)!r}, 'w')\n```", "report.md")
    assert "the script itself ended with" in check_file(report)["dynamo"].reason
    assert mine.read_text() == "mine"


@pytest.mark.long
def test_trace_takes_a_script(saved):
    found = trace_file(saved(RIGHT.format("")))
    assert found.route == "dynamo"
    assert any(line.startswith("script.py:2") for line in found.lines)


@pytest.mark.long
def test_a_script_becomes_a_case(saved):
    script = saved(
        WRONG
        + """
def attempt(f, inputs):
    try:
        with torch.no_grad():
            print(f(*inputs))
    except Exception as error:
        print(error)

def main(size=2):
    for backend in ("eager", wrong):
        expected = doubled(torch.ones(size))
        attempt(torch.compile(doubled, backend=backend), [torch.ones(size)])

if __name__ == "__main__":
    main()
"""
    )
    case = loader.as_case(script)
    assert "torch.compile" not in case.source
    assert check_file(saved(case.source, "case.py"), routes=case.route, explain=False).failures


@pytest.mark.slow
@on_the_pinned_release
def test_a_bug_in_dynamo_goes_from_a_report_to_a_short_script(saved):
    from tests.scripts.test_reports import REPORTS

    shrunk = shrink_file(REPORTS / "report.md")
    assert "x * 3" not in shrunk.script
    assert "maxlen=0" in shrunk.script
    assert "AssertionError" in shrunk.report(versions=False)
    ran = subprocess.run([sys.executable, saved(shrunk.script)], capture_output=True, text=True)
    assert "AssertionError" in ran.stderr


@pytest.mark.slow
@on_the_pinned_release
def test_a_function_is_shrunk_by_its_python():
    def add_bucket(x):
        y = x.cos() * 2
        return y + round(len(x), -1)

    calls = [(torch.zeros(12),), (torch.zeros(17),)]
    script = shrink(add_bucket, calls=calls, route="dynamo").script
    assert "round(" in script
    assert "cos" not in script
