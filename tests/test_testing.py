import pytest
import torch
from torch import nn
from torch.compiler import is_compiling

import kitlib
from kitlib.testing import assert_same

X = torch.arange(3.0)


def test_agreement_passes_and_the_three_steps_are_at_the_top():
    assert assert_same(torch.neg, (X,), routes=["eager", "dynamo"], thorough=True).ok
    assert (kitlib.shrink, kitlib.bisect) == (kitlib.diagnose.shrink, kitlib.diagnose.bisect)


@pytest.mark.parametrize(
    ("fn", "route", "message"),
    [
        (lambda x: x + is_compiling(), "dynamo", "values of output: 3 of 3 wrong"),
        (lambda x: x.view(7 if is_compiling() else 3), "dynamo", "dynamo: error"),
        (lambda x: x.view(7), "dynamo", "could not be compared: it raises, as eager does"),
        (lambda x: 1, "dynamo", "could not be compared: torch.compile captured no graph"),
        (nn.Dropout(), "onnx-torchscript", "could not be compared: the model differs from itself"),
        (torch.neg, "eager", "could not be compared: .* no expected"),
    ],
)
def test_anything_short_of_agreement_fails_with_the_report(fn, route, message):
    with pytest.raises(AssertionError, match=message):
        assert_same(fn, (X,), routes=route, explain=False)


def test_only_a_route_that_was_asked_for_has_to_compare():
    options = {"options": {"backend": "eager"}, "explain": False}
    assert assert_same(nn.Dropout(), (X,), **options)["onnx-dynamo"].verdict == "skipped"
    with pytest.raises(AssertionError, match="onnx-dynamo could not be compared"):
        assert_same(nn.Dropout(), (X,), routes=["inductor", "onnx-dynamo"], **options)
