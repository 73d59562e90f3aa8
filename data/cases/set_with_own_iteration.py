"""A set whose iteration hides members is still equal to a plain set of them."""

import torch


class PublicOnly(set):
    def __iter__(self):
        return (name for name in set.__iter__(self) if not name.startswith("_"))


def fn(x, wanted, present):
    x = x.exp()
    complete = wanted == present
    return x + 1 if complete else x - 1


def inputs():
    return torch.randn(3), {"bias", "_step"}, PublicOnly({"bias", "_step"})
