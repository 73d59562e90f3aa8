"""`make setup`, with stand-ins for Python and pip so that nothing is downloaded."""

import functools
import os
import shutil
import subprocess
import sys
import threading
import venv
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from kitlib import bootstrap

CHECKOUT = Path(__file__).parents[2]
# It tells its version, makes an environment of links to itself, and logs what pip is asked.
PYTHON = """#!/bin/sh
[ "$1" = -I ] && exec "{real}" "$@"
PATH=/usr/bin:/bin
case "$1 $2" in
"-c import ensurepip"*) [ ! -e no-ensurepip ] ;;
"-c "*) echo {version} ;;
"-m venv")
  mkdir -p "$3/bin" && touch "$3/pyvenv.cfg" && ln -s "$0" "$3/bin/python"
  printf '#!/bin/sh\\necho "pip 25 from %s/lib/pip (python {version})"' "$3" > "$3/bin/pip"
  chmod +x "$3/bin/pip" ;;
"-m pip")
  case "$*" in
  *"config list") cat pip-settings 2>/dev/null ;;
  *--editable*) echo {version} >> installs && [ ! -e offline ] ;;
  *) echo "$*" >> torch-steps && [ ! -e offline ] && [ ! -e no-cpu-index ] ;;
  esac ;;
esac
"""


class Clone:
    def __init__(self, root):
        self.folder, self.path = root / "my clöne", root / "bin"
        (self.folder / "kitlib").mkdir(parents=True)
        self.path.mkdir()
        for name in ("Makefile", "pyproject.toml", "constraints.txt", "kitlib/bootstrap.py"):
            shutil.copy(CHECKOUT / name, self.folder / name)
        (self.folder / "installs").touch()
        (self.folder / "torch-steps").touch()

    def add_python(self, name, version):
        (self.path / name).write_text(PYTHON.format(real=sys.executable, version=version))
        (self.path / name).chmod(0o755)

    def make(self, *words):
        command, env = [shutil.which("make"), *words], {"PATH": str(self.path)}
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)

    def installs(self, *words):
        """Run `make setup`, and give the Python version of every install so far."""
        done = self.make("setup", *words)
        assert done.returncode == 0, done.stderr
        return (self.folder / "installs").read_text().split()

    def torch_steps(self):
        return (self.folder / "torch-steps").read_text().splitlines()


@pytest.fixture
def clone(tmp_path):
    clone = Clone(tmp_path)
    clone.add_python("python3", "3.11")
    return clone


@pytest.mark.parametrize("version", ["3.9", "3.15"])
def test_an_unsupported_python_is_named_and_another_is_found(clone, version):
    clone.add_python("python3", version)
    assert f"python3 is Python {version}. The kit needs Python 3.11" in clone.make("lab").stderr
    assert not (clone.folder / ".venv").exists()
    clone.add_python("python3.12", "3.12")
    assert clone.installs() == ["3.12"]


def test_an_environment_that_an_old_python_made_is_replaced(clone):
    clone.add_python("python3", "3.9")
    subprocess.run([clone.path / "python3", "-m", "venv", clone.folder / ".venv"], check=True)
    clone.add_python("mine", "3.12")
    assert clone.installs("PYTHON=mine") == ["3.12"]
    assert clone.installs() == ["3.12"]


def test_pip_runs_again_only_for_a_reason(clone):
    assert clone.installs() == clone.installs() == ["3.11"]
    (clone.folder / "constraints.txt").write_text("")
    assert clone.installs() == ["3.11"] * 2
    clone.add_python("python3.13", "3.13")
    assert clone.installs("PYTHON=python3.13") == ["3.11", "3.11", "3.13"]


def test_an_environment_from_another_place_or_machine_is_not_trusted(clone):
    clone.installs()
    clone.folder = clone.folder.rename(clone.folder.with_name("mounted"))
    assert len(clone.installs()) == 2
    (clone.folder / ".venv/bin/pip").write_text("#!/opt/homebrew/bin/python3.12\n")
    assert len(clone.installs()) == 3


