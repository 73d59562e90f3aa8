"""The gradient of an average pool whose last window hangs over the edge."""

import torch
import torch.nn.functional as F


def fn(image):
    lit = image * 1.5
    pooled = F.avg_pool2d(lit, 4, stride=3, ceil_mode=True)
    return pooled.tanh()


def inputs():
    return (torch.randn(1, 2, 9, 9, requires_grad=True),)
