"""Five real PyTorch bugs, reproduced and fixed.

Importing this package loads nothing else: each part is imported when it is first named.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_PARTS = {
    "bugs",
    "catalog",
    "diagnose",
    "kernels",
    "passes",
    "patch",
    "releases",
    "show",
    "testing",
    "workshop",
}


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return importlib.import_module(f"kitlib.{name}")
    if name in ("check", "shrink", "bisect", "trace"):
        return getattr(importlib.import_module("kitlib.diagnose"), name)
    raise AttributeError(f"module 'kitlib' has no attribute {name!r}")


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Run by `%load_ext kitlib`."""
    importlib.import_module("kitlib.workshop.extension.entry_point").load(shell)
