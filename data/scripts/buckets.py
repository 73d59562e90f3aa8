"""Sort times into buckets. The released PyTorch 2.13.0 compiles this wrongly."""

import torch


def bucket(seconds, width):
    return seconds // width


seconds, width = torch.tensor([1.0, 0.3, 0.7]), torch.tensor([0.1])
print(torch.compile(bucket)(seconds, width))
