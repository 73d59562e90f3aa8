"""Drawing around a half-precision centre with a single-precision spread."""

import torch


def fn(centre, log_spread):
    spread = log_spread.exp()
    draw = torch.distributions.Normal(centre, spread, validate_args=False).sample()
    return draw * 2


def inputs():
    return torch.linspace(-1, 1, 5).half(), torch.zeros(5)
