"""An ok means that it was compared, and agreed. Each test plants a fault that could be missed."""

import collections
import datetime
import os
import random
import time

import numpy as np
import pytest
import torch
from torch import nn
from torch.compiler import is_compiling

import kitlib
import kitlib.diagnose.checker
from kitlib.compare import excuses, rounding
from kitlib.testing import assert_same

X = torch.arange(6.0)


def spoiling(spoil):
    """A wrong backend, which passes each output of the graph through `spoil`."""
    return lambda gm, _: lambda *a: [spoil(o) if torch.is_tensor(o) else o for o in gm(*a)]


WRONG_SCALARS = spoiling(lambda y: y + 100 if y.dim() == 0 else y)


def check(fn, args, backend="eager", **options):
    options = {"routes": "inductor", "options": {"backend": backend}, "explain": False, **options}
    return kitlib.check(fn, args, **options)


def differences(*args, **options):
    return [(each.kind, each.where) for each in check(*args, **options)["inductor"].differences]


def test_a_report_that_compared_nothing_is_not_ok():
    def fn(x):
        for _ in range(3):
            x = x * 2
            print(end="")
        return x

    report = check(fn, (X,), spoiling(lambda y: y + 1))
    assert (report["inductor"].verdict, report.ok, report.exit_status) == ("skipped", False, 2)


# What eager does not repeat


@pytest.mark.parametrize("clock", [time.time_ns, time.perf_counter, datetime.datetime.now])
@pytest.mark.parametrize("as_key", [False, True])
def test_a_noted_time_is_named_and_hides_no_other_state(clock, as_key):
    @torch.compiler.disable
    def note(stats):
        stats[clock() if as_key else "at"] = 1 if as_key else clock()

    def fn(x, stats, planted):
        stats["steps"] += 1 + (planted and is_compiling())
        note(stats)
        return x + 1

    report = check(fn, (X, {"steps": 0}, False))
    assert report.ok and "does not repeat it: args[1]" in report["inductor"].reason
    assert differences(fn, (X, {"steps": 0}, True)) == [("state", "args[1]['steps']")]


def test_a_time_that_is_never_noted_is_a_lost_side_effect():
    def fn(x, stats):
        if not is_compiling():
            stats["at"] = time.time_ns()
        return x + 1

    assert differences(fn, (X, {"at": 0})) == [("state", "args[1]['at']")]


def test_a_call_that_only_notes_the_time_is_not_ok():
    def fn(x, stats):
        stats["at"] = time.time_ns() + len(x + 1)

    assert not check(fn, (X, {"at": 0})).ok


def test_an_output_that_eager_does_not_repeat_hides_no_other():
    def fn(x):
        return x.sum(), x.long() + int.from_bytes(os.urandom(6))

    assert "does not repeat it: output[1]" in check(fn, (X,))["inductor"].reason
    assert differences(fn, (X,), WRONG_SCALARS) == [("values", "output[0]")]


@pytest.mark.parametrize(
    ("spoil", "kind"), [(lambda y: y[1:], "shape"), (lambda y: y.double(), "dtype")]
)
def test_uninitialised_memory_has_a_shape_and_a_dtype(spoil, kind):
    assert differences(torch.empty_like, (X,), spoiling(spoil)) == [(kind, "output")]


def test_only_the_elements_that_nothing_wrote_are_left_out():
    def fn(x):
        y = x.new_empty(10)
        y[:6] = x
        return y

    def with_seven_at(index):
        return spoiling(lambda y: y.index_fill(0, torch.tensor(index), 7))

    report = check(fn, (X,), with_seven_at(8))
    assert report.ok and "4 elements of output" in report["inductor"].reason
    assert differences(fn, (X,), with_seven_at(2)) == [("values", "output")]
    assert not check(lambda x: x.new_empty(10), (X,), with_seven_at(8)).ok


# Attributes and Python floats


class Batch(dict):
    pass


