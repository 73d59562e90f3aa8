"""Move floats by more than rounding would, to see which results rounding can move."""

from __future__ import annotations

import torch

from .blocks import in_blocks


def shaken(tensor: torch.Tensor, generator: torch.Generator, at_least: float = 0.0) -> torch.Tensor:
    """Each element moves by a random fraction of its size, or of `at_least` if that is more."""
    # A wide type loses digits inside a long sum. A narrow one is summed in float32.
    digits = 128 if tensor.element_size() >= 4 else 2
    wide = torch.float64 if tensor.element_size() > 4 else torch.float32
    step = digits * torch.finfo(tensor.dtype).eps
    result = torch.empty_like(tensor)
    for block, target in in_blocks(tensor.detach(), result):
        noise = torch.empty(block.shape, dtype=wide, device="cpu")
        noise.uniform_(-1, 1, generator=generator)
        values = block.to(wide)
        size = torch.clamp(values.abs(), at_least, torch.finfo(wide).max)
        target.copy_(kept_in_range(values, values + noise.to(tensor.device) * size * step))
    return result


def kept_in_range(tensor: torch.Tensor, moved: torch.Tensor) -> torch.Tensor:
    """On CUDA a probability above 1 fails an assertion, which ends CUDA for the process."""
    if not tensor.is_cuda:
        return moved
    return torch.where(tensor <= 1, moved.clamp(max=1), moved)
