"""Fit a patch and its test to a checkout of PyTorch. Nothing in the checkout is changed."""

import ast
import shutil
import tempfile
from pathlib import Path

from kitlib.errors import KitError, Unavailable
from kitlib.patch import diffs
from kitlib.process import run_limited
from kitlib.review.outline import Outline
from kitlib.review.upstream.regression_text import TestMethod


def require_checkout(folder: Path) -> None:
    if not ((folder / "torch").is_dir() and (folder / "test").is_dir()):
        raise KitError(f"{folder} is no checkout of PyTorch: it needs the folders torch and test.")
    if not shutil.which("git"):
        raise Unavailable("Trying a diff needs git. Install it, and put it on the PATH.")


def whether_it_applies(diff: str, folder: Path) -> str:
    """A sentence that says so."""
    with tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
        (file := Path(scratch, "patch.diff")).write_text(diff, encoding="utf-8")
        done = run_limited(["git", "apply", "--check", file], timeout=60, cwd=folder)
    if not done.fault:
        return f"Your diff applies to the checkout in {folder}."
    reasons = "; ".join(line.removeprefix("error: ") for line in done.stderr.splitlines())
    return f"Your diff does not apply to the checkout in {folder}. git says: {reasons}."


def diff_that_adds(method: TestMethod, file: str, folder: Path) -> str:
    """It puts the method after the last test of the file's largest class of that sort."""
    by_hand = "Take the test from `kitlib patch hand-over`, and move it by hand."
    if method.is_global:
        raise KitError(f"The test needs globals of its own. {by_hand}")
    if not (folder / file).is_file():
        raise KitError(f"The checkout has no {file}. {by_hand}")
    old = (folder / file).read_text(encoding="utf-8")
    outline, takes_a_device = Outline(old), method.device == "device"
    classes = [each for each in ast.walk(outline.tree) if isinstance(each, ast.ClassDef)]
    tests = max((_tests_of(each, takes_a_device) for each in classes), key=len, default=[])
    if not tests:
        raise KitError(f"{file} has no class of tests like this one. {by_hand}")
    indent = " " * (tests[-1].col_offset - 4)  # a class may stand under an `if`
    added = [indent + line if line else "" for line in method.text.rstrip().split("\n")]
    end = tests[-1].end_lineno
    return diffs.unified(
        file, old, "\n".join([*outline.lines[:end], "", *added, *outline.lines[end:]])
    )


def _tests_of(suite: ast.ClassDef, takes_a_device: bool) -> list[ast.FunctionDef]:
    return [
        each
        for each in suite.body
        if isinstance(each, ast.FunctionDef) and each.name.startswith("test_")
        if takes_a_device == any(parameter.arg == "device" for parameter in each.args.args)
    ]
