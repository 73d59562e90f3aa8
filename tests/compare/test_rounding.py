"""Rounding is no alarm, and no cover for a wrong value."""

import bisect
from pathlib import Path

import pytest
import torch

from kitlib.bench.models import distilgpt2, resnet18
from kitlib.diagnose import check
from tests.diagnose.models import finding


def verdict(fn, args, replacements):
    return finding(fn, args, replacements).verdict


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("seed", range(8))
def test_another_order_of_additions_is_rounding_even_when_the_sum_cancels(seed):
    def fn(x):
        return torch.sum(x - x.mean())

    x = randn(4096, seed=seed) * 1000
    assert verdict(fn, (x,), {torch.sum: lambda x: x.view(64, 64).sum(0).sum()}) == "ok"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_route_may_be_more_exact_than_eager(dtype):
    def fn(x):
        return torch.add(x, 300) - 300

    assert verdict(fn, (randn(64).to(dtype),), {torch.add: lambda x, n: _Exact(x, n)}) == "ok"


class _Exact:
    """x + n, as a fused kernel holds it: unrounded until the subtraction."""

    def __init__(self, x, n):
        self.x, self.n = x, n

    def __sub__(self, n):
        return (self.x.float() + self.n - n).to(self.x.dtype)


def test_casts_inside_the_model_are_part_of_its_rounding():
    def fn(x):
        return torch.matmul(x.bfloat16(), x.bfloat16()).float()

    assert verdict(fn, (randn(16, 16),), {torch.matmul: lambda a, b: a.float() @ b.float()}) == "ok"


def test_a_near_tie_may_flip_an_argmax():
    def fn(x):
        return torch.add(x, 100).argmax(1)

    x = randn(200, 8).bfloat16()
    assert verdict(fn, (x,), {torch.add: lambda x, n: x + 50}) == "ok"
    assert verdict(fn, (x.float(),), {torch.add: lambda x, n: x.flip(1)}) == "mismatch"


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_one_element_off_by_a_thousandth_is_found_at_any_scale(scale):
    def slightly_off(x):
        y = -x
        y[1234] *= 1.001
        return y

    x = (randn(10_000).abs() + 1) * scale
    assert verdict(lambda x: torch.neg(x), (x,), {torch.neg: slightly_off}) == "mismatch"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_masks_huge_value_does_not_hide_a_wrong_one(dtype):
    def fn(x):
        return torch.sin(x).masked_fill(x < 0, -1e9 / 3)

    assert verdict(fn, (randn(64).to(dtype),), {torch.sin: torch.tanh}) == "mismatch"


def test_large_integers_are_compared_exactly():
    x = torch.tensor([2**60])
    assert verdict(lambda x: torch.neg(x), (x,), {torch.neg: lambda x: 1 - x}) == "mismatch"


def test_one_element_that_rounds_the_other_way_excuses_no_other():
    x = torch.arange(10.0) / 10
    for fault in (1, 3, -2):
        wrong = {torch.floor: lambda x, fault=fault: x.floor() + fault}
        assert verdict(lambda x: torch.floor(x * 10), (x,), wrong) == "mismatch"
    other_way = {torch.floor: lambda x: (x - 1e-6).clamp(min=0).floor()}
    assert verdict(lambda x: torch.floor(x * 10), (x,), other_way) == "ok"


def test_near_ties_excuse_another_order_but_no_impossible_index():
    def fn(x):
        return torch.argsort(x.sigmoid())

    x = randn(256).bfloat16()
    assert verdict(fn, (x,), {torch.argsort: lambda x: x.neg().argsort().flip(0)}) == "ok"
    assert verdict(fn, (x,), {torch.argsort: lambda x: x.argsort() * 0 + 256}) == "mismatch"


def test_a_noisy_element_does_not_hide_a_wrong_one_beside_it():
    def fn(x):
        return torch.cat([(x[:4] + 1e6) - 1e6, torch.neg(x[4:])])

    assert verdict(fn, (randn(8),), {torch.neg: lambda x: -x * 1.01}) == "mismatch"


