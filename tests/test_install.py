"""Each way to install gives a kit that works in a new environment, far from the checkout."""

import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
import torch

from kitlib.workshop.publish import pack
from tests.browser import FOLDER, lab, open_page, run_all

CHECKOUT = Path(__file__).parents[1]


def run(*command):
    subprocess.run(command, check=True)


def with_pip(prefix, *requirements):
    venv.create(prefix, with_pip=True)
    run(prefix / "bin" / "python", "-m", "pip", "install", "--quiet", *requirements)
    return [prefix / "bin" / "kitlib"]


def built_wheel():
    run(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT)
    return next(Path.cwd().glob("dist/*.whl"))


def wheel(prefix):
    """Built from the sdist, beside the tested versions of its dependencies."""
    return with_pip(prefix, "--constraint", CHECKOUT / "constraints.txt", built_wheel())


def git(prefix):
    """The last commit, beside whatever versions pip picks today."""
    return with_pip(prefix, f"git+{CHECKOUT.as_uri()}")


def conda(prefix):
    tool = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    assert tool, "This test needs micromamba, mamba or conda on PATH."
    run(tool, "env", "create", "--yes", "--prefix", prefix, "--file", CHECKOUT / "environment.yml")
    return [tool, "run", "--prefix", prefix, "kitlib"]


@pytest.mark.parametrize(
    ("route", "name"),
    [
        pytest.param(wheel, "new énv", marks=pytest.mark.wheel, id="wheel"),
        pytest.param(git, "new énv", marks=pytest.mark.install, id="git"),
        # conda does not support a space in an environment's path.
        pytest.param(conda, "env", marks=pytest.mark.install, id="conda"),
    ],
)
def test_the_kit_reproduces_its_bugs_and_runs_a_lesson(route, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path / "cold caché"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    kitlib = route(prefix := tmp_path / name)

    def installed():
        files = prefix.glob("lib/python*/site-packages/**/*")
        return {f: f.stat().st_mtime_ns for f in files if f.is_file() and f.suffix != ".pyc"}

    before = installed()
    run(*kitlib, "repro")
    run(*kitlib, "site", "site")
    assert len(list(Path("site").glob("*.slides.html"))) == len(pack.lessons())
    with lab(kitlib, tmp_path) as url, open_page() as page:
        run_all(page, url, "03_mask_load")

    assert len(list(Path(FOLDER, "lessons").glob("*.ipynb"))) == len(pack.lessons())
    assert any(file.suffix == ".ipynb" and "kitlib" in file.parts for file in before)
    assert installed() == before
    shutil.rmtree(prefix)  # gigabytes, which pytest would keep


@pytest.mark.install
def test_a_hosted_notebook_installs_the_kit_and_keeps_colabs_kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    colab = ["ipython==7.34.0", "ipykernel==6.17.1", "ipywidgets==7.7.1"]
    with_pip(Path("host"), *colab, f"torch=={torch.__version__.partition('+')[0]}", "nbclient")
    pack.write(tmp_path, solutions=True, install_from=built_wheel().as_uri())

    run("host/bin/jupyter-execute", "02_index_put_int32.ipynb", "--output", "ran", "--timeout=900")
    cells = pack.read(Path("ran.ipynb")).cells
    shown = str([cell.get("outputs") for cell in cells])
    assert "Exercise 2.2: passed" in shown and "image/png" in shown
    assert "Skipped" not in shown and "'output_type': 'error'" not in shown
    installed = subprocess.check_output(["host/bin/python", "-m", "pip", "freeze"], text=True)
    assert set(colab) <= set(installed.split())
    shutil.rmtree("host")


def test_an_editable_install_puts_only_the_kit_on_the_path():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    (folder,) = project["tool"]["hatch"]["build"]["targets"]["wheel"]["dev-mode-dirs"]
    program = f"""
import importlib.util, sys
sys.path.append({str(CHECKOUT / folder)!r})
import kitlib.errors
print(kitlib.errors.__file__, importlib.util.find_spec("data"), importlib.util.find_spec("tests"))
"""
    said = subprocess.check_output([sys.executable, "-I", "-S", "-c", program], text=True)
    assert said == f"{CHECKOUT / 'kitlib' / 'errors.py'} None None\n"
