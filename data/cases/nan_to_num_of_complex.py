"""nan_to_num treats the two parts of a complex number separately."""

import torch


def fn(spectrum):
    return torch.nan_to_num(spectrum, nan=0.0)


def inputs():
    return (torch.tensor([complex(float("nan"), 2.0), 1 + 1j]),)
