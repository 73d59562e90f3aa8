"""What the kit does on machines that the tests do not run on."""

import os
import signal
import subprocess
import sys

import pytest

from kitlib import cli, process
from kitlib.errors import USE_WSL
from kitlib.internals import compiler_setup
from kitlib.kernels import toolchain
from kitlib.releases import pins
from kitlib.workshop import doctor, lab


def test_pins_for_another_platform_orphan_no_recording(monkeypatch):
    before, pinned = pins.digest("1.9.0"), pins.by_platform("1.9.0")["linux-64"]
    monkeypatch.setattr(pins, "by_platform", lambda _: {"osx-arm64": [], "linux-64": pinned})
    assert pins.digest("1.9.0") == before
    monkeypatch.setattr(pins, "by_platform", lambda _: {"linux-64": pinned[1:]})
    assert pins.digest("1.9.0") != before


@pytest.mark.parametrize(
    ("macos", "shown"), [("Abort trap: 6", "Aborted"), ("Bus error: 10", "Bus error")]
)
def test_a_crash_has_one_name_everywhere(macos, shown, monkeypatch):
    monkeypatch.setattr(signal, "strsignal", lambda number: macos)
    assert process.signal_name(6) == shown


def run_as(platform, monkeypatch, *words):
    """The command's exit status on another platform."""
    monkeypatch.setattr(sys, "argv", ["kitlib", *map(str, words)])
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "platform", platform)
        cli.main()
    return stop.value.code


@pytest.mark.parametrize("words", ["lab", "doctor", "grade .", "repro", "releases list"])
def test_windows_gets_one_sentence(words, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert run_as("win32", monkeypatch, *words.split()) == 2
    assert capsys.readouterr().err == f"kitlib: {USE_WSL}\n"
    assert not any(tmp_path.iterdir())


def test_a_teacher_on_windows_can_write_the_pack(monkeypatch, tmp_path):
    assert run_as("win32", monkeypatch, "workshop", tmp_path) == 0
    assert any(tmp_path.glob("*.ipynb"))


@pytest.mark.parametrize(
    ("platform", "status", "word"), [("darwin", 0, "skipped"), ("linux", 1, "FAILED")]
)
def test_a_mac_is_healthy_without_triton(platform, status, word, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "triton.language", None)
    monkeypatch.setattr(doctor, "PROBES", [p for p in doctor.PROBES if "Triton" in p.name])
    assert run_as(platform, monkeypatch, "doctor") == status
    assert capsys.readouterr().out.split()[:2] == [word, "Triton"]


def test_the_lab_has_this_environments_commands_on_its_path(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    found = subprocess.check_output("command -v kitlib", shell=True, env=lab.environment())
    assert found.decode().startswith(sys.prefix)


def test_inductor_finds_a_compiler_of_several_words(monkeypatch, tmp_path):
    from torch._inductor import config, cpp_builder

    monkeypatch.setenv("CXX", f"env {toolchain.compiler()} -Danswer=42")
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path))
    with config.patch({"cpp.cxx": ("env g++",)}):
        compiler_setup.wrap_compiler_arguments.__wrapped__()
        command = [cpp_builder.get_cpp_compiler(), "-E", "-P", "-"]
    assert subprocess.check_output(command, input="answer", text=True).strip() == "42"


@pytest.mark.slow
def test_torch_compile_keeps_the_arguments_in_cxx(tmp_path):
    (wrapper := tmp_path / "log-and-run").write_text('#!/bin/sh\necho "$@" >> "$0.log"\nexec "$@"')
    wrapper.chmod(0o755)
    program = "import torch; print(torch.compile(torch.neg, backend='kitlib')(torch.ones(1)))"
    env = {"CXX": f"{wrapper} {toolchain.compiler()} -DMINE", "ATEN_CPU_CAPABILITY": "default"}
    env |= {"KITLIB_HOME": str(tmp_path), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    shown = subprocess.check_output([sys.executable, "-c", program], env=os.environ | env)
    assert shown == b"tensor([-1.])\n"
    built = [line for line in wrapper.with_suffix(".log").open() if "-shared" in line]
    assert built and all("-DMINE" in line for line in built)
