"""A right script: one step of training."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 4))
loss = torch.compile(model)(torch.randn(8, 16)).square().mean()
loss.backward()
print(loss.item())
