"""This block gives other numbers once it is compiled."""

import sys

import torch


def block(x, gate):
    x = x.flip(1) + 1
    left, middle, right = x.split([2, 1, 3], dim=1)
    x = torch.cat([middle, left, right], dim=1)
    return (x * gate).roll(1, dims=1)


inputs = torch.arange(6.0).reshape(1, 6), torch.tensor([1.0, 10, 1, 10, 1, 10])
backend = sys.argv[1] if len(sys.argv) > 1 else "inductor"

eager, compiled = block(*inputs), torch.compile(block, backend=backend)(*inputs)
print("eager:   ", eager.tolist())
print("compiled:", compiled.tolist())
sys.exit(0 if torch.equal(eager, compiled) else 1)
