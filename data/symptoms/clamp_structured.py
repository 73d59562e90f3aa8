"""These scores come out too low once the function is compiled."""

import sys

import torch


def scores(counts, prior, weight):
    spread = (counts - counts.amin()).clamp(min=prior)
    capped = torch.minimum(spread, counts + prior)
    return torch.addcmul(prior, capped, weight)


inputs = torch.tensor([3, 4, 7, 3]), torch.tensor([0.5, 1.5, 2.5, 0.75]), torch.full((4,), 2.0)
backend = sys.argv[1] if len(sys.argv) > 1 else "inductor"

eager, compiled = scores(*inputs), torch.compile(scores, backend=backend)(*inputs)
print("eager:   ", eager.tolist())
print("compiled:", compiled.tolist())
sys.exit(0 if torch.equal(eager, compiled) else 1)
