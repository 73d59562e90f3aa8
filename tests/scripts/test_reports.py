"""Programs as people write them, which stock PyTorch 2.13.0 gets wrong, or right."""

import shutil
from pathlib import Path

import pytest
import torch

from kitlib.diagnose import check_file
from kitlib.paths import DATA

REPORTS = Path(__file__).parent / "reports"
pytestmark = pytest.mark.skipif(
    not torch.__version__.startswith("2.13.0"), reason="the bugs are those of one release"
)

# The file, its route, its verdict, and the start of its guilty line.
VERDICTS = [
    ("report.md", "dynamo", "mismatch", "report.md:10"),
    ("ends_in_an_assertion.py", "aot_eager", "mismatch", "ends_in_an_assertion.py:6"),
    ("only_prints.py", "inductor", "mismatch", "only_prints.py:9"),
    ("asks_for_cuda.py", "inductor", "mismatch", "asks_for_cuda.py:7"),
    ("backward_in_a_loop.py", "inductor", "mismatch", "backward_in_a_loop.py:4"),
    ("training/train.py", "inductor", "mismatch", "data.py:27"),
    (DATA / "scripts/buckets.py", "inductor", "mismatch", "buckets.py:7"),
    ("fuzzer_template.py", "inductor", "mismatch", "fuzzer_template.py:16"),
    ("unittest_style.py", "dynamo", "mismatch", "unittest_style.py:19"),
    ("second_call_decorator.py", "dynamo", "mismatch", "second_call_decorator.py:7"),
    ("quoted_in_details.md", "inductor", "mismatch", "quoted_in_details.md:13"),
    ("onnx_to_a_buffer.py", "onnx-torchscript", "mismatch", "onnx_to_a_buffer.py:11"),
    ("export_raises.py", "export", "error", "export_raises.py:8"),
    ("custom_op_swallowed.py", "inductor", "mismatch", "custom_op_swallowed.py:10"),
    ("rounding_mistaken_for_a_bug.py", "inductor", "ok", None),
    ("compiled_optimizer_step.py", "aot_eager", "ok", None),
    ("pasted_session.md", "inductor", "mismatch", "pasted_session.md:6"),
    ("minifier_repro.py", "inductor", "mismatch", "minifier_repro.py:22"),
    ("by_keywords.py", "aot_eager_decomp_partition", "mismatch", "by_keywords.py:4"),
    ("pytorchs_own_style.py", "inductor", "mismatch", "pytorchs_own_style.py:11"),
    ("issue_form.md", "dynamo", "mismatch", "issue_form.md:16"),
    ("table_of_backends.py", "aot_eager_decomp_partition", "mismatch", "table_of_backends.py:28"),
    ("old_optimize_api.py", "dynamo", "mismatch", "old_optimize_api.py:10"),
    ("onnx_with_a_session.py", "onnx-torchscript", "mismatch", "onnx_with_a_session.py:12"),
    ("spoils_the_heap.py", "inductor", "error", "spoils_the_heap.py:9"),
    ("cache_decoding.py", "aot_eager", "ok", None),
    ("functional_gradients.py", "aot_eager", "ok", None),
    ("export_saved_and_loaded.py", "export", "ok", None),
]


@pytest.mark.slow
@pytest.mark.parametrize(("file", "route", "verdict", "line"), VERDICTS)
def test_a_program_is_judged_with_its_guilty_line(file, route, verdict, line):
    report = check_file(REPORTS / file)
    assert report[route].verdict == verdict, report
    assert report.exit_status == (0 if verdict == "ok" else 1), report
    assert line is None or any(x.startswith(line) for x in report[route].lines), report


@pytest.mark.slow
def test_the_training_script_without_its_bug_is_ok(tmp_path):
    folder = shutil.copytree(REPORTS / "training", tmp_path / "training")
    data = (folder / "data.py").read_text()
    (folder / "data.py").write_text(data.replace('gaps // batch["width"]', "(gaps * 10).round()"))
    report = check_file(folder / "train.py")
    assert report.ok, report
    assert "of 20 calls, with gradients" in report["inductor"].reason
    assert "dropout" in report["inductor"].reason
