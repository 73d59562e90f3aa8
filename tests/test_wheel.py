"""A wheel built from the sdist works in a new environment, far from the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from kitlib.workshop import pack

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.wheel
def test_the_wheel_holds_all_that_the_kit_needs(tmp_path):
    def run(*command, **env):
        return subprocess.run(command, cwd=tmp_path, env=os.environ | env, check=True)

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, CHECKOUT)
    venv.create(folder := tmp_path / "new énv")
    python = folder / "bin" / "python"
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    # Borrow the dependencies, to save gigabytes. Their .pth files, and so the checkout, stay out.
    (site,) = folder.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def installed():
        return {path for path in site.rglob("*") if "__pycache__" not in path.parts}

    before, kitlib = installed(), folder / "bin" / "kitlib"
    run(python, "-c", "import kitlib, sys; assert kitlib.__file__.startswith(sys.prefix)")
    run(kitlib, "repro", KITLIB_HOME=str(tmp_path / "cold cache"))
    run(kitlib, "lab", "mine", "--", "--version")
    lesson = "mine/exercises/03_mask_load.ipynb"
    run(python, "-m", "nbconvert", "--to", "notebook", "--execute", lesson)

    assert len(list(tmp_path.glob("mine/lessons/*.ipynb"))) == len(pack.lessons())
    assert installed() == before
