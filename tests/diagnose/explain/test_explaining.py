import inspect
from unittest import mock

import pytest
import torch
from torch import nn

from kitlib.diagnose import check, shrink
from kitlib.diagnose.explain import stages
from kitlib.programs.files import cases
from tests.diagnose.models import CASES, call_of, finding, miscompiled

X = torch.arange(1.0, 7.0).reshape(2, 3)


class Layer(nn.Module):
    def __init__(self, negates=False, planted=False):
        super().__init__()
        self.negates, self.planted = negates, planted

    def forward(self, x):
        x = x * 2
        if self.negates:
            x = torch.neg(x)
        return x + int(self.planted and torch.compiler.is_compiling())


class Net(nn.Module):
    def __init__(self, **fault):
        super().__init__()
        self.layers = nn.Sequential(Layer(), Layer(), Layer(**fault), Layer())

    def forward(self, x):
        return self.layers(x) / 3


def line_of(text):
    lines, first = inspect.getsourcelines(Layer)
    return f"test_explaining.py:{first + next(i for i, x in enumerate(lines) if text in x)}"


def test_the_report_and_the_script_name_the_line_and_the_submodule():
    place = f"{line_of('torch.neg')}, in layers.2"
    with miscompiled({torch.neg: torch.abs}):
        report = check(Net(negates=True), (X,), routes="aot_eager")
        shrunk = shrink(Net(negates=True), (X,), failure=report, explain=False)
    assert report["aot_eager"].lines == (f"{place}: x = torch.neg(x)",)
    assert f"your code: {place}" in str(report)
    assert f"    # {place}\n    t0 = torch.neg(x0)" in shrunk.script


def test_a_fault_in_the_python_is_traced_to_its_submodule():
    (line,) = finding(Net(planted=True), (X,), explain=True).lines
    assert line.startswith(f"{line_of('return x +')}, in layers.2")


def with_side_effect(x, seen):
    y = x * 2
    seen.append(torch.compiler.is_compiling())  # guilty
    return y + 1


def with_data(x, seen):
    y = x * 2
    y.data = x + torch.compiler.is_compiling()  # guilty
    return y + 1


def with_transform(x, seen):
    def row(values):
        shifted = values + 1
        scaled = shifted * (1 + torch.compiler.is_compiling())  # guilty
        return scaled.sum()

    return torch.func.vmap(row)(x) + 1


def hook(module, args, output):
    scaled = output * (1 + torch.compiler.is_compiling())  # guilty
    return scaled + 1


def with_hook(x, seen, layer=nn.Tanh()):  # noqa: B008
    return layer(x * 2) + 1


with_hook.__defaults__[0].register_forward_hook(hook)


@pytest.mark.parametrize("fn", [with_side_effect, with_data, with_transform, with_hook])
def test_the_line_is_found_in_the_python_around_the_operators(fn):
    found = check(fn, (X, []), routes="dynamo")["dynamo"]
    assert found.lines[0].endswith("# guilty")


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no public tracer")
def test_a_tracer_that_cannot_be_tried_alone_is_not_blamed():
    with mock.patch.object(torch.jit, "trace", side_effect=MemoryError("no room")):
        found = check(*call_of("onnx_mask_accumulate"), routes="onnx-torchscript")
    assert found["onnx-torchscript"].verdict == "mismatch"
    assert found["onnx-torchscript"].stage.startswith("unknown: torch.jit.trace")
    assert "no room" in found["onnx-torchscript"].stage


def test_a_stage_search_that_breaks_says_so():
    with mock.patch.object(stages, "compile_stage", side_effect=KeyError("lost")):
        stage = finding(lambda x: torch.neg(x), (X,), {torch.neg: torch.abs}, explain=True).stage
    assert stage == "unknown: the search failed with KeyError: 'lost'"


@pytest.mark.long
def test_a_capture_that_really_fails_is_the_stage():
    found = check(lambda x: x + 1 if x.sum() > 0 else x, (X,), routes="onnx-dynamo")["onnx-dynamo"]
    assert (found.verdict, found.stage) == ("error", "torch.export")


@pytest.mark.slow
@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="a bug of 2.13")
def test_a_bug_that_needs_the_graph_cache_is_blamed_on_it():
    call = cases.load(CASES / "clamp_stale_float_bound.py").call
    found = check(call.fn, calls=call.given, routes="inductor", gradients=True)["inductor"]
    assert (found.call, found.stage) == (3, "the graph cache")
    assert found.lines[0].startswith("clamp_stale_float_bound.py:7")
