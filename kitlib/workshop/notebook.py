"""What `%load_ext kitlib` adds to a notebook."""

import logging

import torch
import torch.compiler.config
from IPython.core.interactiveshell import InteractiveShell

from kitlib.releases.magic import ReleaseMagics
from kitlib.workshop.progress import Progress
from kitlib.workshop.skipping import Skipper


def load(shell: InteractiveShell) -> None:
    # Inductor's graph cache ignores ATEN_CPU_CAPABILITY, and would serve code that cannot be built.
    torch.compiler.config.cache_key_tag += torch.backends.cpu.get_cpu_capability()
    # A CUDA build of torch warns of the missing GPU on a machine that has CUDA's tools.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    shell.register_magics(ReleaseMagics)
    Skipper().attach(shell)
    if hasattr(shell, "kernel"):  # a terminal cannot take back what it has shown
        Progress().attach(shell)
