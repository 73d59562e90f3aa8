"""Times the headline's workloads, with and without gradients, and measures their memory."""

import logging
import os
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, product

import psutil
import torch
from torch import Tensor

from kitlib.bench.tables import Row
from kitlib.bench.timing import require_right, time_in_turns, using_threads, without_huge_pages
from kitlib.bench.workloads import SMALLEST, WORKLOADS, Workload
from kitlib.errors import KitError
from kitlib.internals.compiler_setup import prepare_compiler
from kitlib.kernels.registry import require_known

SIZES = (1024, 4_000_000, 40_000_000)
GRADIENT_SIZES = (250_000, 4_000_000)
_BYTES_PER_ELEMENT = 80  # Inputs of up to 64 bits, results, and their comparison.

Call = Callable[[], Tensor]

_log = logging.getLogger("kitlib")


def measure_kernels(
    ops: Sequence[str] | None = None,
    sizes: Sequence[int] = SIZES,
    *,
    device: str | None = None,
    threads: int | None = None,
    with_compile: bool = True,
    seconds: float = 0.2,
) -> list[Row]:
    """One JSON-ready row for each variant of each kernel at each size.

    A row has `kernel`, `variant`, `elements`, `device`, `threads`; `seconds` per call for "kit",
    "eager", "compile" and "copy"; `peak_bytes` for the first three; `input_bytes`, `output_bytes`.
    On a CPU, `seconds` also has "huge_pages": the kit's time when it gets the pages it asks for.
    Each contender runs for about `seconds`. `device` defaults to the GPU if there is one.
    """
    with conditions(ops, sizes, device, threads) as place:
        return [_measure(*case, place, with_compile, seconds) for case in _cases(ops, sizes)]


def measure_gradients(
    ops: Sequence[str] | None = None,
    sizes: Sequence[int] = GRADIENT_SIZES,
    *,
    device: str | None = None,
    threads: int | None = None,
    seconds: float = 0.2,
) -> list[Row]:
    """The `seconds` of "kit" and "eager" for a call and then the gradients of all its floats."""
    with conditions(ops, sizes, device, threads) as place, torch.enable_grad():
        return [_measure_gradients(*case, place, seconds) for case in _cases(ops, sizes)]


@contextmanager
def conditions(
    ops: Sequence[str] | None, sizes: Sequence[int], device: str | None, threads: int | None
) -> Iterator[torch.device]:
    """Check a request, use its threads meanwhile, and give its device."""
    for operator in ops or ():
        require_known(operator)
    if any(size < SMALLEST for size in sizes):
        raise KitError(f"The smallest size that can be timed is {SMALLEST} elements.")
    if (needed := max(sizes, default=0) * _BYTES_PER_ELEMENT) > psutil.virtual_memory().available:
        raise KitError(f"{max(sizes):,} elements need {needed / 1e9:.1f} GB of free memory.")
    if threads is not None and threads < 1:
        raise KitError(f"At least one thread is needed, not {threads}.")
    with using_threads(threads):
        yield torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def start_row(
    kernel: str, variant: str, size: int, device: torch.device, dtype: str = "float32"
) -> Row:
    _log.info("Timing %s (%s, %s) on %s elements", kernel, variant, dtype, f"{size:,}")
    case = {"kernel": kernel, "variant": variant, "dtype": dtype, "elements": size}
    return case | {"device": device.type, "threads": torch.get_num_threads()}


def _cases(ops: Sequence[str] | None, sizes: Sequence[int]) -> Iterator[tuple[Workload, int]]:
    return product([each for each in WORKLOADS if not ops or each.kernel in ops], sizes)


def _inputs(workload: Workload, size: int, device: torch.device) -> list[Tensor]:
    return [
        each.to(device) for each in workload.make_inputs(size, torch.Generator().manual_seed(0))
    ]


def _deterministically(call: Call) -> Tensor:
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error")
    try:
        return call()
    finally:
        torch.set_deterministic_debug_mode(before)


def _compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Dynamo limits the compiles of one code object, so each size gets a copy of its own."""
    prepare_compiler()
    fresh = types.FunctionType(function.__code__.replace(), function.__globals__)
    return torch.compile(fresh, dynamic=False, fullgraph=True)


def _measure(
    workload: Workload, size: int, device: torch.device, with_compile: bool, seconds: float
) -> Row:
    row = start_row(workload.kernel, workload.variant, size, device)
    inputs = _inputs(workload, size, device)
    peers: dict[str, Call] = {"eager": partial(workload.eager, *inputs)}
    if with_compile:
        peers["compile"] = partial(_compiled(workload.eager), *inputs)
    if device.type != "cpu" and workload.kernel == "index_add":  # The like-for-like peer.
        peers = {name: partial(_deterministically, call) for name, call in peers.items()}
    calls: dict[str, Call] = {"kit": partial(workload.kit, *inputs), **peers}

    result = calls["kit"]()
    require_right(workload.kernel, calls["eager"](), result)
    input_bytes, output_bytes = sum(tensor.nbytes for tensor in inputs), result.nbytes
    del result

    # A copy reads and writes each byte, so half as many make the same traffic.
    origin = torch.ones((input_bytes + output_bytes) // 8, dtype=torch.float32, device=device)
    copy = partial(torch.empty_like(origin).copy_, origin)
    with without_huge_pages():
        times = time_in_turns(calls | {"copy": copy}, seconds)
    if device.type == "cpu":
        times |= time_in_turns({"huge_pages": calls["kit"]}, seconds)
    peaks = {name: peak_bytes(call, device) for name, call in calls.items()}
    return row | {
        "seconds": {"compile": None} | times,
        "peak_bytes": {"compile": None} | peaks,
        "input_bytes": input_bytes,
        "output_bytes": output_bytes,
    }


def _measure_gradients(workload: Workload, size: int, device: torch.device, seconds: float) -> Row:
    row = start_row(workload.kernel, workload.variant, size, device)
    inputs = _inputs(workload, size, device)
    grad = torch.rand_like(workload.eager(*inputs))
    floats = [tensor.requires_grad_() for tensor in inputs if tensor.is_floating_point()]
    calls = {
        "kit": lambda: torch.autograd.grad(workload.kit(*inputs), floats, grad),
        "eager": lambda: torch.autograd.grad(workload.eager(*inputs), floats, grad),
    }
    require_right(f"The gradient of {workload.kernel}", calls["eager"](), calls["kit"]())
    with without_huge_pages():
        return row | {"seconds": time_in_turns(calls, seconds)}


def peak_bytes(call: Call, device: torch.device) -> int:
    """The most tensor memory that one call holds at once: its result and its scratch."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler logs each start and stop.
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        call()
    changes = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate((e.nbytes() for e in changes if e.name() == "[memory]"), initial=0))
