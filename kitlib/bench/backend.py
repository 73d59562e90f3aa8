"""The kit's backend, timed beside stock Inductor in one run."""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import psutil
import torch
from rich.table import Table
from rich.text import Text
from torch import fx, nn

from kitlib import pretrained
from kitlib.errors import KitError, Unavailable
from kitlib.passes import recording, trace
from kitlib.passes.backend import EVERY_STAGE
from kitlib.passes.rejection import first_rejection
from kitlib.passes.rewrite import run_passes
from kitlib.paths import writable_cache

BACKENDS = ("inductor", "kitlib")


class MessagePassing(nn.Module):
    """A graph network that is mostly masks, gathers and scatters."""

    def __init__(self, width: int = 64, depth: int = 3) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(depth))

    def forward(self, h: torch.Tensor, edges: torch.Tensor, live: torch.Tensor) -> torch.Tensor:
        source, target = edges[0], edges[1]
        degree = h.new_zeros(len(h)).index_add(0, target, live.to(h.dtype))
        for layer in self.layers:
            messages = h[source].masked_fill(~live[:, None], 0.0)
            received = torch.zeros_like(h).index_add_(0, target, messages)
            h = layer(torch.cat([h, received / degree.clamp(min=1)[:, None]], 1))
            h[degree == 0] = 0.0
            h = h.relu()
        return h


def message_passing(nodes: int = 20_000, edges: int = 200_000) -> pretrained.Example:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        inputs = torch.randn(nodes, 64), torch.randint(nodes, (2, edges)), torch.rand(edges) < 0.8
        return MessagePassing().eval(), inputs


MODELS: dict[str, Callable[[], pretrained.Example]] = {
    "distilgpt2": pretrained.distilgpt2,
    "resnet18": pretrained.resnet18,
    "message_passing": message_passing,
}


def measure_backend(models: Sequence[str] = tuple(MODELS), seconds: float = 6.0) -> list[dict]:
    """A row for each model: cold compile time and run time under each backend, and the rewrites.

    Each model runs for about `seconds`. One that cannot be loaded gets a row with only "skipped".
    """
    if unknown := [name for name in models if name not in MODELS]:
        raise KitError(f"No benchmark model {unknown[0]!r}. Choose from: {', '.join(MODELS)}.")
    rows = []
    with tempfile.TemporaryDirectory(dir=writable_cache()) as folder:
        for name in models:
            try:
                rows.append({"model": name} | _measure(name, folder, seconds))
            except Unavailable as error:
                rows.append({"model": name, "skipped": str(error)})
    return rows


def _measure(name: str, folder: str, seconds: float) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for backend in BACKENDS:
        row[f"{backend}_compile_s"], rewrites = _in_new_process(
            _compile_cold, name, backend, folder
        )
    row |= _in_new_process(_run_in_turns, name, folder, seconds) | {"rewrites": rewrites}
    return row | {"compile_ratio": row["kitlib_compile_s"] / row["inductor_compile_s"]}


def _in_new_process(fn: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fn, *args).result()


def _use_cache(folder: str, name: str, backend: str) -> None:
    from torch._inductor.utils import clear_caches

    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/{name}-{backend}"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # so that every compiler is our own child
    clear_caches()


def _compile_cold(name: str, backend: str, folder: str) -> tuple[float, int]:
    """CPU seconds, the C++ compiler's included, and the number of rewrites."""
    _use_cache(folder, name, backend)
    model, inputs = MODELS[name]()
    with torch.no_grad():
        # Imports, probes of the compiler and its precompiled header are the same for both.
        torch.compile(lambda x: x.sin() + 1)(torch.ones(64))
        start = sum(psutil.Process().cpu_times()[:4])
        with recording() as rewrites:
            torch.compile(model, backend=backend)(*inputs)
        return sum(psutil.Process().cpu_times()[:4]) - start, len(rewrites)


