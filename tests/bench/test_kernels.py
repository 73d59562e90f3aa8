"""The benchmark's bookkeeping. No test here depends on how fast anything runs."""

import json
import sys
from pathlib import Path

import pytest
import torch
from rich.console import Console

from kitlib import bench, kernels
from kitlib.bench import kernel_time
from kitlib.bench.workloads import Workload
from kitlib.errors import KitError

ROW = {
    "kernel": "where",
    "variant": "half true",
    "elements": 4_000_000,
    "seconds": {
        "kit": 0.0019996,
        "eager": 0.012,
        "compile": 0.008,
        "copy": 1e-3,
        "huge_pages": 1e-3,
    },
    "peak_bytes": {"kit": 16_000_000},
}


def test_every_kernel_is_measured_and_its_scratch_is_smaller_than_its_inputs():
    rows = bench.measure_kernels(sizes=[70_000], device="cpu", with_compile=False, seconds=0.001)
    assert json.loads(json.dumps(rows)) == rows
    assert {row["kernel"] for row in rows} == set(kernels.OPERATORS)
    for row in rows:
        assert all(row["seconds"][name] > 0 for name in ("kit", "eager", "copy", "huge_pages"))
        assert 0 <= row["peak_bytes"]["kit"] - row["output_bytes"] < row["input_bytes"]


@pytest.mark.slow
def test_torch_compile_is_measured_too():
    (row,) = bench.measure_kernels(["where"], [1024], seconds=0.001)
    assert row["seconds"]["compile"] > 0
    assert row["peak_bytes"]["compile"] is not None


def test_peak_memory_counts_scratch_that_is_freed_before_the_call_returns():
    peak = kernel_time.peak_bytes(lambda: torch.empty(1000).new_empty(10), torch.device("cpu"))
    assert peak == 4040


def test_a_wrong_kernel_is_not_timed(monkeypatch):
    wrong = Workload("where", "", lambda n, _: (torch.ones(n),), torch.neg, torch.clone)
    monkeypatch.setattr(kernel_time, "WORKLOADS", [wrong])
    before = torch.get_num_threads()
    with pytest.raises(AssertionError, match="where differs from eager"):
        bench.measure_kernels(sizes=[1024], threads=before + 1, with_compile=False)
    with pytest.raises(AssertionError, match="gradient of where differs from eager"):
        bench.measure_gradients(sizes=[1024])
    assert torch.get_num_threads() == before


def test_every_kernel_is_timed_with_its_gradients():
    with torch.no_grad():
        rows = bench.measure_gradients(sizes=[1024], device="cpu", seconds=0)
    assert {row["kernel"] for row in rows} == set(kernels.OPERATORS)
    assert all(bench.speedup(row) > 0 for row in rows)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these huge pages")
def test_no_contender_gets_huge_pages_until_the_kit_is_timed_alone(monkeypatch):
    def is_enabled():
        return "THP_enabled:\t1" in Path("/proc/self/status").read_text()

    def time_in_turns(calls, seconds):
        return dict.fromkeys(calls, is_enabled())

    monkeypatch.setattr(kernel_time, "time_in_turns", time_in_turns)
    before = is_enabled()
    (row,) = bench.measure_kernels(["where"], [1024], device="cpu", with_compile=False)
    assert (row["seconds"]["kit"], row["seconds"]["eager"]) == (False, False)
    assert row["seconds"]["huge_pages"] == before == is_enabled()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["clip"]}, "No kernel is called 'clip'"),
        ({"sizes": [10]}, "smallest size"),
        ({"sizes": [10**14]}, "free memory"),
        ({"threads": 0}, "one thread"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(KitError, match=message):
        bench.measure_kernels(**options)


def test_tables_give_the_speedup_over_the_faster_peer():
    line = "| where, half true | 4M | 2 ms | 12 ms | 8 ms | 4.0x | 50% | 2.0x | 16 MB |"
    assert bench.tables.markdown(bench.kernel_table([ROW])).splitlines()[-1] == line
    console = Console(width=80, record=True)
    console.print(bench.kernel_table([ROW]))
    assert "4.0x" in console.export_text()


def test_machine_is_described_even_without_a_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    described = json.loads(json.dumps(bench.machine()))
    assert described["torch"] == torch.__version__
    assert described["compiler"] is None


def test_launches_are_timed_up_to_the_stand_in_for_triton():
    pytest.importorskip("triton")
    seconds = bench.measure_launches(rounds=1)
    assert {"where", "masked_fill", "split_cat"} <= seconds.keys()
    assert bench.launch_table(seconds).row_count == len(seconds)
