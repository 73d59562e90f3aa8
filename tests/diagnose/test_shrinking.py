import dataclasses
import subprocess
import sys
from unittest import mock

import pytest
import torch
from torch import nn

from kitlib.bugs import split_cat
from kitlib.compare import routes
from kitlib.diagnose import check, check_file, shrink, shrink_file
from kitlib.diagnose.shrinker import source
from kitlib.diagnose.shrinker.recorder import record
from kitlib.errors import KitError
from kitlib.internals.caches import fresh_compile, private_graph_caches
from kitlib.programs.calls import Call
from kitlib.programs.files import cases
from tests.diagnose.models import CASES, call_of, miscompiled, with_planted_swap

WITHOUT_KITLIB = (
    "import runpy, sys; sys.modules['kitlib'] = None\n"
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)
X = torch.arange(12.0).reshape(3, 4)


def shrunk_under(fault, fn, args, **options):
    with miscompiled(fault):
        return shrink(fn, args, route="aot_eager", explain=False, **options)


def run_as_main(script, tmp_path):
    path = tmp_path / "script.py"
    path.write_text(script, encoding="utf-8")
    exec(compile(script, path, "exec"), {"__name__": "__main__"})


def backwards(tensors, dim):
    return torch.cat(tensors[::-1], dim)


def test_one_wrong_operator_is_found_among_hundreds_and_its_inputs_cut_down():
    model, args = with_planted_swap(blocks=30, at=11)
    shrunk = shrunk_under({torch.cat: backwards}, model, args)
    assert (shrunk.operators_before, shrunk.operators_after) == (212, 1)
    assert shrunk.finished
    call = cases.evaluate(shrunk.script, "<script>").call
    assert sum(x.numel() for x in call.args) <= 16


def test_shrinking_is_repeatable_and_leaves_the_model_alone():
    model, args = with_planted_swap(blocks=2, at=1)
    model.append(nn.BatchNorm1d(16))
    first, second = (shrunk_under({torch.cat: backwards}, model, args) for _ in range(2))
    assert first.script == second.script
    assert model[2].num_batches_tracked == 0


def test_it_keeps_to_the_failure_that_it_started_with():
    def fn(x):
        return torch.neg(x + 1), torch.sin(x)

    fault = {torch.neg: torch.abs, torch.sin: lambda x: x.sin().double()}
    shrunk = shrunk_under(fault, fn, (X,))
    assert "torch.neg" in shrunk.script and "torch.sin" not in shrunk.script


def test_values_that_the_failure_needs_are_spelled_out():
    x = torch.tensor([1.0, float("nan"), -float("inf")], dtype=torch.float64)
    shrunk = shrunk_under({torch.neg: lambda x: -x.nan_to_num()}, lambda x: torch.neg(x * 2), (x,))
    assert 'torch.tensor([2.0, float("nan")], dtype=torch.float64)' in shrunk.script


def test_strides_and_shared_memory_that_the_failure_needs_are_kept():
    def wrong_if_strided(x):
        return -x if x.is_contiguous() else x + 0

    shrunk = shrunk_under({torch.neg: wrong_if_strided}, lambda x: torch.neg(x) + 1, (X[1:, ::2],))
    (x,) = cases.evaluate(shrunk.script, "<script>").call.args
    assert (x.stride(), x.storage_offset()) == ((4, 2), 4)


def test_any_spelling_survives_the_trip_through_text():
    def fn(x):
        y = torch.empty_like(x).copy_(x)
        y[..., 1:3], y[None, 0] = 2 - x[:, ::2], 1 / (1 + x.T.mT[1])
        top = nn.functional.pad(y, (1, 0), value=-torch.inf).max(dim=1).values
        return torch.neg(torch.ops.aten.mul.Tensor(top, x.shape[0]).to(torch.float64))

    shrunk = shrunk_under({torch.neg: torch.abs}, fn, (X,), seconds=0)
    assert not shrunk.finished
    call = cases.evaluate(shrunk.script, "<script>").call
    torch.testing.assert_close(call.fn(*call.args), fn(X))


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (torch.abs, "values"),
        (lambda x: -x.double(), "dtype"),
        (lambda x: x.neg_().clone(), "mutation"),
        (lambda x: -x.detach() + (x - x.detach()), "gradient"),
    ],
)
def test_the_script_fails_with_the_fault_and_passes_without(fault, kind, tmp_path, monkeypatch):
    shrunk = shrunk_under({torch.neg: fault}, lambda x: torch.neg(x) * 2, (X,), gradients=True)
    assert shrunk.finding.differences[0].kind == kind
    run_as_main(shrunk.script, tmp_path)
    monkeypatch.setattr(torch, "compile", lambda fn, backend: fault)
    with pytest.raises(AssertionError):
        run_as_main(shrunk.script, tmp_path)


