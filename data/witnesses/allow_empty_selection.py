"""Where a mask selects nothing, `any` is false and the mean is NaN."""

import torch


def fn(x):
    selected = x[x > 5]
    return (selected > 7).any(), selected.mean()


def inputs():
    return (torch.arange(4.0),)
