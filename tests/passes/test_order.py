from pathlib import Path

import pytest
import torch
from torch.torch_version import TorchVersion
from typer.testing import CliRunner

from kitlib import diagnose, passes
from kitlib.cli import app
from kitlib.diagnose import Finding
from kitlib.passes.order import PASSES, Stage, at
from kitlib.paths import DATA


def test_the_command_lists_every_pass():
    shown = CliRunner().invoke(app, ["passes"]).output
    assert [each.name for each in PASSES if f" {each.name} " not in f" {shown}"] == []
    assert all(each.summary and "\n" not in each.summary for each in PASSES)


def test_the_docs_describe_every_pass():
    page = (Path(__file__).parents[2] / "docs" / "passes.md").read_text(encoding="utf-8")
    assert [each.name for each in PASSES if f"\n| `{each.name}` |" not in page] == []


def test_every_pass_has_a_witness_and_every_witness_a_pass():
    assert {each.witness for each in PASSES} == set((DATA / "witnesses").glob("*.py"))


@pytest.mark.parametrize(
    ("release", "runs"),
    [("2.13.0+cpu", True), ("2.16.0.dev20260901", True), ("2.16.0+cu130", False), ("3.0.1", False)],
)
def test_a_pass_runs_only_before_the_release_with_its_fix(release, runs, monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion(release))
    assert (passes.broadcast_atomic_index in at(Stage.SCHEDULER)) is runs
    assert passes.keep_split_cat in at(Stage.BEFORE_PATTERNS)


def test_the_command_lists_what_stock_gets_right(monkeypatch):
    verdicts = {"keep_split_cat": "ok", "keep_layout": "skipped", "mask_uint8_min": "ok"}

    def check_file(file, routes, **_):
        return {routes: Finding(verdicts.get(file.stem, "mismatch"), "no compiler")}

    monkeypatch.setattr(diagnose, "check_file", check_file)
    shown = CliRunner().invoke(app, ["passes", "--unneeded"]).output
    assert "pass keep_split_cat: its witness is right, and it still runs" in shown
    assert "pass keep_layout was not judged: no compiler" in shown
    assert "case mask_uint8_min: it is right on inductor" in shown
    assert "lower_clamp" not in shown and "mask_uint8_any" not in shown


@pytest.mark.slow
@pytest.mark.skipif(not torch.__version__.startswith(("2.13.", "2.16.")), reason="not measured")
@pytest.mark.parametrize("each", [e for e in PASSES if not e.only_with], ids=lambda e: e.name)
def test_a_pass_runs_just_where_stock_gets_its_witness_wrong(each):
    shown = CliRunner().invoke(app, ["passes", "--unneeded", each.name]).output
    assert ("nothing" if each.is_needed else "its witness is right, and it is off") in shown
