import json
from pathlib import Path

import pytest
import torch

from kitlib.diagnose import check, check_file
from kitlib.diagnose.render.report import as_html
from kitlib.diagnose.source.ranking import Evidence, ranked
from kitlib.internals.source.functions import Function, path_of
from kitlib.programs.files import cases
from kitlib.show.installed import lines_of
from tests.diagnose.models import CASES

of_2_13 = pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="a bug of 2.13")
long = pytest.mark.long
OWN_CASES = Path(__file__).with_name("cases")


def explained(case, route="inductor", folder=CASES):
    call = cases.load(folder / f"{case}.py").call
    return check(call.fn, call.args, routes=route)[route]


def names(finding):
    return [suspect.function for suspect in finding.source]


@of_2_13
@pytest.mark.parametrize(
    ("case", "route", "guilty"),
    [
        ("split_cat_aliases_input", "inductor", "splitwithsizes_cat_replace"),
        ("onnx_mask_accumulate", "onnx-torchscript", "index_put"),
        pytest.param("mask_uint8_any", "inductor", "reduce_any", marks=long),
        pytest.param("floor_divide_just_below", "inductor", "div_mode", marks=long),
        pytest.param("index_put_computed_duplicates", "inductor", "index_put_impl_", marks=long),
        pytest.param(
            "attention_key_permuted_once",
            "inductor",
            "register_replacement.<locals>.check_fn",
            marks=long,
        ),
    ],
)
def test_the_guilty_function_is_among_the_suspects(case, route, guilty):
    found = explained(case, route)
    assert guilty in names(found)
    assert len(found.source) <= 5
    for suspect in found.source:
        text = path_of(suspect.file).read_text(encoding="utf-8")
        if suspect.ran:
            first, last = lines_of(suspect.function, text)
            assert first < suspect.line <= last
        else:
            name = suspect.function.rpartition(".")[2].strip("<>")
            assert name in text.split("\n")[suspect.line - 1]
    as_json = json.loads(json.dumps(found.to_json()))["source"]
    assert as_json == list(found.source)
    assert set(as_json[0]) == {"file", "function", "line", "why"}
    # No experiment can be made on an exporter's translation.
    assert found.source[0].why.startswith("a guess") == route.startswith("onnx")


@of_2_13
@long
def test_a_fault_of_the_code_generator_is_not_blamed_on_the_last_lowering():
    found = explained("uint8_abs_negated_then_summed")
    assert names(found)[0] == "CppOverrides.abs"
    assert "your line 7" in found.source[0].why
    assert found.stage == "Inductor > code generation > abs_1"
    assert not found.lessons


@of_2_13
@long
def test_a_check_that_drops_a_dependency_is_suspected_of_the_fusion_that_follows():
    assert "Scheduler.fusable_weak_dep" in names(explained("index_add_then_flip"))


@of_2_13
def test_a_missing_guard_is_traced_to_the_test_that_needed_it():
    found = explained("guard_identity_of_two_attributes", "dynamo")
    assert "vt_identity_compare" in names(found)
    assert [line.partition(": ")[2] for line in found.lines] == ["if self.active is self.front:"]


@of_2_13
def test_the_line_that_gave_dynamo_a_wrong_fact_comes_before_the_one_that_used_it():
    found = explained("deque_of_no_length", "dynamo")
    assert [line.partition(": ")[2].split()[0] for line in found.lines] == ["history", "return"]
    assert "DequeVariable.__init__" in names(found)[:2]


@of_2_13
@long
def test_a_fault_that_only_the_rung_below_inductor_hides_is_not_called_inductors():
    found = explained("two_inputs_updated_one_returned")
    assert found.stage == "AOTAutograd"
    assert any(name.startswith("create_functionalized_fn") for name in names(found))


def test_an_error_of_torch_export_is_put_down_to_its_traceback():
    found = check(lambda x: x if x.sum() > 0 else -x, (torch.ones(2),), routes="export")["export"]
    assert found.source[0].why == "the error was raised inside it"


@of_2_13
def test_a_decomposition_that_every_backend_uses_is_named_with_its_operator():
    found = explained("multilabel_margin_with_padding", "aot_eager")
    assert found.stage == "AOTAutograd > decomposition > aten.multilabel_margin_loss_forward"
    assert names(found)[0] == "multilabel_margin_loss_forward"
    assert explained("multilabel_margin_with_padding", "aot_eager").stage == found.stage


