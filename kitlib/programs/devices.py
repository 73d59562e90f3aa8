"""What PyTorch keeps for each device: a generator of random numbers, and autocast."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch


class Generators:
    """Those that a call may draw from: Python's, NumPy's, the CPU's and its devices'."""

    def __init__(self, inputs: Iterable[torch.Tensor] = ()) -> None:
        """An accelerator counts only if it is in use, since asking for its state would start it."""
        kinds = {tensor.device.type for tensor in inputs} - {"cpu", "meta"}
        if torch.cuda.is_initialized():
            kinds.add("cuda")
        modules = (getattr(torch, kind, None) for kind in sorted(kinds))
        self._modules: list[Any] = [x for x in modules if hasattr(x, "get_rng_state")]

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        for module in self._modules:
            getattr(module, "manual_seed_all", module.manual_seed)(seed)
        random.seed(seed)
        np.random.seed(seed)

    def torch_states(self) -> list[torch.Tensor]:
        others = [module.get_rng_state(index) for module, index in self._devices()]
        return [torch.get_rng_state(), *others]

    def torch_drew_since(self, states: list[torch.Tensor]) -> bool:
        return not all(map(torch.equal, states, self.torch_states()))

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """After the block, each generator is as it was before."""
        with contextlib.ExitStack() as undo:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            for module, index in self._devices():
                undo.callback(module.set_rng_state, module.get_rng_state(index), index)
            undo.callback(random.setstate, random.getstate())
            undo.callback(np.random.set_state, np.random.get_state())
            yield

    def _devices(self) -> list[tuple[Any, int]]:
        return [(x, index) for x in self._modules for index in range(x.device_count())]


def numpy_state() -> tuple[bytes, Any]:
    state: Any = np.random.get_state()
    return state[1].tobytes(), state[2:]


def autocast_on(tensors: Iterable[torch.Tensor]) -> tuple[str, torch.dtype] | None:
    """The device and dtype of the autocast on these tensors. An accelerator's comes first."""
    for kind in sorted(_with_autocast(tensors), key=lambda kind: kind == "cpu"):
        if torch.is_autocast_enabled(kind):
            return kind, torch.get_autocast_dtype(kind)
    return None


@contextlib.contextmanager
def without_autocast(tensors: Iterable[torch.Tensor]) -> Iterator[None]:
    """Switch it off on the CPU, and on the devices of these tensors."""
    with contextlib.ExitStack() as stack:
        for kind in _with_autocast(tensors):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def _with_autocast(tensors: Iterable[torch.Tensor]) -> set[str]:
    if not hasattr(torch, "autocast"):  # it came with torch 1.10
        return set()
    return {"cpu", *(tensor.device.type for tensor in tensors)} - {"meta"}
