"""Run Inductor's decompositions on real tensors, with no compile.

Run on torch 2.13.
"""

from typing import Any

import torch
from torch._inductor.decomposition import decompositions
from torch.utils._python_dispatch import TorchDispatchMode


class Decomposed(TorchDispatchMode):
    """In this block, each operator that has a decomposition runs as that."""

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if operator in decompositions and torch.Tag.nondeterministic_seeded not in operator.tags:
            with self:
                result = decompositions[operator](*args, **kwargs or {})
            if result is not NotImplemented:
                return result
        return operator(*args, **kwargs or {})
