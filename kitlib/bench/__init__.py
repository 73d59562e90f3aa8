"""The kit's kernels, timed beside eager PyTorch, torch.compile and a plain copy."""

from kitlib.bench.measure import SIZES, machine, measure_kernels
from kitlib.bench.report import markdown, speedup, table

__all__ = ["SIZES", "machine", "markdown", "measure_kernels", "speedup", "table"]