@of_2_13
def test_a_fault_of_eager_on_the_meta_device_is_in_python():
    def fn(x, bound):
        return x.to("meta").clamp_(bound.to("meta")).shape

    args = (torch.ones(3), torch.ones(2, 3))
    found = check(fn, args, routes="eager", expected=torch.Size([3]))["eager"]
    assert "_make_inplace.<locals>._fn" in names(found)


def test_a_fault_of_eager_on_the_cpu_is_in_cpp_and_names_the_operator():
    found = check(torch.sin, (torch.ones(2),), routes="eager", expected=torch.ones(2))["eager"]
    (suspect,) = found.source
    assert suspect.function == "aten.sin.default"
    assert "C++" in suspect.why
    assert path_of(suspect.file).is_file()


@of_2_13
def test_a_long_function_is_pointed_at_where_it_ran_and_opens_there():
    found = explained("onnx_mask_accumulate", "onnx-torchscript")
    (suspect,) = [each for each in found.source if each.function == "index_put"]
    text = path_of(suspect.file).read_text(encoding="utf-8")
    first, last = lines_of("index_put", text)
    ran = [text.split("\n")[number - 1] for lines in suspect.ran for number in lines]
    assert any("masked_" in line for line in ran) and len(ran) < (last - first) / 2
    assert not any("ScatterND" in line for line in ran)
    assert "indices_list" in as_html({"onnx": found}, with_source=True)
    assert "indices_list" not in as_html({"onnx": found})


@of_2_13
@long
def test_reinplacing_is_switched_off_for_a_custom_operator():
    found = explained("custom_op_snapshot", folder=OWN_CASES)
    assert "reinplace" in found.stage
    assert any(name.endswith("reinplace_and_refine_tensors_to_clone") for name in names(found))


@long
def test_a_rule_of_the_onnx_optimizer_is_switched_off(monkeypatch):
    from onnxscript.rewriter.rules.common import _fuse_relus_clips as rules

    def rewrite(op, x):
        return op.Identity(x)

    monkeypatch.setattr(rules.successive_relu_rule._replacement_pattern, "_function", rewrite)
    found = check(lambda x: x.relu().relu(), (-torch.ones(2),), routes="onnx-dynamo")["onnx-dynamo"]
    assert found.stage.startswith("the exporter's graph optimizer > ")
    assert "test_a_rule_of" in found.stage


@of_2_13
@pytest.mark.slow
def test_a_crash_gets_its_stage_line_and_suspects():
    found = check_file(OWN_CASES / "tiled_tail_store.py", routes="inductor")["inductor"]
    assert found.crashed and found.stage.startswith("Inductor")
    assert found.lines and any(each.file == "_inductor/codegen/cpp.py" for each in found.source)


HANGS = """
import time
import torch
from torch._inductor import lowering

lowering.lowerings[torch.ops.aten.erf.default] = lambda x: time.sleep(1000)

def fn(x):
    y = x.sin()
    y = y.erf()
    return y + 1

def inputs():
    return [torch.ones(3)]
"""


@pytest.mark.slow
def test_a_hang_gets_its_stage_line_and_suspects(tmp_path):
    (tmp_path / "hangs.py").write_text(HANGS)
    found = check_file(tmp_path / "hangs.py", routes="inductor", timeout=15)["inductor"]
    assert found.crashed and found.stage.startswith("Inductor")
    assert any("y.erf()" in line for line in found.lines)
    assert found.source[0].file.startswith("_inductor/")


A, B, C = (Function("f.py", name, line) for line, name in enumerate(["a", "b", "a.<locals>.c"]))


def test_narrow_evidence_outweighs_broad_and_gives_the_sentence():
    weights = dict.fromkeys([A, B], 10.0)
    evidence = [Evidence(1.0, [A, B], "ran", is_guess=True), Evidence(1.0, [B], "cures")]
    assert ranked(weights, evidence) == [(B, "cures"), (A, "a guess: ran")]


def test_a_failing_run_without_a_function_clears_it():
    evidence = [Evidence(1.0, [A, B], "ran")]
    assert [ranked({A: 3.0, B: 1.0}, evidence, runs)[0][0] for runs in ([], [{B}])] == [A, B]


def test_a_function_and_one_inside_it_take_one_place():
    found = ranked({A: 1.0, B: 1.0, C: 2.0}, [Evidence(1.0, [A, B, C], "ran")])
    assert [function for function, _ in found] == [A, B]


def test_a_function_inside_a_long_one_is_a_place_of_its_own():
    found = ranked({A: 1.0, B: 1.0, C: 2.0}, [Evidence(1.0, [A, B, C], "ran")], long={A.key})
    assert [function for function, _ in found] == [C, A, B]
