"""Several calls to one compiled function, given or made up, and torch.compile's options."""

import os
import types

import pytest
import torch
from torch import nn

from kitlib.diagnose import check
from kitlib.programs.calls import Call
from kitlib.programs.outcomes import observe
from kitlib.programs.variants.further_calls import with_made_up_calls
from tests.diagnose.models import finding

X = torch.arange(1.0, 7.0).reshape(2, 3)
SCALE = 2


def neg(x):
    return torch.neg(x)


def wrong_if(condition):
    return {torch.neg: lambda x: x.abs() if condition(x) else -x}


class Settings:
    shift = 1


def test_the_verdict_names_the_call():
    calls = [(X,), X[:1], {"x": X.T}]
    found = finding(neg, (), wrong_if(lambda x: len(x) == 3), calls=calls)
    assert (found.call, found.to_json()["call"]) == (3, 3)
    assert found.summary.startswith("call 3: values of output")
    assert finding(neg, calls=calls).reason.startswith("3 calls; not tried: other calls")


@pytest.mark.parametrize("calls", [[(X[:1],)], [(X,), (X[:1],)]])
def test_args_are_the_first_call_whether_or_not_the_calls_repeat_them(calls):
    assert finding(neg, (X,), wrong_if(lambda x: len(x) == 1), calls=calls).call == 2
    assert finding(neg, (X,), wrong_if(lambda x: len(x) == 2), calls=calls).call == 1


def test_a_later_call_may_raise_on_either_side():
    def fn(x):
        return torch.neg(x) + torch.ones(3)

    found = finding(fn, (), {torch.neg: lambda x: -x[[0, 1]]}, calls=[X, X[:1]])
    assert (found.verdict, found.call) == ("error", 2)
    assert finding(fn, calls=[X, X.T, X]).vacuous


@pytest.mark.parametrize("start", [False, True], ids=["function", "generator"])
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("change", ["global", "class", "closure", "module", "environment"])
def test_a_generator_changes_state_for_each_run_and_not_for_good(change, guarded, start):
    model, power = nn.Linear(3, 3), 1
    model.gain = 1

    def read():
        return SCALE + Settings.shift + power + model.gain + len(os.environ.get("KIT_TEST", ""))

    stale = []

    @torch.compiler.disable
    def remembered(is_compiling):
        stale.append(read())
        return stale[0 if is_compiling and not guarded else -1]

    def fn(x):
        return model(x) * remembered(torch.compiler.is_compiling()), len(stale)

    def calls(model):
        global SCALE
        nonlocal power
        yield (torch.randn(2, 3),)
        if change == "global":
            SCALE = 3
        elif change == "class":
            Settings.shift = 2
        elif change == "closure":
            power = 2
        elif change == "module":
            model.gain = 2
        else:
            os.environ["KIT_TEST"] = "1"
        yield (torch.randn(2, 3),)

    found = finding(fn, calls=calls(model) if start else lambda: calls(model))
    assert (found.verdict, found.call) == (("ok", None) if guarded else ("mismatch", 2)), found
    assert (read(), stale) == (5, [])


def test_a_generator_may_hold_a_context_open():
    def calls():
        yield (X,)
        with torch.autocast("cpu"):
            yield (X,)

    fault = wrong_if(lambda x: x.dtype == torch.bfloat16)
    assert finding(lambda x: torch.neg(x @ x.T), (), fault, calls=calls).call == 2
    assert not torch.is_autocast_enabled("cpu")


def test_a_training_step_keeps_its_optimizer_from_call_to_call():
    model = nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step(x):
        optimizer.zero_grad()
        torch.neg(model(x)).sum().backward()
        optimizer.step()

    assert finding(step, calls=[X, X + 1]).verdict == "ok"
    found = finding(step, (), {torch.neg: lambda y: y * -2}, calls=[X, X + 1])
    assert found.summary.startswith("call 1: mutation of")
    assert (model.weight.grad, dict(optimizer.state)) == (None, {})


def test_a_result_that_the_next_call_overwrites_is_found():
    buffer = torch.empty(2, 3)
    found = finding(neg, (), {torch.neg: lambda x: torch.neg(x, out=buffer)}, calls=[X, X + 1])
    assert "shares memory with the previous call's output" in found.summary


def test_calls_past_dynamos_limit_on_recompiling_are_still_compiled():
    calls = [(torch.ones([1] * rank),) for rank in range(1, 12)]
    assert finding(neg, (), wrong_if(lambda x: x.dim() == 11), calls=calls).call == 11


