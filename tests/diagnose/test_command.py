"""`kitlib check`, whose routes each run in a real subprocess."""

import json
import os
import signal
import sys

import pytest

from kitlib.cli import main
from kitlib.diagnose import check_file, shrink_file
from kitlib.errors import KitError
from kitlib.programs.files import cases
from tests.command import started
from tests.diagnose.models import CASES

FAULTY = """\
import os, time, torch

def fn(x):
    print("noise")
    y = torch.cos(x + 1)
    if torch.jit.is_tracing():
        {fault}
    return y

def inputs():
    return (torch.ones(3),)
"""


@pytest.fixture
def kitlib(monkeypatch, capfd, tmp_path):
    def run(*args):
        monkeypatch.setattr(sys, "argv", ["kitlib", *map(str, args)])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code, *capfd.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_a_file_from_windows_in_a_folder_with_accents(kitlib, tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    (folder / "beside_it.py").write_text("BOUND = 0.5", encoding="utf-8")
    source = (CASES / "clamp_promotes_to_bound.py").read_text(encoding="utf-8")
    source = f"from beside_it import BOUND  # é\nprint(BOUND)\n{source}"
    (folder / "cas é.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    code, out, _ = kitlib("check", folder / "cas é.py", "--route", "aot_eager", "--json")
    verdicts = {name: found["verdict"] for name, found in json.loads(out)["routes"].items()}
    assert (code, verdicts) == (0, {"eager": "ok", "aot_eager": "ok"})


def test_a_crash_is_a_verdict_and_the_run_goes_on(kitlib, tmp_path):
    (tmp_path / "case.py").write_text(FAULTY.format(fault="os.kill(os.getpid(), 9)"))
    code, out, _ = kitlib("check", "case.py", "--route", "onnx-torchscript", "--route", "eager")
    assert code == 1
    assert out.startswith("onnx-torchscript  error\n    it crashed (Killed")
    assert "eager             ok" in out


@pytest.mark.long
def test_a_check_that_compared_nothing_exits_2(kitlib, tmp_path):
    (tmp_path / "case.py").write_text(FAULTY.format(fault="pass").replace("x + 1", "x.view(7)"))
    code, _, err = kitlib("check", "case.py", "--route", "dynamo", "--report", "report.md")
    assert code == 2
    assert "dynamo could not be compared" in err
    assert not (tmp_path / "report.md").exists()


@pytest.mark.long
def test_ctrl_c_while_shrinking_writes_the_best_script_so_far(tmp_path):
    chain = "".join(f"    x = x.cos() + {n}\n" for n in range(40))
    (tmp_path / "case.py").write_text(
        "import torch\n"
        "def wrong(graph, _):\n    return lambda *args: [y + 1 for y in graph(*args)]\n"
        "torch._dynamo.backends.registry.lookup_backend('eager')\n"
        "torch._dynamo.backends.registry._COMPILER_FNS['eager'] = wrong\n"
        f"def fn(x):\n{chain}    return x\n"
        "inputs = lambda: (torch.ones(3),)\n"
    )
    small = tmp_path / "small.py"
    process = started(
        "check", tmp_path / "case.py", "--route", "dynamo", "--no-explain", "--shrink", small
    )
    assert any("Shrinking: operators" in line for line in process.stderr)
    os.killpg(process.pid, signal.SIGINT)
    assert "Wrote" in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "def fn" in small.read_text()


@pytest.mark.slow
def test_inductor_is_skipped_without_a_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    found = check_file(CASES / "mask_uint8_min.py", routes="inductor")["inductor"]
    assert found.verdict == "skipped"
    assert "C++ compiler" in found.reason


@pytest.mark.slow
def test_a_hang_is_a_verdict(tmp_path):
    (tmp_path / "case.py").write_text(FAULTY.format(fault="time.sleep(1000)"))
    report = check_file(tmp_path / "case.py", routes="onnx-torchscript", timeout=30)
    assert report["onnx-torchscript"].reason == "it ran for more than 30 s and was stopped"


@pytest.mark.slow
def test_a_crash_can_be_shrunk(tmp_path):
    # Eager rejects the index. Inductor's check throws inside a parallel loop, which aborts.
    (tmp_path / "case.py").write_text(
        "import torch\n"
        "torch.set_num_threads(2)\n"
        "fn = lambda x, i: (x + 1)[i * 2]\n"
        "inputs = lambda: (torch.ones(4), torch.full((100_000,), 9))\n"
    )
    failure = check_file(tmp_path / "case.py", routes="inductor")["inductor"]
    if not failure.crashed:
        pytest.skip("this Inductor raises instead of aborting")
    shrunk = shrink_file(tmp_path / "case.py", failure=failure, seconds=60)
    assert shrunk.finding.crashed
    assert shrunk.operators_after < shrunk.operators_before


def test_shrink_and_report_write_their_files(kitlib, tmp_path):
    case, route = CASES / "onnx_index_is_true.py", ("--route", "onnx-torchscript")
    code, out, err = kitlib(
        "check", case, *route, "--shrink", "é 1.py", "--report", "r.md", "--json"
    )
    found = json.loads(out)["routes"]["onnx-torchscript"]
    assert (code, found["verdict"], found["cured_by_kit"]) == (1, "mismatch", True)
    assert found["lessons"] == ["04_onnx_bool_index"]
    assert "Wrote é 1.py" in err
    assert cases.read(tmp_path / "é 1.py") in (tmp_path / "r.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["check", "absent.py"], "Cannot read absent.py"),
        (["check", "."], "Cannot read ."),
        (["check", "mine.py", "--route", "onnx"], "No route is called 'onnx'"),
        (["check", "mine.py", "--shrink", "mine.py"], "mine.py exists already"),
        (["check", "mine.py", "--shrink", "a", "--report", "a"], "a file each"),
        (["check", "mine.py", "--report", "absent/a.md"], "folder is missing"),
        (["check", "mine.py"], "must define `fn`"),
        (["bisect", "mine.py"], "must define `fn`"),
        (["bisect", "mine.py", "--all", "--releases", "1.9.0"], "not both"),
    ],
)
def test_a_bad_file_or_argument_exits_2(kitlib, tmp_path, args, message):
    (tmp_path / "mine.py").write_text("work = 1")
    code, out, err = kitlib(*args)
    assert (code, out) == (2, "")
    assert message in err
    assert (tmp_path / "mine.py").read_text() == "work = 1"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"def fn(:", "SyntaxError.*line 1"),
        ("fn = 1".encode("utf-16"), "encoding|null bytes"),
        (b"\nimport no_such_module", "line 2: ModuleNotFoundError"),
        (b"raise SystemExit(0)", "line 1: SystemExit"),
        (b"fn = abs", r"must define `inputs\(\)`"),
        (b"fn = inputs = abs\nOPTIONS = 1", "`OPTIONS`.* must be a dict"),
        (b"fn = inputs = abs\nCOMPARE = ['speed']", "`COMPARE`.* must be a list"),
        (b"fn = abs\ndef calls():\n    yield 1 / 0", "line 3: ZeroDivisionError"),
        (b"fn = abs\ndef inputs(): pass", "returns nothing"),
        (b"fn = abs\ndef inputs():\n    return 1 / 0", "line 3: ZeroDivisionError"),
    ],
)
def test_a_bad_case_file_names_its_cause(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "case.py").write_bytes(content)
    with pytest.raises(KitError, match=message):
        cases.load(tmp_path / "case.py")
