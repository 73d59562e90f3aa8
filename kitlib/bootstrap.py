"""`make setup`: build a clone's virtual environment, or fix one that cannot work here.

This script runs before anything is installed, perhaps on Apple's Python 3.9. So it imports only
the standard library, and must stay readable to a Python that it will refuse.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHONS = ("3.11", "3.12", "3.13", "3.14")  # those that every pin has a wheel for
OLDEST_MACOS = 14  # that the pinned torch has a wheel for
# On Linux, PyPI's torch brings gigabytes of CUDA, which the lessons do not use.
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
_GPU_MARK = "gpu"  # a file in an environment whose owner has asked for a GPU build

_INSTALL_A_PYTHON = (
    f"The kit needs Python {PYTHONS[0]} to {PYTHONS[-1]}. Install one (macOS: "
    "`brew install python@3.12`, or python.org's installer; Linux: pyenv or conda, if the system "
    "has none), then run make again."
)


def refusal(system: str, machine: str, macos: str) -> str | None:
    """Why no environment can be built on such a machine."""
    if system.startswith(("win", "cygwin", "msys")):
        return "On Windows the kit runs inside WSL2: run `wsl --install`, then run make there."
    if system == "darwin" and machine != "arm64":
        return (
            "PyTorch has no build for Intel Macs, so use the devcontainer. "
            "If this Mac has Apple silicon, install a Python that is built for it."
        )
    if system == "darwin" and int(macos.partition(".")[0]) < OLDEST_MACOS:
        return f"PyTorch needs macOS {OLDEST_MACOS}, and this is {macos}. Use the devcontainer."
    return None


def lowest_pins() -> str:
    """Each lower bound in pyproject.toml, as an exact version."""
    project = (CHECKOUT / "pyproject.toml").read_text(encoding="utf-8")
    bounds = re.findall(r'"([\w-]+)>=([\d.]+)', project)
    return "".join(f"{name}=={version}\n" for name, version in bounds)


def _output(*command: str | Path) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, check=True, errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()


def _version_of(python: str) -> str | None:
    return _output(python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])")


def _working_version(venv: Path) -> str | None:
    """The environment's Python version, unless it is broken or was made in another place."""
    answer = _output(venv / "bin" / "pip", "--version") or ""
    found = re.search(r" from (.+) \(python ([\d.]+)\)", answer)
    return found[2] if found and venv in Path(found[1]).resolve().parents else None


def _choose_python(chosen: str | None) -> str:
    others = ["python3", *(f"python{version}" for version in PYTHONS)]
    for python in [chosen] if chosen else others:
        if _version_of(python) in PYTHONS:
            return python
    first = chosen or others[0]
    version = _version_of(first)
    sys.exit(
        f"{first} {f'is Python {version}' if version else 'does not run'}. {_INSTALL_A_PYTHON}"
    )


def _create(venv: Path, python: str) -> None:
    if _output(python, "-c", "import ensurepip, venv") is None:
        package = f"python{_version_of(python)}-venv"
        sys.exit(f"{python} cannot make environments. Run `sudo apt install {package}`.")
    if (venv / "pyvenv.cfg").exists():
        print(f"{venv.name} was made by another Python or in another place. Building it again.")
        shutil.rmtree(venv)
    subprocess.run([python, "-m", "venv", venv], check=True)


def _install(venv: Path, pins: str) -> None:
    """Run pip, unless it has finished here with these very requirements."""
    project = (CHECKOUT / "pyproject.toml").read_text(encoding="utf-8")
    wanted = hashlib.sha256(repr([str(CHECKOUT), project, pins]).encode()).hexdigest()
    stamp, constraints = venv / "ready", venv / "constraints.txt"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    stamp.unlink(missing_ok=True)
    constraints.write_text(pins, encoding="utf-8")
    _take_cpu_torch(venv, "--constraint", str(constraints))
    _install_the_kit(venv, "--constraint", str(constraints))
    stamp.write_text(wanted, encoding="utf-8")


def _install_the_kit(venv: Path, *options: str) -> None:
    command = [*_pip(venv), "install", *options, "--editable", ".[dev]"]
    subprocess.run(command, cwd=CHECKOUT, check=True)


def _pip(venv: Path) -> list[str]:
    return [str(venv / "bin" / "python"), "-m", "pip"]


def _take_cpu_torch(venv: Path, *options: str) -> None:
    """Install torch alone, ahead of the rest. pip then finds it there, and keeps it."""
    if sys.platform != "linux" or (venv / _GPU_MARK).exists():
        return
    chosen_index = os.environ.get("KITLIB_TORCH_INDEX")
    if not chosen_index and _pip_has_its_own_sources(venv):
        print("pip has been told where to find packages, so torch comes from there too.")
        return
    index = chosen_index or CPU_INDEX
    print("Taking PyTorch's CPU build. For a GPU build, run: make setup GPU=1", flush=True)
    command = [*_pip(venv), "install", "--no-deps", "--index-url", index, *options]
    if subprocess.run([*command, "--retries=2", "--timeout=15", "torch"]).returncode:
        print(
            "The CPU build could not be fetched, for the reason above. Going on with pip's usual "
            "build, which is about 3 GB with its CUDA.",
            flush=True,
        )


def _pip_has_its_own_sources(venv: Path) -> bool:
    """Whether a variable or a file of pip's names an index or a folder of wheels."""
    settings = _output(*_pip(venv), "config", "list") or ""
    source = r"(?m)^(:env:|global|install)\.(index-url|extra-index-url|find-links|no-index)='[^']"
    return re.search(source, settings) is not None


def _ask_for_a_gpu_build(venv: Path) -> None:
    """The choice stays with the environment, so that later runs of make need not repeat it."""
    if (venv / _GPU_MARK).exists():
        return
    (venv / "ready").unlink(missing_ok=True)
    if any(venv.glob("lib/*/site-packages/torch-*+cpu.dist-info")):  # pip would be content with it
        subprocess.run([*_pip(venv), "uninstall", "--yes", "torch"], check=True)
    (venv / _GPU_MARK).touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path)
    parser.add_argument("--python", help="the Python to build it with; any that fits by default")
    parser.add_argument("--gpu", action="store_true", help="PyPI's torch, not the CPU build")
    versions = parser.add_mutually_exclusive_group()
    versions.add_argument("--lowest", action="store_true", help="the lower bounds, not the pins")
    versions.add_argument("--newest", action="store_true", help="the newest releases, not the pins")
    options = parser.parse_args()
    if reason := refusal(sys.platform, platform.machine(), platform.mac_ver()[0]):
        sys.exit(reason)

    venv = options.venv.resolve()
    present = _working_version(venv)
    tested = (CHECKOUT / "constraints.txt").read_text(encoding="utf-8")
    try:
        if present not in PYTHONS or (options.python and _version_of(options.python) != present):
            _create(venv, _choose_python(options.python))
        if options.gpu:
            _ask_for_a_gpu_build(venv)
        if options.newest:
            _take_cpu_torch(venv, "--upgrade")
            _install_the_kit(venv, "--upgrade", "--upgrade-strategy", "eager")
        else:
            _install(venv, lowest_pins() if options.lowest else tested)
    except subprocess.CalledProcessError:
        sys.exit(f"{venv.name} is not ready, for the reason above. Fix that, then run make again.")


if __name__ == "__main__":
    main()
