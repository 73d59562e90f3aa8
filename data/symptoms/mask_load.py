"""This filter gives a nearly black picture once it is compiled."""

import sys

import torch


def brighten(image, floor, gain):
    lifted = torch.maximum(image, floor)
    return torch.where(gain > 0, lifted * gain, 0.0)


image = (torch.arange(64) * 37 % 256).to(torch.uint8)
inputs = image, torch.full_like(image, 50), torch.tensor([0.5, 2.0, -1.0, 1.0]).repeat(16)
backend = sys.argv[1] if len(sys.argv) > 1 else "inductor"

eager, compiled = brighten(*inputs), torch.compile(brighten, backend=backend)(*inputs)
print("eager:   ", eager[:8].tolist())
print("compiled:", compiled[:8].tolist())
sys.exit(0 if torch.equal(eager, compiled) else 1)
