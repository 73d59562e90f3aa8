"""Go through large tensors a block at a time.

Each step of a formula makes a tensor as large as its operands. For a real model's gradients that is
gigabytes of new memory, and getting it from the system takes far longer than the arithmetic does.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch

BLOCK = 1 << 16  # elements, so that the steps of a formula stay in the processor's cache


def in_blocks(*tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Matching views of tensors that have one shape, in the order of their indices."""
    count = tensors[0].numel()
    if count <= BLOCK:
        yield tensors
        return
    row_size = count // len(tensors[0])
    if row_size <= BLOCK:
        yield from zip(*(tensor.split(BLOCK // row_size) for tensor in tensors))  # noqa: B905
    else:
        for rows in zip(*tensors):  # noqa: B905
            yield from in_blocks(*rows)
