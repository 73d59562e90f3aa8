"""What a measurement ran on."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
import torch

from kitlib.errors import Unavailable
from kitlib.kernels import toolchain


def machine() -> dict[str, Any]:
    """The hardware and the versions, as JSON-ready data."""
    try:
        compiler = toolchain.compiler_version()
    except Unavailable:
        compiler = None
    return {
        "cpu": _cpu_name(),
        "cores": psutil.cpu_count(),
        "threads": torch.get_num_threads(),
        "instruction_set": toolchain.instruction_set(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "triton": next((found.version for found in metadata.distributions(name="triton")), None),
        "compiler": compiler,
    }


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
