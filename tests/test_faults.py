"""Faults that any part of the kit can meet. Each ends in a sentence, and never in a traceback."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch

from kitlib.errors import why_unavailable
from tests.command import FULL, READ_ONLY, ends, kitlib, mounted, started

CAUSES = pytest.mark.parametrize(
    ("disk", "cause"),
    [(READ_ONLY, "Read-only file system"), (FULL, "No space left on device")],
    ids=["read-only", "full"],
)


def last_words(done):
    assert done.returncode == 2
    (line,) = done.stderr.strip().splitlines()
    return line


@CAUSES
@pytest.mark.parametrize("command", ["repro clamp_structured", "releases install 1.7.1"])
def test_a_cache_that_takes_no_write(command, disk, cause, tmp_path):
    done = kitlib(*command.split(), under=mounted(tmp_path, disk), KITLIB_HOME=tmp_path)
    assert f"{cause}. Fix that, or set KITLIB_HOME" in last_words(done)


@CAUSES
def test_a_working_folder_that_takes_no_write(disk, cause, tmp_path):
    assert cause in last_words(kitlib("lab", tmp_path, under=mounted(tmp_path, disk)))


def test_ctrl_c_during_a_build_leaves_no_library_and_no_compiler(tmp_path):
    process = started("repro", "clamp_structured", KITLIB_HOME=str(tmp_path))
    while process.poll() is None and not any(tmp_path.glob("kernels/*.building-*/*")):
        time.sleep(0.05)
    compilers = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[1].strip() == "kitlib: interrupted."
    assert process.returncode == 130
    assert compilers and all(ends(each.pid) for each in compilers)
    assert {path.suffix for path in tmp_path.glob("kernels/*")} <= {".lock"}


def test_a_private_module_that_the_backend_needs_has_moved(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import torch._inductor.compile_fx as module, torch._dynamo\ndel module.compile_fx\n"
    )
    script = """
import torch
from kitlib.errors import why_unavailable
try:
    torch.compile(lambda x: x + 1, backend="kitlib")(torch.ones(1))
except Exception as error:
    print(why_unavailable(error))
"""
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert said == f"torch {torch.__version__} has moved a part of torch._inductor.compile_fx.\n"


@pytest.mark.parametrize(
    ("module", "code", "moved"),
    [
        ("kitlib.part", "import torch._gone", "torch._gone"),
        ("kitlib.part", "import torch._dynamo; torch._dynamo.config.gone", "config.gone"),
        ("kitlib.part", "import torch._dynamo as d; d.config.patch(gone=1).__enter__()", ".gone"),
        ("kitlib.part", "import torch; torch.gone", None),
        ("kitlib.part", "import other._gone", None),
        ("__main__", "import torch._gone", None),
    ],
)
def test_only_the_kits_own_use_of_private_names_is_excused(module, code, moved):
    with pytest.raises((ImportError, AttributeError)) as raised:
        exec(code, {"__name__": module})
    reason = why_unavailable(raised.value)
    assert reason is None if moved is None else reason.endswith(f"{moved}.")
