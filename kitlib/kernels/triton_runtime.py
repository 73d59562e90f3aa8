"""Runs a Triton kernel where its tensors are: compiled on a GPU, interpreted on the CPU.

Triton's own switch, TRITON_INTERPRET, is read as each `@triton.jit` is applied, to Triton's own
`tl.cumsum` too, and then holds for the whole process. So the interpreter is entered by hand here,
for one launch at a time.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from kitlib.errors import Unavailable

Grid = Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]

# The interpreter rewires `triton.language` for the whole process while it runs.
_language_lock = threading.RLock()


def require_triton() -> None:
    """Raise Unavailable, saying what to install, unless Triton can be imported."""
    try:
        import triton.language  # noqa: F401
    except ImportError as error:
        raise Unavailable(
            f"Triton cannot be imported ({error}). On Linux, `pip install triton`. It has no "
            'build for macOS or Windows: use backend="cpp" or a Linux container there.'
        ) from error


def launch(kernel: Any, grid: Grid, *args: Any, **kwargs: Any) -> None:
    """`kernel[grid](*args, **kwargs)`, for CPU tensors as well as GPU tensors."""
    require_triton()
    devices = {tensor.device for tensor in _tensors_in((*args, *kwargs.values()))}
    if len(devices) > 1:
        names = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(f"A kernel's tensors must be on one device, but are on {names}.")
    device = devices.pop() if devices else torch.device("cpu")
    with _language_lock:
        if device.type == "cpu":
            _interpret(kernel, grid if callable(grid) else tuple(grid), args, kwargs)
        else:
            with torch.cuda.device(device):
                kernel[grid](*args, **kwargs)


def _tensors_in(values: Sequence[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, tuple):
            yield from _tensors_in(value)
        elif isinstance(value, torch.Tensor):
            yield value


def _interpret(kernel: Any, grid: Grid, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    from triton.runtime import Autotuner, Heuristics, JITFunction
    from triton.runtime.interpreter import InterpretedFunction

    while isinstance(kernel, (Autotuner, Heuristics)):
        if isinstance(kernel, Autotuner):  # Timing the interpreter would tell nothing.
            kwargs = kernel.configs[0].all_kwargs() | kwargs
        else:
            for name, rule in kernel.values.items():
                kwargs[name] = rule(dict(zip(kernel.arg_names, args, strict=False)) | kwargs)
        kernel = kernel.fn
    if not isinstance(kernel, (JITFunction, InterpretedFunction)):
        raise TypeError(f"Expected a function decorated with @triton.jit, not {kernel!r}.")
    # A GPU does not warn of a NaN or an overflow, least of all in a lane that is masked off.
    with _nested_calls_interpreted(), np.errstate(all="ignore"):
        InterpretedFunction(kernel.fn)[grid](*args, **kwargs)


@contextmanager
def _nested_calls_interpreted() -> Iterator[None]:
    """Let an interpreted kernel call other jitted functions, such as `tl.cumsum`."""
    from triton.runtime import JITFunction, interpreter

    if not hasattr(interpreter, "_LangPatchScope"):
        raise Unavailable("This Triton's interpreter cannot be switched off again: use 3.6 to 3.9.")

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        language = interpreter._patch_lang(function.fn)
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)
        finally:
            language.restore()

    def patch_tensor(tensor: Any, scope: Any, stock: Any = interpreter._patch_lang_tensor) -> None:
        # Triton 3.6 calls int() on an array, which new NumPy refuses: `range(n)` would fail.
        stock(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    patch = interpreter._LangPatchScope()
    patch.set_attr(interpreter, "_patch_lang_tensor", patch_tensor)
    patch.set_attr(JITFunction, "__call__", call)
    try:
        yield
    finally:
        patch.restore()
