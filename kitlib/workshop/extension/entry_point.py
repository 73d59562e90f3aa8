"""What `%load_ext kitlib` runs. It attaches each of the other modules here to the shell."""

import logging

from IPython.core.interactiveshell import InteractiveShell

from kitlib.internals.compiler_setup import prepare_compiler
from kitlib.releases.magic import ReleaseMagics
from kitlib.workshop.extension import languages
from kitlib.workshop.extension.check_magic import CheckMagics
from kitlib.workshop.extension.progress import Progress
from kitlib.workshop.extension.skipped_cells import Skipper


def load(shell: InteractiveShell) -> None:
    # In a CUDA build of torch, these warn that there is no GPU, and that there is no Triton.
    for module in ("cpp_extension", "flop_counter"):
        logging.getLogger(f"torch.utils.{module}").setLevel(logging.ERROR)
    # The newer exporter lists each operator of torchvision that it cannot find.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    prepare_compiler()
    shell.register_magics(ReleaseMagics, CheckMagics)
    languages.attach(shell)
    Skipper().attach(shell)
    if hasattr(shell, "kernel"):  # a terminal cannot take back what it has shown
        Progress().attach(shell)