def test_a_tiny_result_is_not_excused_by_the_size_of_the_input():
    assert verdict(lambda x: torch.neg(x * 1e-9), (randn(8),), {torch.neg: torch.abs}) == "mismatch"


def test_an_operator_that_cancels_inside_keeps_its_absolute_error():
    def by_erf(x):
        return x * 0.5 * (1 + (torch.erf(x / 2**0.5) + 6e-8))

    gelu = torch.nn.functional.gelu
    assert verdict(lambda x: gelu(x), (torch.linspace(-7, -5, 9),), {gelu: by_erf}) == "ok"


def test_rounding_in_the_backward_and_in_place_is_rounding_too():
    def in_two_steps(x, n):
        return x * 1.7 * (n / 1.7)

    x, weight = randn(32, 32).bfloat16(), randn(32, 32, seed=1).bfloat16()
    fault = {torch.mul: in_two_steps}
    assert (
        finding(lambda x: torch.mul(x @ weight, 3.3), (x,), fault, gradients=True).verdict == "ok"
    )
    y = x * -3.3 + weight / 8
    fault = {torch._foreach_mul_: lambda xs, n: xs[0].mul_(1.7).mul_(n / 1.7)}

    def update(x, y):
        torch._foreach_mul_([x], 3.3)
        x.add_(y)

    assert verdict(update, (x, y), fault) == "ok"


PROGRAMS = {
    "`x * 3`": lambda x: torch.neg(x * 3),
    "a matrix product": lambda x: torch.neg(x.view(8, 8) @ x.view(8, 8)).flatten(),
    "beside an element that rounds the other way": lambda x: torch.neg(
        torch.cat([x * 3, torch.floor(torch.arange(100, dtype=x.dtype) / 49 * 49)])
    ),
}
DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
FAULTS = [float(f"{digit}e{power}") for power in range(-8, 1) for digit in (1, 2, 5)]


def is_caught(program, dtype, fault, size):
    def planted(y):
        y = -y
        y[7] *= 1 + fault
        return y

    x = ((randn(64).abs() + 0.5) * size).to(dtype)
    return verdict(program, (x,), {torch.neg: planted}) == "mismatch"


def smallest_caught(program, dtype, size=1.0):
    return FAULTS[bisect.bisect(FAULTS, False, key=lambda x: is_caught(program, dtype, x, size))]


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_docs_give_the_smallest_planted_fault_that_is_caught(name):
    smallest = [smallest_caught(PROGRAMS[name], dtype) for dtype in DTYPES]
    row = f"| {name} | {' | '.join(f'{fault:g}' for fault in smallest)} |"
    assert row in (Path(__file__).parents[2] / "docs" / "diagnose.md").read_text(encoding="utf-8")
    for dtype, fault in zip(DTYPES, smallest, strict=True):
        for size, times in ((1 / 64, 64), (1.0, 30), (16.0, 2), (1.0, 1000)):
            assert is_caught(PROGRAMS[name], dtype, fault * times, size), (dtype, size, times)


@pytest.mark.models
@pytest.mark.parametrize("load", [distilgpt2, resnet18])
def test_a_default_check_of_a_real_model_raises_no_false_alarm(load):
    logits, args = load(1, 8 if load is distilgpt2 else 64)
    report = check(logits.model, args, explain=False)
    print(report)
    assert report["inductor"].verdict == report["onnx-dynamo"].verdict == "ok", report
    assert report["inductor"].setup["gradients"] is None  # the parameters' were compared


@pytest.mark.models
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("load", [distilgpt2, resnet18])
def test_a_thorough_check_of_a_real_model_raises_no_false_alarm(load, dtype):
    logits, (x,) = load(1, 8 if load is distilgpt2 else 64)
    # The model itself, for its nested output and, in distilgpt2, its cache of keys and values.
    model, x = logits.model.to(dtype), x.to(dtype) if x.is_floating_point() else x
    with torch.no_grad():
        report = check(model, (x,), explain=False, thorough=True)
    print(report)
    assert report["inductor"].verdict == "ok", report
    allowed = {"ok"} if dtype == torch.float32 else {"ok", "skipped"}
    assert report["onnx-dynamo"].verdict in allowed, report
