"""One module per bug: its broken version, and a `reproduce()` that runs it beside the fix."""

import importlib.util
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if not importlib.util.find_spec(f"kitlib.bugs.{name}"):
        raise AttributeError(f"module 'kitlib.bugs' has no attribute {name!r}")
    return importlib.import_module(f"kitlib.bugs.{name}")
