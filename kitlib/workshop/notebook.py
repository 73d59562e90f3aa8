"""What `%load_ext kitlib` adds to a notebook."""

from IPython.core.interactiveshell import InteractiveShell

from kitlib.releases.magic import ReleaseMagics
from kitlib.workshop.progress import Progress
from kitlib.workshop.skipping import Skipper


def load(shell: InteractiveShell) -> None:
    shell.register_magics(ReleaseMagics)
    Skipper().attach(shell)
    if hasattr(shell, "kernel"):  # a terminal cannot take back what it has shown
        Progress().attach(shell)
