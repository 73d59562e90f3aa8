"""A run sees what the user's objects really hold, and never writes to them."""

import collections
import copy
import threading
import types

import numpy as np
import pytest
import torch
from torch import nn

import kitlib
from kitlib.programs.calls import Call
from kitlib.programs.copies import copy_of
from kitlib.programs.outcomes import describe, observe, observe_in_place

X = torch.arange(6.0)
MISSING = object()


def run(fn, *args):
    outcome = observe(Call.of(fn, args))
    assert not outcome.raised
    return outcome


class Config:
    def __init__(self):
        self.steps = [1]


class DropsItsState(Config):
    def __getstate__(self):
        return {"steps": []}


class ClearsItself(Config):
    def __getstate__(self):
        self.steps.clear()
        return vars(self)


class IsItsOwnCopy(Config):
    def __deepcopy__(self, memo):
        return self


class CopiesShallowly(Config):
    def __deepcopy__(self, memo):
        return copy.copy(self)


class IsMadeAnew(Config):
    def __reduce__(self):
        return types.SimpleNamespace, ()


class OfALibrary(DropsItsState):
    __module__ = "json"

    def __getstate__(self):
        return {"steps": []}


@pytest.mark.parametrize(
    "kind", [DropsItsState, ClearsItself, IsItsOwnCopy, CopiesShallowly, IsMadeAnew, OfALibrary]
)
@pytest.mark.parametrize("holder", [dict, types.SimpleNamespace, collections.UserDict])
def test_an_object_is_not_asked_how_to_copy_it(kind, holder):
    config = kind()
    copied = copy_of(holder(config=config))
    new = copied.config if holder is types.SimpleNamespace else copied["config"]
    assert (type(new), new.steps) == (kind, [1])
    new.steps.append(2)
    assert config.steps == [1]


def test_a_check_judges_the_real_input():
    def fn(config, x):
        return x.sum() + (len(config.steps) and torch.compiler.is_compiling())

    assert kitlib.check(fn, (DropsItsState(), X), routes="dynamo", explain=False).failures


class PublicOnly(set):
    def __iter__(self):
        return (name for name in set.__iter__(self) if not name.startswith("_"))


class Doubling(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value * 2)


def test_a_container_keeps_what_it_really_holds():
    originals = [
        PublicOnly({"a", "_b"}),
        Doubling(a=1),
        collections.deque([1], maxlen=3),
        collections.defaultdict(list, a=[1]),
        collections.Counter("aab"),
        collections.namedtuple("Pair", "a b")([1], 2),
        torch.Size([2]),
    ]
    copies = copy_of(originals)
    assert copies == originals
    assert list(map(type, copies)) == list(map(type, originals))
    assert (copies[2].maxlen, copies[3]["new"]) == (3, [])


def test_markers_and_locks_are_shared_and_an_idle_generator_is_no_obstacle():
    lock, idle = threading.Lock(), (n for n in (1, 2))
    assert copy_of([MISSING, lock, idle])[:2] == [MISSING, lock]
    assert list(idle) == [1, 2]


def test_a_bound_method_of_a_list_writes_to_a_copy():
    log = []
    note = log.append
    run(lambda other: (other(1), note(2)), log.append)
    assert log == []


def test_arrays_keep_their_strides_and_shared_memory():
    whole, tensor = np.zeros((2, 3)), torch.zeros(2)
    new, column, new_tensor, array = copy_of((whole, whole[:, 1], tensor, tensor.numpy()))
    column += 1
    array += 1
    assert (new.sum(), column.strides, new_tensor.sum()) == (2, (24,), 2)
    assert not whole.any() and not tensor.any()


def test_a_parameter_keeps_its_gradient_attributes_hooks_and_memory():
    memory, seen = torch.ones(6), []
    first, second = nn.Parameter(memory[::2]), nn.Parameter(memory)
    first.grad, first.scale = torch.full((3,), 5.0), 2
    first.register_hook(lambda grad: seen.append(1) or grad * 10)

    def fn(first, second):
        (first * first.scale).sum().backward()
        return first.grad, first.stride(0), first.data_ptr() == second.data_ptr()

    gradient, *facts = run(fn, first, second).outputs.values()
    assert (gradient.tolist(), facts) == ([25.0] * 3, [2, True])
    assert (first.grad.tolist(), seen) == ([5.0] * 3, [])


def test_a_scheduled_optimizer_steps_its_copy():
    weight = nn.Parameter(torch.ones(1))
    weight.grad = torch.ones(1)
    optimizer = torch.optim.SGD([weight], lr=0.5)
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    assert [x.item() for x in run(lambda: optimizer.step()).after.values()] == [0.5]
    assert weight.item() == 1


def test_a_module_whose_forward_was_compiled_runs_on_its_copy():
    model = nn.BatchNorm1d(3)
    model.forward = torch.compile(model.forward, backend="eager")
    with torch.compiler.set_stance("force_eager"):
        assert run(model, X.view(2, 3)).after
    assert model.num_batches_tracked == 0


class Counter:
    @classmethod
    def on_the_class(cls, value):
        cls.last = value

    def through_a_local(self, value):
        kind = type(self)
        kind.last = value

    def by_name(self, value):
        setattr(type(self), "last", value)  # noqa: B010


@pytest.mark.parametrize("method", ["on_the_class", "through_a_local", "by_name"])
def test_a_new_attribute_of_a_class_is_seen_and_undone(method):
    assert run(getattr(Counter(), method), 3).state == {"Counter.last": 3}
    assert not hasattr(Counter, "last")


def counting(x):
    counting.calls = getattr(counting, "calls", 0) + 1
    return x * counting.calls


def test_a_new_attribute_of_a_function_is_undone():
    assert torch.equal(run(counting, X).outputs["output"], X)
    assert not hasattr(counting, "calls")


def test_a_method_of_the_users_own_generator_draws_from_a_copy():
    draw = np.random.RandomState(0).rand
    first, second = (run(lambda: draw()).outputs["output"] for _ in range(2))
    assert first == second == draw()


def test_an_error_that_is_its_own_cause_is_described():
    error = ValueError("again")
    error.__cause__ = error
    assert describe(error) == "ValueError: again"


def test_a_call_can_be_observed_on_the_callers_own_objects():
    x = X.clone()
    outcome = observe_in_place(Call.of(torch.neg_, x), torch.neg_)
    assert torch.equal(outcome.after["args[0]"], x) and torch.equal(x, -X)


def test_each_call_may_bring_its_own_function():
    calls = [Call.of(torch.neg, X), Call.of(torch.add, X, {"other": 1})]
    first, second = observe(Call.in_order(torch.neg, calls)).calls
    assert torch.equal(first.outputs["output"] + second.outputs["output"], torch.ones(6))
