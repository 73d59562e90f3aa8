"""A working copy of the installed PyTorch: make it, edit it, run in it and diff it.

Nothing here imports torch, so a patch that breaks torch cannot break the caller.
"""

from kitlib.patch.commands import Run
from kitlib.patch.edits import Edit
from kitlib.patch.installed import Torch
from kitlib.patch.working_copy import WorkingCopy, load, new, run_installed, temporary

__all__ = ["Edit", "Run", "Torch", "WorkingCopy", "load", "new", "run_installed", "temporary"]
