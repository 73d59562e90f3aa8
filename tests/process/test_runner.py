import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from kitlib import paths
from kitlib.errors import KitError
from kitlib.process import Child, Limits, Python, isolated, run_limited
from tests.process import jobs

ENV = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
BARE = Python(preload=(), env=ENV)


@pytest.fixture(params=["forked", "fresh"])
def either_way(request, monkeypatch):
    if request.param == "fresh":
        monkeypatch.setenv("KITLIB_FRESH_PROCESS", "1")


needs_a_server = pytest.mark.skipif(
    sys.platform == "darwin" or os.environ.get("KITLIB_FRESH_PROCESS") == "1",
    reason="each job gets a fresh process here",
)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_job_gives_its_items_and_no_fault(either_way):
    assert isolated(jobs.count, 3, python=BARE) == ([0, 1, 2], None)


def test_a_job_answers_messages_until_it_is_stopped_from_another_thread(either_way):
    with Child(jobs.echo, python=BARE) as child:
        for item in (21, b"x" * 3_000_000):
            child.send(item)
            assert next(child) == item * 2
        threading.Timer(0.1, child.stop).start()
        assert list(child) == []
    assert child.fault.kind == "signal"


@pytest.mark.parametrize(
    ("how", "limits", "kind", "text"),
    [
        ("hang", Limits(), "time", "ran for more than 0.2 s and was stopped"),
        ("crash", Limits(), "signal", "crashed (Segmentation fault)"),
        ("raise", Limits(), "status", "exited with status 1 (ValueError: no such dim)"),
        ("exit", Limits(), "status", "exited early"),
        ("print", Limits(), "output", "printed more than 1 MB and was stopped"),
        ("hoard", Limits(memory=1e8), "memory", "took more than 0.1 GB and was stopped"),
    ],
)
def test_a_fault_says_what_happened_and_where(how, limits, kind, text, either_way):
    with Child(jobs.fail, how, python=BARE, limits=limits) as child:
        assert next(child) == "began"
        child.allow(0.2 if how == "hang" else 60)
        assert list(child) == []
    assert (child.fault.kind, str(child.fault)) == (kind, text)
    if how in ("hang", "crash", "raise"):
        line = next(line for file, line in child.fault.stack if file == jobs.__file__)
        assert f'"{how}"' in Path(jobs.__file__).read_text().splitlines()[line - 2]


def test_the_kits_own_error_is_raised_in_the_parent():
    with pytest.raises(KitError, match="Give a file"):
        isolated(jobs.fail, "refuse", python=BARE)


def test_a_failure_of_the_kit_itself_is_no_fault_of_the_program(either_way):
    with pytest.raises(KitError, match=r"The kit itself failed.*TypeError.*pickle"):
        isolated(jobs.yield_what_cannot_be_sent, python=BARE)


def test_preloading_does_not_count_against_a_jobs_time(either_way):
    slow = Python((f"{jobs.__name__}:load_slowly",), ENV)
    assert isolated(jobs.count, 1, timeout=1.5, python=slow) == ([0], None)


@needs_a_server
@pytest.mark.parametrize(
    ("gpu", "is_forked"), [("untouched", True), ("started", False), ("started unseen", False)]
)
def test_only_a_server_that_left_the_gpu_alone_is_forked(gpu, is_forked):
    python = Python((f"{jobs.__name__}:load_a_torch_with_a_gpu",), ENV | {"GPU": gpu})
    for _ in range(2):
        assert isolated(jobs.use_the_gpu, python=python) == ([(is_forked, None)], None)


@needs_a_server
def test_a_server_is_shared_until_a_variable_changes(tmp_path, monkeypatch):
    assert BARE.warm() is BARE.warm()
    red = Python((), ENV | {"COLOUR": "red"})
    assert red.warm() is not BARE.warm()
    monkeypatch.chdir(tmp_path)
    [(*_, folder, colour)], _ = isolated(jobs.whereabouts, python=red)
    assert (Path(folder), colour) == (tmp_path.resolve(), "red")


def test_a_server_never_hides_an_edit(tmp_path, either_way):
    search = os.pathsep.join([str(tmp_path), ENV["PYTHONPATH"]])
    python = Python(("setting",), ENV | {"PYTHONPATH": search, "PYTHONDONTWRITEBYTECODE": "1"})
    setting = tmp_path / "setting.py"
    for value in (1, 2):
        setting.write_text(f"VALUE = {value}")
        assert isolated(jobs.read_setting, python=python) == ([value], None)
    setting.write_text("\nVALUE = 1 / 0")
    with Child(jobs.read_setting, python=python) as child:
        assert list(child) == []
    assert child.fault.error.startswith("ZeroDivisionError")
    assert child.fault.stack[0] == (str(setting), 2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the keeper")
def test_closing_a_child_ends_even_a_daemon_that_it_left(either_way):
    with Child(jobs.leave_a_daemon, python=BARE) as child:
        assert alive(daemon := next(child))
    assert not alive(daemon)


def test_a_traceback_has_no_colour_though_jupyter_asks_for_it(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    done = run_limited([sys.executable, "-c", "1 / 0"], timeout=60)
    assert 'File "<string>", line 1' in done.stderr and "\x1b" not in done.stderr


def test_a_command_has_its_own_folder_and_variables(tmp_path):
    script = "echo $COLOUR; pwd -P >&2; exit 3"
    done = run_limited(["sh", "-c", script], timeout=60, cwd=tmp_path, env={"COLOUR": "red"})
    assert (done.stdout, done.stderr) == ("red\n", f"{tmp_path.resolve()}\n")
    assert done.fault == "exited with status 3"
    with pytest.raises(FileNotFoundError):
        run_limited(["no-such-program"], timeout=60)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_killed_check(number, tmp_path):
    case = tmp_path / "case.py"
    source = (paths.DATA / "cases" / "mask_uint8_any.py").read_text()
    case.write_text(f"{source}\nimport os\nos.system('touch began; sleep 600')\n")
    check = subprocess.Popen([sys.executable, "-m", "kitlib", "check", case], cwd=tmp_path)
    try:
        assert eventually((tmp_path / "began").exists)
        family = psutil.Process(check.pid).children(recursive=True)
    finally:
        check.send_signal(number)
        check.wait()
    assert len(family) >= 3
    assert eventually(lambda: not any(alive(each.pid) for each in family), seconds=20)


@needs_a_server
def test_threads_share_one_server():
    python = Python((), ENV | {"COLOUR": "green"})
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda _: isolated(jobs.whereabouts, python=python), range(4))
        assert len({server for [(server, *_)], _ in runs}) == 1