def test_an_export_says_that_it_saw_only_the_first_call():
    found = check(neg, calls=[X, X.T], routes="onnx-torchscript")["onnx-torchscript"]
    assert found.verdict == "ok"
    assert "only the first" in found.reason


def breaks_its_graph(x):
    torch._dynamo.graph_break()
    return x + 1


class Breaking(nn.Module):
    def forward(self, x):
        return breaks_its_graph(x)


def compiled_in_place():
    model = Breaking()
    model.compile(fullgraph=True)
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.compile(breaks_its_graph, fullgraph=True),
        lambda: torch.compile(Breaking(), fullgraph=True),
        compiled_in_place,
    ],
)
def test_a_compiled_function_keeps_its_options_unless_others_are_given(make):
    assert finding(make(), (X,)).verdict == "error"
    assert finding(make(), (X,), options={"fullgraph": False}).verdict == "ok"


def test_a_compiled_functions_backend_stands_in_for_the_default_route():
    def doubling(graph, example_inputs):
        return lambda *args: [y * 2 for y in graph(*args)]

    compiled = torch.compile(neg, backend=doubling)
    found = check(compiled, (X,), explain=False)["inductor"]
    assert (found.verdict, found.reason) == ("mismatch", "with backend doubling")
    assert check(compiled, (X,), routes="dynamo")["dynamo"].verdict == "ok"


@pytest.mark.parametrize(
    ("condition", "change"),
    [
        (lambda x: (x < 0).any(), "values of the other sign"),
        (lambda x: x.storage_offset(), "tensors that start part of the way"),
        (lambda x: x.stride() == (1, 2), "dimensions in another order"),
        (lambda x: x.stride(1) == 2 and x.stride(0) > 1, "gaps"),
        (lambda x: len(x) == 3, "sizes [3, 3]"),
        (lambda x: x.shape[1] > 16, "sizes [19, 20]"),
        (lambda x: len(x) == 1, "sizes [1, 3]"),
    ],
)
def test_thorough_makes_up_the_call_that_fails(condition, change):
    fault = {torch.neg: lambda x: -x + bool(condition(x))}
    assert finding(neg, (X,), fault).verdict == "ok"
    assert finding(neg, (X,), fault, thorough=True).made_up.startswith(change)


def test_thorough_compares_strides_and_the_sign_of_a_zero_that_was_passed():
    for x, fault, kind in [
        (X.T, lambda x: (-x).contiguous(), "strides"),
        (torch.tensor([-0.0, 0.0]), lambda x: 0 - x, "signs"),
    ]:
        assert finding(neg, (x,), {torch.neg: fault}).verdict == "ok"
        assert finding(neg, (x,), {torch.neg: fault}, thorough=True).differences[0].kind == kind


def test_strides_inside_an_object_are_not_compared():
    def fn(x):
        return {"a.b": x.t(), "cache": types.SimpleNamespace(keys=x.t())}

    assert observe(Call(fn, (X,), {}, strides=True)).strides == {"output['a.b']": [1, 3]}


def test_made_up_calls_are_those_that_eager_accepts():
    layer = nn.Linear(3, 2)

    def fn(x, *, at, scale):
        return layer(x).log_softmax(1)[at] * scale + x.sqrt().sum()

    square = torch.arange(1.0, 10.0).reshape(3, 3)
    call = Call.of(fn, square, {"at": torch.tensor([2, 0]), "scale": 2.0})
    made = with_made_up_calls(call).made_up
    assert {tuple(each.args[0].shape) for each in made} == {(3, 3), (4, 3), (20, 3)}
    assert len({each.kwargs["scale"] for each in made}) == 5
    assert all(each.args[0].min() > 0 for each in made)  # the square root would be NaN
    assert all(len(each.kwargs["at"].unique()) == len(each.kwargs["at"]) for each in made)


@pytest.mark.parametrize(
    "fn",
    [lambda batch: torch.neg(batch["x"]), lambda x, y: torch.neg(x)],
    ids=["whole", "keywords"],
)
def test_a_data_loader_of_dict_batches_gives_the_calls(fn):
    loader = torch.utils.data.DataLoader([{"x": row, "y": 0} for row in X.T], 2, shuffle=True)
    state = torch.get_rng_state()
    assert finding(fn, calls=loader).reason.startswith("2 calls")
    assert finding(fn, (), wrong_if(lambda x: len(x) == 1), calls=loader).call == 2
    assert torch.equal(state, torch.get_rng_state())
