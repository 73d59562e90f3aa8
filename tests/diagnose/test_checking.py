import collections
import dataclasses
import functools
import itertools
import logging
import os
import random
import sys
import threading
import time
import warnings

import pytest
import torch
from torch import nn

import kitlib
from kitlib.bugs import split_cat
from kitlib.diagnose import check
from kitlib.errors import KitError
from kitlib.programs.calls import Call
from kitlib.programs.outcomes import observe
from tests.diagnose.models import call_of, finding, miscompiled

X = torch.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("wrong", "summary"),
    [
        (torch.abs, "values of output: 5 of 6 wrong; the worst, at [1, 2], is 5, expected -5"),
        (lambda x: -x[0], "shape of output: [3], expected [2, 3]"),
        (lambda x: -x.double(), "dtype of output: torch.float64, expected torch.float32"),
        (lambda x: -x / x * x, "values of output: 1 of 6 wrong; the worst, at [0, 0], is nan"),
        (lambda x: x.neg_().clone(), "mutation of args[0]: 5 of 6 wrong"),
    ],
)
def test_each_kind_of_difference_is_named_and_located(wrong, summary):
    found = finding(lambda x: torch.neg(x), (X,), {torch.neg: wrong})
    assert found.verdict == "mismatch"
    assert found.summary.startswith(summary)


def test_a_lost_write_and_a_lost_view_are_mismatches():
    lost_write = finding(lambda x: torch.neg_(x) + 0, (X,), {torch.neg_: torch.neg})
    lost_view = finding(lambda x: torch.t(x), (X,), {torch.t: lambda x: x.t().clone()})
    assert [d.kind for d in lost_write.differences] == ["mutation"]
    assert (
        lost_view.summary == "aliasing of output: shares no memory with args[0], and in eager does"
    )


def test_interleaved_outputs_in_one_buffer_do_not_alias():
    def one_buffer(x):
        both = torch.stack(torch.aminmax(x, dim=0), dim=1)
        return both[:, 0], both[:, 1]

    def fn(x):
        low, high = torch.aminmax(x, dim=0)
        return low, high

    assert finding(fn, (X,), {torch.aminmax: lambda x, dim: one_buffer(x)}).verdict == "ok"


def test_raising_must_match_eager():
    def fn(x, i):
        return torch.index_select(x, 0, i)

    bad = (X, torch.tensor([7]))
    assert finding(fn, bad).reason.startswith("it raises, as eager does (IndexError")
    accepted = finding(fn, bad, {torch.index_select: lambda x, dim, i: x[:1] + 0})
    assert [d.kind for d in accepted.differences] == ["raising"]
    refused = finding(fn, (X, torch.tensor([1])), {torch.index_select: lambda x, dim, i: x[9]})
    assert refused.verdict == "error"


def test_gradients_are_compared_for_the_tensors_that_require_them():
    def same_values_other_slope(x):
        return x.sin().detach() + (x - x.detach())

    fault = {torch.sin: same_values_other_slope}
    model = nn.Sequential(nn.Linear(3, 2))

    def fn(x):
        return torch.sin(model(x))

    assert finding(fn, (X,), fault, gradients=False).verdict == "ok"
    assert [d.where for d in finding(fn, (X,), fault).differences] == [
        "model.0.weight",
        "model.0.bias",
    ]
    assert finding(fn, (X,), gradients=True).verdict == "ok"
    wrong = finding(fn, (X,), fault, gradients=True).differences
    assert {(d.kind, d.where) for d in wrong} == {
        ("gradient", where) for where in ("args[0]", "model.0.weight", "model.0.bias")
    }
    assert model[0].weight.grad is None


@dataclasses.dataclass
class Cache:
    keys: list


Pair = collections.namedtuple("Pair", "low high")


def nested(batch, *, scale, bias):
    y = batch["x"][0] * scale + bias
    return {
        "pair": Pair(y.amin(0), y.amax(0)),
        "cache": Cache([torch.neg(y)]),
        "none": None,
        "n": 3,
    }


@pytest.mark.parametrize("route", ["aot_eager", "onnx-torchscript", "onnx-dynamo"])
def test_nested_inputs_and_outputs(route):
    report = check(nested, ({"x": [X]},), {"scale": 2, "bias": X + 1}, routes=route)
    assert report[route].verdict == "ok", report


