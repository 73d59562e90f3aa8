"""One module per bug, with its broken version.

Each has a `reproduce()` that runs the bug beside the fix, and a `MISTAKE`: the edit that puts the
same mistake into today's source, for its lesson's search.
"""

import importlib.util
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if not importlib.util.find_spec(f"kitlib.bugs.{name}"):
        raise AttributeError(f"module 'kitlib.bugs' has no attribute {name!r}")
    return importlib.import_module(f"kitlib.bugs.{name}")