def test_a_failed_download_is_tried_again(clone):
    (clone.folder / "offline").touch()
    assert "run make again" in clone.make("setup").stderr
    (clone.folder / "offline").unlink()
    assert len(clone.installs()) == 2


def test_debians_missing_package_is_named(clone):
    (clone.folder / "no-ensurepip").touch()
    assert "apt install python3.11-venv" in clone.make("setup").stderr


def test_a_folder_that_is_no_environment_is_not_emptied(clone):
    clone.installs("VENV=kitlib")
    assert (clone.folder / "kitlib/bootstrap.py").exists()


def test_a_machine_that_torch_has_no_build_for_is_told_where_to_go():
    assert "WSL2" in bootstrap.refusal("win32", "AMD64", "")
    assert "Intel" in bootstrap.refusal("darwin", "x86_64", "15.1")
    assert "macOS 14" in bootstrap.refusal("darwin", "arm64", "13.6.1")
    assert bootstrap.refusal("darwin", "arm64", "14.0") is None
    assert bootstrap.refusal("linux", "aarch64", "") is None


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux's torch brings CUDA")


@on_linux
def test_the_cpu_build_is_the_default_and_its_absence_stops_nothing(clone):
    (clone.folder / "no-cpu-index").touch()
    done = clone.make("setup")
    assert done.returncode == 0 and "The CPU build could not be fetched" in done.stdout
    (step,) = clone.torch_steps()
    assert f"--index-url {bootstrap.CPU_INDEX} --constraint" in step
    assert clone.installs() == ["3.11"]


@on_linux
@pytest.mark.parametrize(
    ("setting", "is_a_source"),
    [
        (":env:.find-links='wheels'", True),
        ("global.extra-index-url='http://localhost/cu130'", True),
        ("install.index-url='http://localhost/simple'", True),
        ("global.timeout='60'", False),
    ],
)
def test_what_pip_has_been_told_decides(clone, setting, is_a_source):
    (clone.folder / "pip-settings").write_text(setting)
    assert clone.installs() == ["3.11"]
    assert len(clone.torch_steps()) == (0 if is_a_source else 1)


@on_linux
def test_a_gpu_build_replaces_the_cpu_build_and_stays(clone):
    clone.installs()
    (clone.folder / ".venv/lib/python3.11/site-packages/torch-2.13.0+cpu.dist-info").mkdir(
        parents=True
    )
    assert len(clone.installs("GPU=1")) == 2
    (clone.folder / "constraints.txt").write_text("")
    assert len(clone.installs()) == 3
    assert clone.torch_steps()[1:] == ["-m pip uninstall --yes torch"]


def write_index(folder, *versions):
    """An index whose torch is empty, and needs a package that the index lacks."""
    (folder / "torch").mkdir(parents=True)
    for version in versions:
        with zipfile.ZipFile(folder / "torch" / f"torch-{version}-py3-none-any.whl", "w") as wheel:
            info = f"torch-{version}.dist-info"
            facts = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\nRequires-Dist: sympy"
            wheel.writestr(f"{info}/METADATA", facts)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")


@on_linux
@pytest.mark.long
def test_the_real_pip_takes_the_pinned_cpu_build_from_an_index(tmp_path, monkeypatch, capfd):
    write_index(tmp_path / "index", "2.13.0+cpu", "2.14.0+cpu")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(bootstrap, "_install_the_kit", lambda *_: None)
    venv.create(environment := tmp_path / "venv", with_pip=True)

    def installed(pins):
        bootstrap._install(environment, pins)
        return [path.stem for path in environment.glob("lib/*/site-packages/torch-*")]

    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(bootstrap, "CPU_INDEX", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert installed("torch==2.13.0") == ["torch-2.13.0+cpu"]
        server.shutdown()
    assert "could not be fetched" not in capfd.readouterr().out
    assert installed("torch==2.14.0") == ["torch-2.13.0+cpu"]
    assert "could not be fetched" in capfd.readouterr().out
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert bootstrap._pip_has_its_own_sources(environment)