def test_a_nested_difference_has_its_path():
    with miscompiled({torch.neg: torch.abs}):
        report = check(
            nested, ({"x": [X]},), {"scale": 2, "bias": X}, routes="aot_eager", explain=False
        )
    (difference,) = report["aot_eager"].differences
    assert difference.where == "output['cache'].keys[0]"
    assert torch.equal(difference.expected, -3 * X)
    assert torch.equal(difference.actual, 3 * X)
    assert torch.equal(difference.wrong, X != 0)


@pytest.mark.parametrize(
    "reach",
    [
        lambda model: model,
        lambda model: model.forward,
        lambda model: lambda x: model(x),
        lambda model: functools.partial(lambda m, x: m(x), model),
        lambda model: lambda x, m=model: m(x),
        lambda model: lambda x, *, m=model: m(x),
    ],
    ids=["module", "method", "closure", "partial", "default", "keyword default"],
)
def test_the_callers_model_tensors_and_random_state_are_untouched(reach):
    model, x = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(3)), X - 2
    state = torch.get_rng_state()
    report = check(reach(model), (x,), routes=["aot_eager", "onnx-torchscript"])
    assert [found.verdict for found in report.routes.values()] == ["ok", "ok"], report
    assert torch.equal(x, X - 2)
    assert model.training and model[1].num_batches_tracked == 0
    assert torch.equal(state, torch.get_rng_state())


def test_inputs_keep_their_strides_and_shared_memory():
    def fn(whole, column):
        assert column.stride() == (3,)
        whole.add_(1)
        return column * 1

    x = X.clone()
    assert check(fn, (x, x[:, 1]), routes="eager", expected=X[:, 1] + 1)["eager"].verdict == "ok"


def test_an_input_in_the_middle_of_an_autograd_graph_is_accepted():
    assert finding(lambda x: x.mul_(2), (X.clone().requires_grad_() * 2,)).verdict == "ok"


def test_objects_that_refer_to_each_other_are_walked_once():
    model = nn.ReLU()
    model.tangle = [Cache([]) for _ in range(30)]
    for node in model.tangle:
        node.keys = list(model.tangle)
    assert check(model, (X,), routes="eager")["eager"].verdict == "ok"


def test_a_mismatch_says_when_float64_could_not_vouch_for_it():
    def fn(x):
        return torch.neg(x), x.view(torch.int32) + 0

    assert "does not run in float64" in finding(fn, (X,), {torch.neg: torch.abs}).reason


@pytest.mark.parametrize("size", [3, 100])
def test_a_model_with_dropout_is_compared_on_the_same_random_numbers(size):
    def fn(x):
        return torch.neg(nn.functional.dropout(x))

    x = torch.ones(size, 4)
    assert finding(fn, (x,)).verdict == "ok"
    assert finding(fn, (x,), {torch.neg: torch.abs}).verdict == "mismatch"


def test_inductor_draws_the_numbers_that_eager_does():
    def fn(x):
        noise = torch.rand(x.shape) + random.random()
        torch.manual_seed(3)
        return nn.functional.dropout(x) + noise + torch.randn_like(x)

    report = check(fn, (X,), explain=False)
    assert [found.verdict for found in report.routes.values()] == ["ok", "skipped"], report


def test_an_export_is_not_held_to_a_draw_that_happens_to_repeat():
    """Each of these repeats itself under the next seed half of the time."""
    for skipped in range(6):

        def coin(x, skipped=skipped):
            return x * (torch.rand(skipped + 1)[-1] < 0.5)

        found = check(coin, (X,), routes="onnx-torchscript")["onnx-torchscript"]
        assert found.verdict == "skipped"
        assert "depends on the seed" in found.reason


def test_a_model_that_no_seed_repeats_is_skipped():
    found = finding(lambda x: x.long() + int.from_bytes(os.urandom(6)), (X,))
    assert found.verdict == "skipped"
    assert "differs from itself in eager" in found.reason


def test_random_numbers_that_do_not_reach_the_output_are_no_excuse():
    def fn(x):
        return torch.neg(x) + 0 * torch.rand(())

    assert finding(fn, (X,), {torch.neg: torch.abs}).verdict == "mismatch"


