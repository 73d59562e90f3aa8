import csv

import pytest
import torch

from kitlib.diagnose import check
from kitlib.programs.files import cases
from tests.diagnose.models import CASES

with (CASES / "verdicts.csv").open(encoding="utf-8", newline="") as file:
    ROWS = list(csv.DictReader(file))
COLUMN = f"torch_{torch.__version__.partition('+')[0]}"
AVX = torch.backends.cpu.get_cpu_capability().startswith("AVX")
KINDS = {
    "wrong output": {"values", "shape", "dtype"},
    "wrong aliasing": {"aliasing"},
    "accepts what eager rejects": {"raising"},
}


@pytest.mark.skipif(COLUMN not in ROWS[0], reason="verdicts.csv does not list this torch")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['case']}-{row['route']}")
def test_check_agrees_with_the_table(row):
    case = cases.load(CASES / f"{row['case']}.py")
    expected = case.expected and case.expected["output"]
    report = check(
        case.call.fn, case.call.args, routes=row["route"], expected=expected, explain=False
    )
    finding, listed = report[row["route"]], row[COLUMN]
    if row["route"] == "inductor" and listed != "right" and finding.verdict == "ok" and not AVX:
        pytest.skip(f"{row['case']} fails only in x86's vector code")
    assert finding.verdict == {"right": "ok", "error": "error"}.get(listed, "mismatch"), report
    if listed in KINDS:
        assert finding.differences[0].kind in KINDS[listed]