def test_the_call_that_eager_rejects_is_returned_so_no_compiler_may_drop_it():
    program, _ = record(Call.of(lambda x: (x + 1)[torch.tensor([9])], X))
    assert program.steps[-1].function.endswith("__getitem__")
    assert program.outputs == program.steps[-1].results != ()


def live(case, route):
    fn, args = call_of(case)
    if check(fn, args, routes=route, explain=False).ok:
        pytest.skip(f"torch {torch.__version__} has fixed {case}")
    return shrink(fn, args, route=route, explain=False)


@pytest.mark.parametrize(
    ("case", "route", "message"),
    [
        ("split_cat_aliases_input", "inductor", "it gives 'shares memory'"),
        ("index_add_negative_index", "inductor", "it gives 'returns', and eager 'raises'"),
        ("onnx_mask_accumulate", "onnx-torchscript", "not close"),
        ("onnx_broadcast_row", "onnx-torchscript", "ScatterND"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_scripts_of_live_bugs_fail_for_the_same_reason(case, route, message, tmp_path):
    with pytest.raises(Exception, match=message):
        run_as_main(live(case, route).script, tmp_path)


def test_the_script_is_a_case_file_and_fails_without_the_kit(tmp_path):
    shrunk = live("split_cat_snapshot_overwritten", "inductor")
    path = tmp_path / "script.py"
    path.write_text(shrunk.script, encoding="utf-8")
    call = cases.load(path).call
    assert check(call.fn, call.args, routes="inductor", explain=False)["inductor"].failed
    ran = subprocess.run(
        [sys.executable, "-c", WITHOUT_KITLIB, path], capture_output=True, text=True
    )
    assert ran.returncode == 1
    assert "AssertionError: Tensor-likes are not close" in ran.stderr


def test_a_script_that_does_not_fail_alone_makes_no_report():
    shrunk = shrunk_under({torch.neg: torch.abs}, lambda x: torch.neg(x), (X,))
    with pytest.raises(KitError, match="does not show the failure"):
        shrunk.report()


def test_the_bug_report_has_the_fields_of_the_issue_form():
    shrunk = shrunk_under(
        {torch.neg: torch.abs}, lambda x: torch.neg(x), (torch.tensor([4.0, 5.0]),)
    )
    finding = dataclasses.replace(shrunk.finding, stage="AOTAutograd")
    shrunk = dataclasses.replace(shrunk, finding=finding, log="AssertionError")
    text = shrunk.report()
    parts = ["### Describe the bug", f"```python\n{shrunk.script}```", "Expected", "[-1., -2.]"]
    parts += ["Actual", "[1., 2.]", 'not fail so with `backend="eager"`', "### Error logs"]
    parts += ["### Versions", f"PyTorch version: {torch.__version__}"]
    assert sorted(parts, key=text.index) == parts
    assert torch.__version__ not in shrunk.report(versions=False)


@pytest.mark.parametrize(("route", "message"), [("aot_eager", "is ok"), ("eager", "expected")])
def test_nothing_to_shrink(route, message):
    with pytest.raises(KitError, match=message):
        shrink(torch.neg, (X,), route=route)


def test_only_the_calls_and_options_that_are_needed_stay():
    def stale(graph, example_inputs, **_):
        """Gives every call the first one's result."""
        results = []
        return lambda *args: results.append(graph(*args)) or [y.clone() for y in results[0]]

    def fn(x, scale):
        return (x.sin() * scale).view(x.shape[0], -1) + 1

    calls = [(X, 2), (X, 2), (X + 1, 2), (X, 4)]
    with mock.patch.dict(routes.ROUTES, aot_eager=routes.Compiled(stale)):
        options = {"routes": "aot_eager", "explain": False, "options": {"fullgraph": True}}
        report = check(fn, calls=calls, **options)
        shrunk = shrink(fn, failure=report, explain=False)
    assert (report["aot_eager"].call, shrunk.finding.call, shrunk.operators_after) == (3, 2, 1)
    assert "OPTIONS" not in shrunk.script
    case = cases.evaluate(shrunk.script, "<script>").call
    assert len(list(case.given())) == 2


def test_a_size_that_differs_between_calls_is_read_from_an_input():
    program, _ = record(Call.in_order(lambda x: x.view(x.shape[0], 2, -1), [X, X[:2]]))
    assert "t0 = x0.size(0)" in source.function(program)
    assert "x0.view(t0, 2, -1)" in source.function(program)


def test_a_failure_brings_its_route():
    fn, args = call_of("onnx_mask_accumulate")
    failure = check(fn, args, routes="onnx-torchscript", explain=False)["onnx-torchscript"]
    assert shrink(fn, args, failure=failure, explain=False, seconds=0).route == "onnx-torchscript"
    with pytest.raises(KitError, match="not this function's"):
        shrink(torch.neg, (X,), failure=failure)


def test_ctrl_c_gives_the_best_script_so_far():
    lines = []

    def impatient(line):
        lines.append(line)
        if len(lines) == 2:
            raise KeyboardInterrupt

    model, args = with_planted_swap(blocks=1, at=0)
    shrunk = shrunk_under({torch.cat: backwards}, model, args, progress=impatient)
    assert (shrunk.interrupted, shrunk.finished) == (True, False)
    assert f"operators {shrunk.operators_after} of 9" in lines[-1]
    assert "torch.cat" in shrunk.script


@pytest.mark.parametrize(
    ("fn", "fault", "options", "needs"),
    [
        (lambda x: torch.neg(x.T), lambda x: (-x).contiguous(), {"thorough": True}, "strides"),
        (lambda x: torch.neg(x * torch.rand(4)), torch.abs, {"seconds": 0}, "fallback_random"),
    ],
)
def test_the_script_says_how_it_is_to_be_checked(fn, fault, options, needs, tmp_path):
    shrunk = shrunk_under({torch.neg: fault}, fn, (X,), **options)
    assert needs in shrunk.script
    run_as_main(shrunk.script, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "calls", "options"),
    [
        ("clamp_stale_float_bound", 3, ()),
        ("guard_inputs_overlap_later", 2, ()),
        ("split_short_last_piece_option", 1, ["options"]),
    ],
)
def test_a_live_bug_keeps_its_calls_and_options(case, calls, options, tmp_path):
    call = cases.load(CASES / f"{case}.py").call
    given = {"calls": call.given, "options": call.options, "gradients": calls == 3}
    report = check(call.fn, call.args, routes="inductor", explain=False, **given)
    if report.ok:
        pytest.skip(f"torch {torch.__version__} has fixed {case}")
    shrunk = shrink(call.fn, call.args, failure=report, explain=False, seconds=5)
    small = cases.evaluate(shrunk.script, "<script>").call
    assert (shrunk.finding.call or 1, set(small.options)) == (calls, set(options))
    with (
        fresh_compile(),
        private_graph_caches(),
        pytest.raises(Exception, match=r"not close|Split sizes"),
    ):
        run_as_main(shrunk.script, tmp_path)


@pytest.mark.slow
def test_a_case_whose_calls_change_state_is_kept_whole():
    shrunk = shrink_file(CASES / "guard_submodule_shadowed.py", route="dynamo")
    assert 'vars(fn)["act"]' in shrunk.script
    assert "torch.testing.assert_close" in shrunk.script


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["lru_order_is_lost", "generator_is_returned", "guard_identity_of_two_attributes"]
)
def test_a_fault_in_python_gets_a_script_that_is_still_a_case(case, tmp_path):
    report = check_file(CASES / f"{case}.py", routes="dynamo", explain=False)
    if report.ok:
        pytest.skip(f"torch {torch.__version__} has fixed {case}")
    path = tmp_path / "script.py"
    path.write_text(shrink_file(CASES / f"{case}.py", failure=report).script, encoding="utf-8")
    command = [sys.executable, "-c", WITHOUT_KITLIB, path]
    assert "AssertionError" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not check_file(path, routes="dynamo", explain=False).ok


@pytest.mark.slow
def test_the_reintroduced_bug_is_found_in_a_large_model_and_cut_down():
    model, args = with_planted_swap(blocks=30, at=11)
    with split_cat.reintroduced():
        found = check(model, args, routes="inductor")["inductor"]
        shrunk = shrink(model, args)
    assert found.verdict == "mismatch"
    assert found.stage.startswith("Inductor > post_grad_passes")
    assert shrunk.operators_before > 200
    assert shrunk.operators_after <= 8
    assert ".split(" in shrunk.script and "torch.cat(" in shrunk.script
