"""Programs written after public bug reports. Stock Inductor 2.13 gets each one wrong."""

import csv

import pytest
import torch

from kitlib.diagnose import check
from kitlib.programs.files import cases
from tests.diagnose.models import CASES

with (CASES / "reports.csv").open(encoding="utf-8", newline="") as file:
    ROWS = [
        pytest.param(row, marks=pytest.mark.slow if row["thorough"] else pytest.mark.long)
        for row in csv.DictReader(file)
    ]


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="2.13's bugs")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['case']}-{row['thorough']}")
def test_check_catches_it(row):
    """A thorough check is given only the first call."""
    call, thorough = cases.load(CASES / f"{row['case']}.py").call, bool(row["thorough"])
    found = check(
        call.fn,
        call.args,
        routes=row["route"],
        calls=None if thorough else call.given,
        options=call.options,
        gradients=True if row["gradients"] else None,
        thorough=thorough,
        explain=False,
    )[row["route"]]
    kind = found.differences[0].kind if found.differences else found.verdict
    assert (kind, str(found.call or "")) == (row["finding"], row["call"]), found
