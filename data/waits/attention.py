"""A right script: causal attention, at two lengths."""

import torch


@torch.compile
def attend(q, k, v):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    future = torch.ones_like(scores, dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -torch.inf).softmax(-1) @ v


for length in (12, 20):
    print(attend(*torch.randn(3, 2, length, 8)).shape)
