"""What a caller can see besides the values of tensors. `is_compiling()` plants each fault."""

import collections
import enum
import fractions
import time

import pytest
import torch
from torch import nn
from torch.compiler import is_compiling

from tests.diagnose.models import finding

X = torch.arange(3.0)
COUNT = 0
LOG = []


class Slots:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class Side(enum.Enum):
    LEFT, RIGHT = 1, 2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y, wrong: collections.deque([y + wrong]),
        lambda y, wrong: Slots(y + wrong),
        lambda y, wrong: {"a": y + wrong}.values(),
        lambda y, wrong: (y, {1, 2 + wrong}),
        lambda y, wrong: (y, torch.int8 if wrong else torch.int16),
        lambda y, wrong: (y, Side.LEFT if wrong else Side.RIGHT),
        lambda y, wrong: (y, b"a" if wrong else b"b"),
        lambda y, wrong: (y, fractions.Fraction(1, 2 + wrong)),
        lambda y, wrong: (y, range(wrong)),
        lambda y, wrong: [y] if wrong else (y,),
        lambda y, wrong: (y, [] if wrong else {}),
        lambda y, wrong: {"a": y, "b": 1} if wrong else {"b": 1, "a": y},
        lambda y, wrong: y if wrong else y * torch.ones((), requires_grad=True),
    ],
)
def test_any_output_is_compared(wrap):
    def fn(x, planted):
        y, wrong = x + 1, int(planted and is_compiling())
        torch._dynamo.graph_break()
        return wrap(y, wrong)

    assert [finding(fn, (X, planted)).verdict for planted in (False, True)] == ["ok", "mismatch"]


def test_an_output_that_cannot_be_compared_is_not_ok():
    def fn(x):
        y = x + 1
        return y, lambda: y

    found = finding(fn, (X,))
    assert (found.verdict, found.reason[:23]) == ("skipped", "output[1] is a function")


def test_a_view_that_overruns_its_memory_is_described_and_not_read():
    def overrunning(x):
        y = -x
        y.untyped_storage().resize_(4)
        return y

    assert "past the end" in finding(lambda x: torch.neg(x), (X,), {torch.neg: overrunning}).summary


class Stateful(nn.Module):
    seen = 0

    def __init__(self):
        super().__init__()
        self._cache = None


def count(model, cache, x):
    global COUNT
    COUNT += 1


@pytest.mark.parametrize(
    ("effect", "where"),
    [
        (count, "COUNT"),
        (lambda model, cache, x: LOG.append(1), "LOG"),
        (lambda model, cache, x: cache.move_to_end("a"), "args[1]"),
        (lambda model, cache, x: setattr(model, "_cache", x * 2), "args[0]._cache"),
        (lambda model, cache, x: setattr(Stateful, "seen", 1), "Stateful.seen"),
        (lambda model, cache, x: x.requires_grad_(), "args[2].requires_grad"),
    ],
)
def test_a_lost_side_effect_is_a_mismatch_and_none_reaches_the_caller(effect, where):
    def fn(model, cache, x):
        if not is_compiling():
            effect(model, cache, x)
        return x.detach() + 1

    model, cache = Stateful(), collections.OrderedDict(a=1, b=2)
    first = finding(fn, (model, cache, X)).differences[0]
    assert (first.kind, first.where) == ("state", where)
    assert (COUNT, LOG, Stateful.seen, model._cache, list(cache)) == (0, [], 0, None, ["a", "b"])


def test_side_effects_that_agree_or_that_eager_cannot_repeat_are_no_alarm():
    def fn(model, x):
        LOG.append(x * 2)
        model.when = time.perf_counter_ns()
        return torch.neg(x)

    assert finding(fn, (Stateful(), X)).verdict == "ok"
    assert finding(fn, (Stateful(), X), {torch.neg: torch.abs}).verdict == "mismatch"
