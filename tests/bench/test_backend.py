import pytest
from rich.console import Console

from kitlib import bench
from kitlib.errors import KitError


def shown(table):
    console = Console(width=120, record=True)
    console.print(table)
    return console.export_text()


def test_an_unknown_model_is_named():
    with pytest.raises(KitError, match="'vgg'"):
        bench.measure_backend(["vgg"])


def test_a_skipped_model_says_why():
    rows = [{"model": "resnet18", "skipped": "pip install 'torch-bug-kit[models]'"}]
    assert "[models]" in shown(bench.backend_table(rows))


def test_the_graphs_for_pass_time_have_work_in_proportion():
    small, large = rows = bench.measure_pass_time([60, 240])
    assert large["rewrites"] > 3 * small["rewrites"] > 0
    assert str(large["nodes"]) in shown(bench.pass_time_table(rows))


@pytest.mark.slow
def test_a_model_is_measured_under_both_backends():
    (row,) = rows = bench.measure_backend(["message_passing"], seconds=0.2)
    assert row["rewrites"] > 0 and row["run_ratio"] > 0 and row["compile_ratio"] > 0
    assert "message_passing" in shown(bench.backend_table(rows))