class Rows(list):
    pass


class Pair(collections.namedtuple("Pair", "first second")):
    pass


@pytest.mark.parametrize(
    "make",
    [lambda y: Batch(y=y), lambda y: Rows([y]), lambda y: Pair(y, 1), lambda y: y],
    ids=["dict", "list", "tuple", "tensor"],
)
def test_an_outputs_attribute_is_compared(make):
    def fn(x):
        y, loss = x * 2, x.sum()
        torch._dynamo.graph_break()
        result = make(y)
        result.loss = loss
        return result

    assert check(fn, (X,)).ok
    assert differences(fn, (X,), WRONG_SCALARS) == [("values", "output.loss")]


@pytest.mark.parametrize("make", [Batch, X.clone])
def test_an_attribute_that_is_set_on_an_input_is_compared(make):
    def fn(x, holder):
        holder.total = x.sum()
        return x * 2

    holder = make()
    assert differences(fn, (X, holder), WRONG_SCALARS)[0] == ("state", "args[1].total")
    assert not vars(holder)


@pytest.mark.parametrize(("scale", "factor"), [(1.0, 1 + 5e-5), (1e-60, -1000), (1e60, 1000)])
def test_a_python_float_is_compared_in_float64(scale, factor):
    x, backend = X.double() * scale, spoiling(lambda y: y * factor)
    assert differences(lambda x: x.sum().item(), (x,), backend) == [("values", "output")]


def test_a_python_float_from_a_float32_tensor_may_round_as_that_tensor_may():
    def fn(x):
        return x.sin().sum().item() / 3

    assert check(fn, (X / 7,), spoiling(lambda y: y * (1 + 5e-5))).ok
    assert not check(fn, (X / 7,), spoiling(lambda y: y * 1.001)).ok


# Gradients


