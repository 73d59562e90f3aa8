"""What the kit's backend adds to a whole model's first compile."""

import os
import tempfile
from collections.abc import Iterator, Sequence

import psutil
import torch

from kitlib import process
from kitlib.bench.beside_stock import COMPILED, measure_beside_stock
from kitlib.bench.models import MODELS
from kitlib.bench.tables import Row
from kitlib.errors import KitError
from kitlib.internals.compiler_setup import prepare_compiler
from kitlib.passes import recording
from kitlib.paths import writable_cache

BACKENDS = ("inductor", "kitlib")


def measure_backend(models: Sequence[str] | None = None, seconds: float = 6.0) -> list[Row]:
    """A row for each model: cold compile time and run time under each backend, and the rewrites.

    Each model runs for about `seconds`. One that cannot be timed gets a row with only "skipped".
    """
    if unknown := [name for name in models or () if name not in MODELS]:
        raise KitError(f"No benchmark model {unknown[0]!r}. Choose from: {', '.join(MODELS)}.")
    return [{"model": name} | _measure(name, seconds) for name in models or MODELS]


def _measure(name: str, seconds: float) -> Row:
    (run,) = measure_beside_stock([name], COMPILED, [torch.get_num_threads()], seconds / 2)
    if "note" in run:
        return {"skipped": run["note"]}
    row = {"inductor_run_ms": run["stock_ms"], "kitlib_run_ms": run["kit_ms"]}
    for backend in BACKENDS:
        with tempfile.TemporaryDirectory(dir=writable_cache()) as folder:
            # With one compile thread, every compiler is the job's own child.
            empty_cache = {"TORCHINDUCTOR_CACHE_DIR": folder, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
            python = process.Python(env=os.environ | empty_cache)
            results, fault = process.isolated(_compile_cold, name, backend, python=python)
        if fault:
            raise KitError(f"The compile of {name} with {backend} {fault}.")
        row[f"{backend}_compile_s"], row["rewrites"] = results[0]
    compile_ratio = row["kitlib_compile_s"] / row["inductor_compile_s"]
    return row | {"run_ratio": run["ratio"], "compile_ratio": compile_ratio}


def _compile_cold(name: str, backend: str) -> Iterator[tuple[float, int]]:
    """CPU seconds, the C++ compiler's included, and the number of rewrites."""
    prepare_compiler()
    model, inputs = MODELS[name]()
    with torch.no_grad():
        # Imports, probes of the compiler and its precompiled header are the same for both.
        torch.compile(lambda x: x.sin() + 1)(torch.ones(64))
        start = sum(psutil.Process().cpu_times()[:4])
        with recording() as rewrites:
            torch.compile(model, backend=backend)(*inputs)
        yield sum(psutil.Process().cpu_times()[:4]) - start, len(rewrites)
