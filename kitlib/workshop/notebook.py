"""What `%load_ext kitlib` adds to a notebook."""

import logging

import torch
import torch.compiler.config
from IPython.core.interactiveshell import InteractiveShell

from kitlib.passes.link_paths import quote_link_paths
from kitlib.releases.magic import ReleaseMagics
from kitlib.workshop.progress import Progress
from kitlib.workshop.skipping import Skipper


def load(shell: InteractiveShell) -> None:
    # Inductor's graph cache ignores ATEN_CPU_CAPABILITY, and would serve code that cannot be built.
    torch.compiler.config.cache_key_tag += torch.backends.cpu.get_cpu_capability()
    # In a CUDA build of torch, these warn that there is no GPU, and that there is no Triton.
    for module in ("cpp_extension", "flop_counter"):
        logging.getLogger(f"torch.utils.{module}").setLevel(logging.ERROR)
    quote_link_paths()
    shell.register_magics(ReleaseMagics)
    Skipper().attach(shell)
    if hasattr(shell, "kernel"):  # a terminal cannot take back what it has shown
        Progress().attach(shell)
