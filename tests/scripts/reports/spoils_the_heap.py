import torch
import torch.nn.functional as F


def mix(maps):
    active = F.gelu(maps)
    column = F.pad(active.permute(3, 2, 1, 0), (0, 0, 0, 34), value=0.25)
    square = F.pad(active, (0, 0, 0, 0, 0, 34), value=0.25)
    return square @ column


maps = torch.randn(1, 8, 42, 42).to(memory_format=torch.channels_last)
print("compiled", torch.compile(mix)(maps).sum())
