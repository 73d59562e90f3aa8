"""torch.Tensor(a size) has that shape. Its values are arbitrary, but its shape is not."""

import torch


def fn(frames):
    return torch.Tensor(frames[0].size())


def inputs():
    return (torch.ones(2, 4, 6),)
