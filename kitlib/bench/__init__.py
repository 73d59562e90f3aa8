"""The kit's kernels and its compile backend, timed beside PyTorch in one run."""

from kitlib.bench.backend_time import measure_backend
from kitlib.bench.beside_stock import COMPILED, EXPORTED, measure_beside_stock
from kitlib.bench.grid import GRID_SIZES, measure_grid
from kitlib.bench.hardware import machine
from kitlib.bench.kernel_time import GRADIENT_SIZES, SIZES, measure_gradients, measure_kernels
from kitlib.bench.launch_time import launch_table, measure_launches
from kitlib.bench.models import MODELS
from kitlib.bench.pass_time import measure_pass_time
from kitlib.bench.tables import (
    backend_table,
    beside_stock_table,
    grid_summary,
    grid_table,
    kernel_table,
    pass_time_table,
    speedup,
)
from kitlib.bench.waits import measure_waits, waits_table

__all__ = [
    "COMPILED",
    "EXPORTED",
    "GRADIENT_SIZES",
    "GRID_SIZES",
    "MODELS",
    "SIZES",
    *(name for name, value in globals().items() if callable(value)),
]
