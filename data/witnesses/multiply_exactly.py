"""A product of bytes is exact, also past 2^53."""

import torch


def fn(x):
    return x.prod()


def inputs():
    return (torch.full((7,), 255, dtype=torch.uint8),)
