"""Watching a program in this process: in a cell, or in a test."""

import contextlib
import copy
import random

import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell

from kitlib.diagnose.watch import verdicts
from kitlib.diagnose.watch.exports import watching
from kitlib.diagnose.watch.watcher import Watcher
from kitlib.errors import KitError
from kitlib.workshop.extension.check_magic import CheckMagics

X = torch.arange(4.0)


def off_by_one(graph, _):
    return lambda *args: [y + 1 for y in graph(*args)]


def steeper(graph, _):
    """The values are right, and the gradients are doubled."""
    return lambda *args: [2 * y - y.detach() for y in graph(*args)]


@contextlib.contextmanager
def watched():
    found, watcher = {}, Watcher()
    torch.compiler.reset()
    with watching(watcher):
        yield found
    found |= verdicts.findings(watcher.take_subjects(), verdicts.Request(), explain=False)


class Net(torch.nn.Module):
    def forward(self, x):
        return x * 2


def in_place(backend):
    model = Net()
    model.compile(backend=backend)
    return model


@pytest.mark.parametrize(
    "compiled",
    [
        lambda backend: torch.compile(backend=backend)(lambda x: x * 2),
        lambda backend: torch.compile(torch.neg, backend=backend),
        lambda backend: copy.deepcopy(torch.compile(Net(), backend=backend)),
        lambda backend: torch.compile(torch.nn.ReLU(), backend=backend),
        lambda backend: torch.compile(Net().forward, backend=backend),
        lambda backend: torch._dynamo.optimize(backend)(lambda x: x * 2),
        in_place,
    ],
)
def test_every_form_of_compile_is_watched(compiled):
    with watched() as found:
        compiled("eager")(X)
        compiled(off_by_one)(X)
    assert (found["dynamo"].verdict, found["inductor"].verdict) == ("ok", "mismatch")
    assert found["inductor"].lines[-1].endswith("compiled(off_by_one)(X) (the call)")


def test_the_program_goes_on_as_it_would(capsys):
    def program():
        torch.manual_seed(1)
        random.seed(1)
        seen, model = [], torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.Dropout())

        @torch.compile(backend="eager")
        def step(x):
            seen.append(len(seen))
            print("step")
            return model(x.add_(1)) * random.random()

        x = X[:, None].clone()
        for _ in range(2):
            step(x).sum().backward()
        state = [x, model[0].running_mean, model[0].weight.grad, torch.rand(1), random.random()]
        return repr((seen, state, capsys.readouterr().out))

    with watched() as found:
        beside_the_kit = program()
    assert beside_the_kit == program()
    assert found["dynamo"].verdict == "ok"
    assert "dropout" in found["dynamo"].reason


def test_a_model_compiled_in_place_is_run_once():
    model = torch.nn.Sequential(Net(), torch.nn.BatchNorm1d(1))
    with watched():
        model.compile(backend="eager")
        model(X[:, None])
    assert model[1].num_batches_tracked == 1


def test_a_fault_that_no_replay_would_have_is_found_in_the_real_call():
    def tires(graph, _):
        return lambda *args: [y + (next(count) == 2) for y in graph(*args)]

    count = iter(range(100))
    with watched() as found:
        run = torch.compile(Net(), backend=tires)
        for _ in range(5):
            run(X)
    assert (found["inductor"].verdict, found["inductor"].call) == ("mismatch", 3)


@pytest.mark.parametrize(("backward", "verdict"), [(True, "mismatch"), (False, "ok")])
def test_gradients_count_where_the_program_takes_them(backward, verdict):
    with watched() as found:
        y = torch.compile(Net(), backend=steeper)(X.clone().requires_grad_())
        if backward:
            y.sum().backward()
    assert found["inductor"].verdict == verdict


def test_a_long_run_compares_a_few_calls_and_each_new_graph():
    with watched() as found:
        run = torch.compile(Net(), backend="eager")
        for step in range(100):
            run(X if step < 50 else X.double())
    assert found["dynamo"].reason == "compared 13 of 100 calls"  # 1 to 8, 16, 32, 51, 52 and 64


def test_a_compiled_function_inside_another_is_traced_as_usual():
    with watched() as found:
        inner = torch.compile(lambda x: x + 1, backend=off_by_one)
        assert torch.compile(lambda x: inner(x) * 2, backend="eager", fullgraph=True)(X)[0] == 2
    assert list(found) == ["dynamo"]


def test_a_swallowed_error_is_still_an_error():
    with watched() as found, contextlib.suppress(Exception):
        torch.compile(Net(), backend=lambda *_: 1 / 0)(X)
    assert found["inductor"].verdict == "error"


def test_what_ran_in_eager_is_not_ok():
    with watched() as found:
        torch.compile(lambda: 1, backend="eager")()
    assert found["dynamo"].verdict == "skipped"


def test_an_exported_program_is_held_to_eager_on_later_inputs():
    class Scaled(torch.nn.Module):
        scale = 2

        def forward(self, x):
            return x * self.scale

    with watched() as found:
        module = torch.export.export(model := Scaled(), (X,)).module()
        model.scale = 3
        module(X + 1)
    assert (found["export"].verdict, found["export"].call) == ("mismatch", 2)


class Picker(torch.nn.Module):
    at = 3

    def forward(self, x, index):
        return x.float().index_select(0, index + self.at)


@pytest.mark.parametrize(
    ("args", "verdict"),
    [
        ((X, torch.tensor([2])), "error"),  # only the export still adds 3
        ((X[:3], torch.tensor([0])), "ok"),
        ((X.double(), torch.tensor([0])), "ok"),
        (([X], torch.tensor([0])), "ok"),
    ],
)
def test_an_exported_module_may_raise_only_to_refuse_its_inputs(args, verdict):
    with watched() as found:
        module = torch.export.export(model := Picker(), (X, torch.tensor([0]))).module()
        model.at = 0
        with pytest.raises((AssertionError, IndexError, RuntimeError, ValueError)):
            module(*args)
    assert found["export"].verdict == verdict


def test_a_cell_is_checked_with_what_an_earlier_cell_compiled(capsys):
    shell = InteractiveShell(user_ns={"x": X, "old": torch.compile(Net(), backend=off_by_one)})
    shell.register_magics(CheckMagics)
    report = shell.run_cell_magic(
        "check", "--no-explain --into kept", "y = old(x)\nassert not y[0]"
    )
    assert report["inductor"].verdict == "mismatch"
    assert report is shell.user_ns["kept"]
    assert shell.user_ns["y"][0] == 1
    assert "ended with AssertionError" in capsys.readouterr().out
    with pytest.raises(KitError, match="nothing to check"):
        shell.run_cell_magic("check", "", "y = 1")
