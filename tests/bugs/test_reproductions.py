import dataclasses
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from kitlib import bugs, catalog
from kitlib.bugs import split_cat
from kitlib.cli import app
from kitlib.errors import KitError, Unavailable
from kitlib.internals import lessons as inductor


@pytest.mark.parametrize("bug", catalog.BUGS, ids=lambda bug: bug.name)
def test_each_bug_fails_as_documented_and_each_fix_is_right(bug):
    done = CliRunner().invoke(app, ["repro", bug.name], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert all(f"\n  {heading} " in done.output for heading in ("label", "wrong", "fixed"))


@pytest.mark.parametrize(
    "change",
    [{"wrong": "[0.5, 1.0, 2.0]"}, {"wrong": "ImportError"}, {"fixed": {"a fix": "[]"}}],
    ids=["bug is gone", "fails another way", "fix is wrong"],
)
def test_repro_fails_when_the_story_does_not_hold(change, monkeypatch):
    reproduction = dataclasses.replace(bugs.clamp_structured.reproduce(), **change)
    monkeypatch.setattr(bugs.clamp_structured, "reproduce", lambda: reproduction)
    assert CliRunner().invoke(app, ["repro", "5"]).exit_code == 1


def test_an_unknown_bug_lists_the_known():
    with pytest.raises(KitError, match="Choose from: split_cat, "):
        catalog.find("splitcat")


def test_the_reintroduced_bug_stays_inside_its_block():
    x, compiled = torch.arange(8), torch.compile(split_cat.swap)
    right = [3, 4, 0, 1, 2, 5, 6, 7]
    assert compiled(x).tolist() == right  # so a right graph is in every cache
    with pytest.raises(ZeroDivisionError), split_cat.reintroduced():
        with split_cat.reintroduced():
            pass
        inside, cache = compiled(x).tolist(), Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        raise ZeroDivisionError
    assert inside == list(range(8))
    assert not cache.exists()
    assert compiled(x).tolist() == right


def test_the_reintroduced_bug_never_reaches_another_process():
    size = 20 + secrets.randbelow(10**6)
    program = f"""
import contextlib, sys, torch
from kitlib.bugs import split_cat
with split_cat.reintroduced() if sys.argv[1] == "bug" else contextlib.nullcontext():
    swap = lambda x: torch.cat(x.split([3, {size}], -1)[::-1], -1)
    print(int(torch.compile(swap)(torch.arange({size} + 3))[0]))
"""  # a new size, so that no earlier run can have left the right answer in the cache
    firsts = [
        subprocess.check_output([sys.executable, "-c", program, mode], text=True).strip()
        for mode in ("bug", "clean")
    ]
    assert firsts == ["0", "3"]


def test_a_private_hook_that_has_moved_is_one_sentence():
    with pytest.raises(Unavailable, match="has moved Inductor"):
        inductor.rules_guarded_by("no_such_guard")
