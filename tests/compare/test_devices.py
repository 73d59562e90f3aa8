"""What a check does for tensors on an accelerator. Stand-ins on the CPU play the device's part."""

import types

import pytest
import torch

from kitlib.compare import precision
from kitlib.compare.reference import Reference
from kitlib.programs import devices
from kitlib.programs.calls import Call
from kitlib.programs.outcomes import observe
from kitlib.programs.variants import further_calls
from tests.diagnose.models import finding

X = torch.arange(1.0, 7.0).reshape(2, 3)


def on(device):
    return types.SimpleNamespace(device=torch.device(device))


@pytest.fixture
def generator(monkeypatch):
    """CUDA has started, and this is its generator."""
    generator = torch.Generator().manual_seed(5)
    stand_ins = {
        "is_initialized": lambda: True,
        "device_count": lambda: 1,
        "manual_seed_all": generator.manual_seed,
        "get_rng_state": lambda index: generator.get_state(),
        "set_rng_state": lambda state, index: generator.set_state(state),
    }
    for name, function in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(torch.cuda, "draw", lambda: torch.rand(3, generator=generator), False)
    return generator


def test_a_devices_generator_is_seeded_noticed_and_put_back(generator):
    before, call = generator.get_state(), Call.of(lambda: torch.cuda.draw(), ())
    first, again, other = (observe(call, seed=seed) for seed in (0, 0, 1))
    assert first.drew and torch.equal(generator.get_state(), before)
    assert torch.equal(first.outputs["output"], again.outputs["output"])
    assert not torch.equal(first.outputs["output"], other.outputs["output"])


def test_only_a_device_that_is_in_use_is_asked_for_its_generator(monkeypatch):
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda index: torch.zeros(1))
    counts = [len(devices.Generators([on(x)]).torch_states()) for x in ("cpu", "meta", "mps")]
    assert counts == [1, 1, 2]


def test_a_devices_autocast_is_found_and_switched_off():
    torch.set_autocast_enabled("mps", True)
    try:
        assert devices.autocast_on([on("cpu")]) is None
        assert devices.autocast_on([on("cpu"), on("mps")]) == ("mps", torch.float16)
        with devices.without_autocast([on("mps")]):
            assert not torch.is_autocast_enabled("mps")
    finally:
        torch.set_autocast_enabled("mps", False)


def test_rounding_is_told_from_a_fault_without_float64(monkeypatch):
    def refuse(fn):
        raise TypeError("This device has no float64.")

    monkeypatch.setattr(precision, "has_float64", lambda device: False)
    monkeypatch.setattr(precision, "in_float64", refuse)
    x = torch.linspace(-1000, 1000, 4096).roll(100) + 0.3

    def fn(x):
        return torch.sum(x - x.mean())

    assert finding(fn, (x,), {torch.sum: lambda x: x.cumsum(0)[-1] + 0.01}).verdict == "ok"
    assert finding(fn, (x,), {torch.sum: lambda x: x.sum() + 1000}).verdict == "mismatch"


def test_on_cuda_no_call_is_made_up_that_eager_might_reject(monkeypatch):
    monkeypatch.setattr(further_calls, "_is_on_cuda", lambda call: True)
    args = (X, torch.tensor([1, 0]), 1)
    made = further_calls.with_made_up_calls(Call.of(lambda x, i, n: x[i * n], args)).made_up
    assert {each.args[0].stride() for each in made} > {X.stride()}
    for each in made:
        torch.testing.assert_close(each.args, args)
    advancing = Call.of(lambda x, i, n: x[i.add_(n) - 1], args)
    assert not further_calls.with_made_up_calls(advancing).made_up
    assert not Reference(advancing).with_repeats.call.made_up