def test_eager_is_held_to_expected():
    report = check(torch.neg, (X,), routes="aot_eager", expected=X)
    assert {name: found.verdict for name, found in report.routes.items()} == {
        "eager": "mismatch",
        "aot_eager": "ok",
    }


def test_a_route_that_compiled_nothing_is_not_ok():
    with torch.compiler.set_stance("force_eager"):
        assert finding(lambda x: x + 1, (X,)).verdict == "skipped"


def test_bfloat16_goes_through_onnx_runtime_or_is_skipped():
    x = X.bfloat16()
    assert check(torch.t, (x,), routes="onnx-torchscript")["onnx-torchscript"].verdict == "ok"
    conv = nn.Conv1d(2, 2, 1).bfloat16()
    found = check(conv, (x[None],), routes="onnx-torchscript")["onnx-torchscript"]
    assert found.verdict == "skipped"
    assert "bfloat16" in found.reason


def test_a_patched_inductor_is_seen_explained_and_forgotten():
    def swap(x):
        a, b, c = x.split([3, 2, 3], dim=1)
        return torch.cat([b, a, c], dim=1)

    args = (torch.arange(8)[None],)
    with split_cat.reintroduced():
        found = kitlib.check(swap, args, routes="inductor")["inductor"]
    assert found.differences[0].actual.tolist() == [list(range(8))]
    assert found.stage.startswith("Inductor > post_grad_passes > ")
    assert found.cured
    assert [bug.name for bug in found.lessons] == ["split_cat"]
    assert kitlib.check(swap, args, routes="inductor")["inductor"].verdict == "ok"


@pytest.mark.parametrize(
    ("case", "lesson"),
    [("onnx_index_is_true", "onnx_bool_index"), ("clamp_onnx_nan_bound", "clamp_structured")],
)
def test_an_export_failure_is_explained(case, lesson):
    found = check(*call_of(case), routes="onnx-torchscript")["onnx-torchscript"]
    assert "the translation to ONNX" in found.stage
    assert found.cured
    assert [bug.name for bug in found.lessons] == [lesson]


def test_a_failure_outside_the_five_families_gets_no_lesson():
    def fn(x):
        return torch.special.bessel_j0(x).max()

    found = check(fn, (X,), routes="onnx-torchscript")["onnx-torchscript"]
    assert (found.verdict, found.cured, found.lessons) == ("error", False, ())


@pytest.mark.parametrize("route", ["kitlib", "kitlib-onnx"])
def test_the_kits_own_routes(route):
    assert check(*call_of("onnx_two_masks"), routes=route)[route].verdict == "ok"


def test_a_check_makes_no_noise(capfd, caplog):
    def fn(x, mask):
        print("noise")
        warnings.warn("noise", stacklevel=1)
        logging.getLogger("model").error("noise")
        return torch.fft.rfft(x[mask])  # C++ warns of the mask, and prints the failed graph

    with warnings.catch_warnings(record=True, action="always") as caught:
        check(fn, (X, torch.tensor([0, 1], dtype=torch.uint8)), routes="onnx-torchscript")
    assert (tuple(capfd.readouterr()), caught) == (("", ""), [])
    assert "noise" not in caplog.text


def test_checks_in_two_threads_give_stdout_back():
    before, inside = sys.stdout, threading.Event()

    def slow(x):
        inside.set()
        time.sleep(0.1)
        return x

    threads = [threading.Thread(target=lambda: check(slow, (X,), routes="eager")) for _ in range(2)]
    threads[0].start()
    assert inside.wait(60)
    threads[1].start()
    for thread in threads:
        thread.join()
    after, sys.stdout = sys.stdout, before
    assert after is before


def test_an_ok_says_what_was_tried_and_what_was_not():
    said = "4 calls with the same arguments; not tried: other calls, strides"
    assert finding(torch.neg, (X,)).reason == f"{said}, gradients"
    assert finding(torch.neg, (X,), gradients=True).reason == said
    assert finding(nn.Linear(3, 1), (X,)).reason == f"in both grad modes; {said}"


class WrongInOneMode(nn.Linear):
    def forward(self, x):
        is_wrong = torch.compiler.is_compiling() and torch.is_grad_enabled() == self.mode
        return super().forward(x) + is_wrong


