"""Registers each operator twice: as `kitlib::name` for C++, and `kitlib_triton::name` for Triton.

Schemas, meta kernels and derivatives are registered here, from Python, so that the Triton backend
needs no compiler. A C++ library adds its own kernels when it is loaded.
"""

import importlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from kitlib.errors import KitError
from kitlib.internals import dispatcher
from kitlib.kernels import autograd, build

OPERATORS = ("clamp", "index_add", "where", "masked_fill", "masked_scatter", "split_cat")
BACKENDS = ("cpp", "triton")

_LIBRARIES = {
    "cpp": torch.library.Library("kitlib", "FRAGMENT"),
    "triton": torch.library.Library("kitlib_triton", "FRAGMENT"),
}

Overloads = dict[str, Any]  # From a backend's name to its torch.ops overload.


def require_known(operator: str) -> None:
    if operator not in OPERATORS:
        raise KitError(f"No kernel is called {operator!r}. Choose from: {', '.join(OPERATORS)}.")


def define(
    operator: str,
    schema: str,
    *,
    meta: Callable[..., Any],
    launcher: str | None = None,
    setup_context: Callable[..., None] | None = None,
    backward: Callable[..., Any] | None = None,
    cpp_has_meta: bool = False,
    waits_for_gpu: bool = False,
    writes: int | None = None,
    fallback: Callable[..., None] | None = None,
) -> Overloads:
    """Register one overload of `operator` for both backends.

    `meta` checks the arguments and returns the unfilled result. `launcher` names the function in
    triton/<operator>.py that computes it, if that is not `operator`. `backward` is given `backend`
    by keyword, so that a gradient is computed where its value was. `waits_for_gpu` says that the
    Triton launcher can read a value back from the GPU, which a CUDA graph cannot capture.

    An overload that writes to an argument gives that one's position as `writes`. Its `fallback`
    takes the calls that have a negated or conjugated view, whose memory does not hold its values.
    PyTorch resolves such views itself, but only for an operator that returns a tensor.
    """
    full_name = schema.partition("(")[0]
    name, _, overload_name = full_name.partition(".")
    overloads = {}
    for backend, library in _LIBRARIES.items():
        tags = [torch.Tag.pt2_compliant_tag]
        if waits_for_gpu and backend == "triton":
            tags.append(torch.Tag.cudagraph_unsafe)
        library.define(schema, tags=tags)
        op = getattr(getattr(getattr(torch.ops, library.ns), name), overload_name or "default")
        shortcut: Callable[..., Any] | None = None
        if backend == "cpp":
            kernel = partial(_load_cpp_and_retry, operator, op)
        else:
            shortcut = partial(_run_triton, operator, launcher or operator)
            kernel = partial(_check_and_run, operator, shortcut)
        library.impl(full_name, kernel, "CompositeExplicitAutograd")
        if not (backend == "cpp" and cpp_has_meta):
            torch.library.register_fake(op, meta, lib=library)
        if shortcut and writes is not None:
            shortcut = partial(autograd.count_write, shortcut, writes)
        derivative = partial(backward, backend=backend) if backward else None
        recorder = autograd.kernel_for(name, op, derivative, setup_context, shortcut)
        library.impl(full_name, recorder, "Autograd", with_keyset=True)
        if writes is not None:
            below = partial(dispatcher.call_below_version_counting, op)
            counter = partial(autograd.count_write, below, 1 + writes)  # The keys come first.
            library.impl(full_name, counter, "ADInplaceOrView", with_keyset=True)
            library.impl(full_name, fallback, "Negative")
            library.impl(full_name, fallback, "Conjugate")
            # For the others, PyTorch's own loop over the batch works.
            library.impl(full_name, partial(_refuse_vmap, name), "FuncTorchBatched")
        overloads[backend] = op
    return overloads


def choose(overloads: Overloads, backend: str | None, tensor: Tensor) -> Any:
    """The overload for `backend`, or by default for the device of `tensor`."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"Expected a tensor, not {type(tensor).__name__}.")
    if backend is None:
        backend = "cpp" if tensor.is_cpu or tensor.is_meta else "triton"
    elif backend not in BACKENDS:
        raise ValueError(f'backend must be "cpp" or "triton", not {backend!r}.')
    # This tracer hides from C++, and the exporter behind it would drop a write without a word.
    if torch.jit.is_tracing():
        autograd.refuse_onnx_export(overloads[backend].overloadpacket.__name__)
    return overloads[backend]


def _load_cpp_and_retry(operator: str, op: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands in until the first call. The kernels that this loads take precedence over it."""
    _check_tensors(operator, "cpp", ("cpu", "meta"), *args, *kwargs.values())
    build.load(operator)
    return op(*args, **kwargs)


def _check_and_run(operator: str, run: Callable[..., Any], *args: Any) -> Any:
    _check_tensors(operator, "triton", ("cpu", "cuda"), *args)
    return run(*args)


def _run_triton(operator: str, launcher: str, *args: Any) -> Any:
    return getattr(_triton_module(operator), launcher)(*args)


@cache
def _triton_module(operator: str) -> Any:
    return importlib.import_module(f"kitlib.kernels.triton.{operator}")


def _refuse_vmap(name: str, *args: Any) -> None:
    raise NotImplementedError(
        f"kitlib's {name} does not support vmap: use the variant that returns a new tensor."
    )


def _check_tensors(operator: str, backend: str, devices: tuple[str, ...], *args: Any) -> None:
    for tensor in (arg for arg in args if isinstance(arg, Tensor)):
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise RuntimeError(
                f"{operator}: sparse, nested and quantized tensors are not supported"
            )
        if tensor.device.type not in devices:
            raise RuntimeError(f'{operator}: backend "{backend}" cannot run on {tensor.device}')