def _run_in_turns(name: str, folder: str, seconds: float) -> dict[str, float]:
    """Calls alternate, so that a busy machine slows both alike."""
    model, inputs = MODELS[name]()
    compiled, times = {}, {backend: list[float]() for backend in BACKENDS}
    with torch.no_grad():
        for backend in BACKENDS:
            _use_cache(folder, name, backend)
            compiled[backend] = torch.compile(model, backend=backend)
            torch.testing.assert_close(
                compiled[backend](*inputs), model(*inputs), rtol=1e-3, atol=1e-3
            )
        end, order = time.perf_counter() + seconds, list(BACKENDS)
        while not times["kitlib"] or time.perf_counter() < end:
            order.reverse()
            for backend in order:
                start = time.perf_counter()
                compiled[backend](*inputs)
                times[backend].append(time.perf_counter() - start)
    ratios = [kit / stock for stock, kit in zip(*times.values(), strict=True)]
    medians = {f"{backend}_run_ms": 1e3 * statistics.median(times[backend]) for backend in BACKENDS}
    return medians | {"run_ratio": statistics.median(ratios)}


def measure_pass_time(sizes: Sequence[int] = (1_000, 3_000, 10_000)) -> list[dict]:
    """CPU time of all the backend's FX passes, on graphs of about these many nodes."""
    rows = []
    for size in sizes:
        graph = _graph_full_of_hazards(size)
        nodes, start = len(graph.nodes), time.process_time()
        first_rejection(graph)
        rewrites = run_passes(EVERY_STAGE, graph)
        rows.append(
            {"nodes": nodes, "rewrites": len(rewrites), "seconds": time.process_time() - start}
        )
    return rows


def _graph_full_of_hazards(nodes: int) -> fx.Graph:
    def step(x: torch.Tensor, i: torch.Tensor, flags: torch.Tensor) -> torch.Tensor:
        left, right = x.split([1, 3], 1)
        x = torch.cat([right, left], 1).index_add(0, i, x)
        x = x.index_put((i,), x.flip(0))
        return torch.where(flags.view(torch.bool), x, x + flags.amin())

    # Copying one traced step is much quicker than tracing them all.
    once = trace(step, torch.ones(4, 4), torch.arange(4), torch.ones(4, dtype=torch.uint8)).graph
    graph, names = fx.Graph(), once.find_nodes(op="placeholder")
    inputs: list[Any] = [graph.node_copy(node) for node in names]
    while len(graph.nodes) < nodes:
        inputs[0] = graph.graph_copy(once, dict(zip(names, inputs, strict=True)))
    graph.output(inputs[0])
    return graph


def backend_table(rows: Sequence[dict]) -> Table:
    """The rows of `measure_backend`. A ratio above 1 means that the kit is slower."""
    table = Table("model", title='backend="kitlib" beside stock Inductor')
    for heading in (
        "rewrites",
        "run, stock",
        "run, kit",
        "ratio",
        "compile, stock",
        "compile, kit",
        "ratio",
    ):
        table.add_column(heading, justify="right")
    for row in rows:
        if "skipped" in row:
            table.add_row(row["model"], "skipped")
            continue
        table.add_row(
            row["model"],
            str(row["rewrites"]),
            *(f"{row[f'{backend}_run_ms']:.1f} ms" for backend in BACKENDS),
            f"{row['run_ratio']:.2f}",
            *(f"{row[f'{backend}_compile_s']:.1f} s" for backend in BACKENDS),
            f"{row['compile_ratio']:.2f}",
        )
    table.caption = Text("\n".join(row["skipped"] for row in rows if "skipped" in row))
    return table


def pass_time_table(rows: Sequence[dict]) -> Table:
    """The rows of `measure_pass_time`. Linear growth keeps the last column level."""
    table = Table("nodes", "rewrites", "time", "per node", title="Time in the passes")
    for row in rows:
        per_node = f"{1e6 * row['seconds'] / row['nodes']:.0f} µs"
        table.add_row(str(row["nodes"]), str(row["rewrites"]), f"{row['seconds']:.2f} s", per_node)
    return table
