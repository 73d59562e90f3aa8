"""One module per bug: its broken version, and a `reproduce()` that runs it beside the fix."""

import importlib
from types import ModuleType

from kitlib.catalog import BUGS


def __getattr__(name: str) -> ModuleType:
    if name not in {bug.name for bug in BUGS}:
        raise AttributeError(f"module 'kitlib.bugs' has no attribute {name!r}")
    return importlib.import_module(f"kitlib.bugs.{name}")
