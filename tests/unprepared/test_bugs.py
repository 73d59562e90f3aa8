"""The answers of bugs.toml hold: each program is run against eager, with and without its patch."""

import csv

import pytest
import torch

from kitlib import patch, process
from kitlib.diagnose import check
from kitlib.paths import DATA
from kitlib.programs.files import cases
from tests.unprepared.bugs import BUGS, KINDS, undo_all

on_this_release = pytest.mark.skipif(
    not torch.__version__.startswith("2.13."), reason="2.13's bugs"
)


def verdicts(programs):
    for name, (source, route) in programs.items():
        call = cases.evaluate(source, f"<{name}>").call
        setup = {"calls": call.given, "options": call.options, "gradients": call.gradients}
        found = check(call.fn, call.args, routes=route, explain=False, **setup)[route]
        yield name, "fails" if found.failed else found.verdict


def expectations(kind):
    """Each program, and what it does under the patches of this kind, or under none."""
    for bug in BUGS:
        if kind is None or kind in bug.patches:
            yield bug.name, cases.read(bug.case), bug.route, "ok" if kind else "fails"
        for wrong, each in bug.patches.items():
            if each.shown_by and kind in (None, "right", wrong):
                fails = kind == wrong or (kind is None and wrong != "breaking")
                source = f"import torch\n{each.shown_by}"
                yield f"{bug.name}-{wrong}", source, bug.route, "fails" if fails else "ok"


@pytest.fixture(scope="module")
def copy():
    with patch.temporary() as made:
        yield made


def test_each_bug_is_listed_with_its_route():
    listed = set()
    for table in ("reports.csv", "verdicts.csv"):
        with (DATA / "cases" / table).open(encoding="utf-8", newline="") as file:
            listed |= {(row["case"], row["route"]) for row in csv.DictReader(file)}
    assert {(bug.name, bug.route) for bug in BUGS} <= listed


@pytest.mark.slow
@on_this_release
@pytest.mark.parametrize("kind", [None, *KINDS])
def test_the_patches_do_what_their_kind_says(copy, kind, monkeypatch):
    """Patches of one kind are in different functions, so they share a copy and a process."""
    undo_all(copy)
    for bug in BUGS:
        if kind in bug.patches:
            bug.patches[kind].apply(copy)
    rows = list(expectations(kind))
    programs = {name: (source, route) for name, source, route, _ in rows}
    monkeypatch.setenv("PYTHONPATH", str(DATA.parent))  # the child imports its job from here
    python = copy.runner().python()
    found, fault = process.isolated(verdicts, programs, timeout=3000, python=python)
    assert not fault
    assert dict(found) == {name: verdict for name, *_, verdict in rows}