@pytest.mark.parametrize(("mode", "name"), [(False, "no_grad"), (True, "enable_grad")])
def test_the_other_grad_mode_is_tried_by_default(mode, name):
    model = WrongInOneMode(3, 1)
    model.mode = mode
    with torch.set_grad_enabled(not mode):
        found = finding(model, (X,))
        assert torch.is_grad_enabled() is not mode
    assert (found.verdict, found.call, found.made_up) == ("mismatch", None, f"torch.{name}()")


def test_a_model_that_needs_its_grad_mode_raises_no_alarm():
    layer = nn.Linear(3, 1)
    found = finding(lambda x: torch.autograd.grad(layer(x).sum(), layer.bias), (X,))
    assert found.verdict == "ok" and "grad modes" not in found.reason


def test_a_padded_transformer_raises_no_alarm_without_gradients():
    layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
    padding = {"src_key_padding_mask": torch.tensor([[False, False, True]])}
    x = torch.arange(12.0).reshape(1, 3, 4).sin()
    found = check(nn.TransformerEncoder(layer, 1).eval(), (x,), padding, routes="dynamo")["dynamo"]
    assert found.verdict == "ok" and "in both grad modes" in found.reason


def test_a_call_that_eager_cannot_repeat_is_made_once():
    assert finding(lambda xs: xs.pop() + 1, ([X],)).reason.startswith("not tried: later calls")


def test_the_backward_runs_outside_autocast():
    weight = torch.randn(8, 8, generator=torch.Generator().manual_seed(0))

    def in_float32(x):
        with torch.autocast("cpu", enabled=False):
            return x @ weight

    with torch.autocast("cpu"):
        report = check(in_float32, (weight,), routes="dynamo", gradients=True)
        assert report["dynamo"].verdict == "ok"
        outcome = observe(Call(in_float32, (weight,), {}, gradients=True))
    assert torch.equal(
        outcome.gradients["args[0]"], (torch.arange(64.0) % 7 + 1).view(8, 8) @ weight.T
    )


def test_an_input_that_is_a_view_is_still_one():
    def fn(column, conjugate):
        return column._base.numel(), conjugate.is_conj()

    args = (X[:, 1], torch.ones(2, dtype=torch.cfloat).conj())
    assert check(fn, args, routes="eager", expected=(6, True)).ok


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (torch.neg, {"routes": ["onnx"]}, "No route is called 'onnx'"),
        (X, {}, "function or a module"),
        (lambda x, y: x, {}, "inputs do not fit"),
        (lambda x: torch.nope(x), {}, "does not run in eager: AttributeError"),
        (functools.partial(lambda it, x: x + next(it), (n for n in (1,))), {}, "cannot be copied"),
        (torch.neg, {"options": {"dinamic": True}}, "rejects these options.*dinamic"),
        (torch.neg, {"options": {"options": {"nope": 1}}}, "rejects these options.*nope"),
        (lambda x: x.exp().add_(1), {"routes": "dynamo", "gradients": True}, "cannot compute"),
        (torch.neg, {"calls": []}, "no call"),
        (torch.neg, {"calls": X}, "must be a list"),
        (torch.neg, {"calls": lambda: (1 / n for n in (0,))}, "ZeroDivisionError"),
        (torch.neg, {"calls": itertools.repeat((X,))}, "more than 1,000 calls"),
    ],
)
def test_bad_arguments_name_their_cause(fn, options, message):
    with pytest.raises(KitError, match=message):
        check(fn, (X,), **options)


class Accumulating(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, *, scale):
        fault = self.fault if torch.compiler.is_exporting() else None
        self.total.add_(x.sum(0) + (fault == "buffer"))
        x.add_(1 + (fault == "input"))
        return {"y": nn.functional.dropout(torch.full((9,), scale)) + (fault == "output")}


@pytest.mark.parametrize(
    ("fault", "where"),
    [(None, []), ("output", ["output['y']"]), ("buffer", ["model.total"]), ("input", ["args[0]"])],
)
def test_torch_export_by_itself_is_held_to_what_eager_returns_and_writes(fault, where):
    report = check(Accumulating(fault), (X,), {"scale": 2.0}, routes="export", explain=False)
    assert [each.where for each in report["export"].differences] == where
    assert report.ok == (not fault), report