class Backwards(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return -grad


@pytest.mark.parametrize("is_leaf", [True, False])
def test_assert_same_sees_a_wrong_gradient_of_an_input_that_requires_grad(is_leaf):
    x = X.clone().requires_grad_()
    how = {"routes": "inductor", "options": {"backend": spoiling(Backwards.apply)}}
    with pytest.raises(AssertionError, match=r"gradient of args\[0\]"):
        assert_same(lambda x: x * 2, (x if is_leaf else x * 1,), explain=False, **how)
    assert x.grad is None


def test_a_gradient_is_compared_when_only_a_later_call_requires_it():
    calls = [X, X.clone().requires_grad_()]
    found = check(lambda x: x * 2, (), spoiling(Backwards.apply), calls=calls)["inductor"]
    assert (found.call, found.differences[0].kind) == (2, "gradient")


def test_a_large_model_gets_one_backward_and_says_so(monkeypatch):
    monkeypatch.setattr(kitlib.diagnose.checker, "MOST_GRADIENTS", 10)
    layer, calls = nn.Linear(6, 1), [X, X + 1]
    reason = check(layer, (), calls=calls)["inductor"].reason
    assert "2 calls" in reason and "gradients after the first call" in reason
    assert differences(layer, (), spoiling(Backwards.apply), calls=calls)[0][0] == "gradient"


def test_a_parameters_gradient_is_compared_even_under_no_grad():
    with torch.no_grad():
        found = differences(nn.Linear(6, 1, bias=False), (X,), spoiling(Backwards.apply))
    assert found == [("gradient", "model.weight")]


def test_gradients_raise_no_alarm_where_an_input_is_written_or_eager_has_none():
    x = X.clone().requires_grad_()
    found = check(lambda x: x.mul_(2).sin(), (x * 1,), "aot_eager")["inductor"]
    assert found.verdict == "ok" and "gradients" not in found.reason
    found = check(lambda x: x.exp().add_(1), (x,))["inductor"]
    assert found.verdict == "ok" and "strides, gradients" in found.reason


# Errors


@pytest.mark.parametrize("when", ["compiling", "running"])
def test_a_crash_is_not_eagers_error(when):
    def crash(*_):
        raise ZeroDivisionError("compiler bug")

    backend = crash if when == "compiling" else lambda *_: crash
    found = check(lambda x, i: x[i], (X, torch.tensor([9])), backend)["inductor"]
    assert found.verdict == "error"
    assert "ZeroDivisionError" in found.reason and "IndexError" in found.reason


def test_a_crash_of_the_same_class_as_eagers_error_is_shown():
    def crash(*_):
        raise RuntimeError("compiler bug")

    found = check(lambda x: x.long() // x.long(), (X,), crash)["inductor"]
    assert found.verdict == "skipped" and "compiler bug" in found.reason


# Random numbers


def with_its_own_numbers(spoil=lambda y: y):
    """A backend that draws other numbers than eager, and spoils its outputs, as Inductor might."""

    def backend(graph, _):
        if torch._inductor.config.fallback_random:
            return graph.forward

        def run(*args):
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(int.from_bytes(os.urandom(4)))
                return [spoil(y) for y in graph(*args)]

        return run

    return backend


def test_a_program_is_checked_with_the_users_own_settings():
    doubling = with_its_own_numbers(lambda y: y * 2)
    assert differences(torch.neg, (X,), doubling) == [("values", "output")]
    assert differences(lambda x: (x + torch.rand(6), -x), (X,), doubling) == [
        ("values", "output[1]")
    ]
    widening = with_its_own_numbers(lambda y: y.double())
    assert differences(torch.rand_like, (X,), widening) == [("dtype", "output")]


def rarely_dropped(x):
    return x.sum() * (torch.rand(()) > 0.15)


def rarely_skipped(x):
    return x if torch.rand(()) < 0.15 else x + 1


def with_listed_draws(x):
    return x + torch.rand(2).tolist()[0]


@pytest.mark.parametrize(
    "fn",
    [
        nn.Dropout(),
        nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.BatchNorm1d(3)),
        rarely_dropped,
        rarely_skipped,
        with_listed_draws,
        lambda x: x + np.random.rand() + random.random(),
    ],
)
def test_other_random_numbers_are_no_alarm_and_are_mentioned(fn):
    report = check(fn, (X.view(2, 3),), with_its_own_numbers())
    assert report.ok, report
    assert "compiled code draws other ones" in report["inductor"].reason


def test_what_random_numbers_reach_is_compared_on_eagers_numbers():
    report = check(nn.Dropout(), (X,), spoiling(lambda y: y + 1))
    assert report["inductor"].verdict == "mismatch" and "fallback_random" in str(report)


# Cost


def test_a_large_wrong_result_is_judged_by_a_sample_of_its_elements(monkeypatch):
    weighed, beyond_reach = [], rounding.beyond_reach

    def counting(actual, samples, *limits):
        weighed.append(samples.numel())
        return beyond_reach(actual, samples, *limits)

    monkeypatch.setattr(rounding, "beyond_reach", counting)
    x = torch.linspace(0, 0.1, 200_000)
    report = check(lambda x: x.softmax(0), (x,), spoiling(torch.zeros_like), calls=[(x,)])
    assert report["inductor"].differences[0].wrong.all()
    assert sum(weighed) < 50 * len(x)


def test_a_wrong_element_outside_the_sample_is_found(monkeypatch):
    monkeypatch.setattr(excuses, "_RUNS_FOR_ALL", 1)
    monkeypatch.setattr(excuses, "_MOST_FOLLOWED", 2)

    def fn(x):
        return torch.cat([(x + 1e6) - 1e6, x[:1]])

    def spoil(y):
        y = y + 0.05
        y[-1] = y[-1] - 0.04
        return y

    x = torch.linspace(1, 2, 39)
    assert check(fn, (x,), spoiling(spoil))["inductor"].differences[0].wrong.nonzero() == 39
