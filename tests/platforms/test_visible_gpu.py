"""Checks and reviews where a GPU is visible, and where each job gets a fresh process."""

import os
from pathlib import Path

import pytest

from kitlib import patch, paths
from kitlib.patch import installed
from kitlib.programs.files.samples import Sample
from kitlib.review.runners import Installed
from kitlib.workshop import challenge
from tests.command import kitlib

STAND_IN = Path(__file__).with_name("gpu_stand_in")
ADDS_ONE = """
import os
import torch

# A program that asks for the GPU must find what it would find without the kit.
assert os.environ.get("CUDA_VISIBLE_DEVICES") == "0"

def fn(x):
    return x + 1

def inputs():
    return (torch.arange(4.0),)
"""


@pytest.fixture(params=["forked", "fresh"])
def visible_gpu(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    if request.param == "fresh":
        monkeypatch.setenv("KITLIB_FRESH_PROCESS", "1")


@pytest.mark.long
def test_a_right_program_is_ok(visible_gpu, tmp_path):
    (case := tmp_path / "case.py").write_text(ADDS_ONE)
    done = kitlib("check", case, "--route", "inductor")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.long
def test_a_review_finds_nothing_wrong_with_a_right_program(visible_gpu):
    torch = Installed(installed.find(), "inductor")
    (seen,) = torch.all([Sample(ADDS_ONE, "inductor")], afresh=True)
    assert (seen.symptom, seen.skipped) == (None, None)


@pytest.mark.slow
def test_a_real_bug_is_still_a_mismatch(visible_gpu):
    if not challenge("mask").is_alive():
        pytest.skip("the installed torch has fixed this bug")
    done = kitlib("check", paths.DATA / "challenges" / "mask.py", "--route", "inductor")
    assert done.returncode == 1 and "mismatch" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_a_review_accepts_the_kits_own_patch(visible_gpu):
    if not challenge("mask").is_alive():
        pytest.skip("the installed torch has fixed this bug")
    with patch.temporary() as copy:
        copy.edit(*challenge("mask").model_patch)
        verdict = challenge("mask").check(copy)
    assert verdict.fixed, verdict
