"""The int index in index_put: a path built on index_put refused what index_add accepted."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kitlib import kernels, passes, releases
from kitlib.bugs.reproduction import Reproduction, on_each_backend
from kitlib.catalog import Label
from kitlib.errors import KitError
from kitlib.internals.lessons import cpu_kernels
from kitlib.patch import Edit
from kitlib.process.timer import limited

REFUSAL = "tensors used as indices must be long, byte or bool tensors"

# For the lesson's search: a short cut hands the index, uncast, to an operator that needs int64.
MISTAKE = Edit(
    "torch/_refs/__init__.py",
    "index_select",
    "idx = ",
    """
    if x.ndim == 1:
        return aten.take_along_dim(x, index, dim)
    """,
)

CALL = """
index = torch.tensor([2, 2, 0], dtype=torch.int32)
print(forward(torch.zeros(3), index, torch.tensor([1.0, 10.0, 100.0])).tolist())
"""


def forward(x: torch.Tensor, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """CUDA's deterministic index_add along dim 0, written out."""
    return x.index_put((index,), source, accumulate=True)


def old_index_put() -> contextlib.AbstractContextManager[None]:
    """Re-enact 1.9.0's index_put, which refused an int32 index, for one block."""
    built_in = torch.library.get_kernel("aten::_index_put_impl_", "CPU")

    def refusing(keys: Any, x: torch.Tensor, indices: list, *args: Any, **kwargs: Any) -> Any:
        if any(index is not None and index.dtype == torch.int32 for index in indices):
            raise IndexError(REFUSAL)
        return built_in.call_boxed(keys, x, indices, *args, **kwargs)

    return cpu_kernels({"_index_put_impl_": refusing}, keys=True)


@contextlib.contextmanager
def as_index_add(kernel: Callable[..., torch.Tensor]) -> Iterator[None]:
    """Make this the CPU kernel of `torch.index_add` for one block, with 1.9.0's index_put."""
    running = False

    def run(*args: Any, **kwargs: Any) -> torch.Tensor:
        nonlocal running
        if running:
            raise KitError("Your kernel is index_add now, so calling index_add would call itself.")
        running = True
        try:
            result = limited(kernel)(*args, **kwargs)
        finally:
            running = False
        if not isinstance(result, torch.Tensor):
            raise KitError(f"A kernel of index_add must return a tensor, not {result!r}.")
        return result

    with old_index_put(), cpu_kernels({"index_add": run}):
        yield


def reproduce() -> Reproduction:
    x, source = torch.zeros(3), torch.tensor([1.0, 10.0, 100.0])
    index = torch.tensor([2, 2, 0], dtype=torch.int32)
    graph = passes.trace(forward, x, index, source)
    passes.widen_index(graph)
    old = releases.replay_or_run("1.9.0", f"import torch\n{inspect.getsource(forward)}{CALL}")
    cured = releases.replay_or_run("1.9.0", passes.plain_source(graph) + CALL)
    return Reproduction(
        program="index_add's deterministic path, index_put(accumulate=True), on an int32 index",
        labels=(Label.RELEASED, Label.REENACTED),
        origin=old.origin,
        expected=str(x.index_add(0, index, source).tolist()),
        wrong=old.text,
        documented=f"IndexError: {REFUSAL}",
        fixed={
            f"widen_index pass, {cured.origin}": cured.text,
            **on_each_backend(kernels.index_add, x, 0, index, source),
        },
    )
