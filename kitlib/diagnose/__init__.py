"""From "the numbers are off" to a bug report: check, shrink and bisect. See docs/diagnose.md.

Each name is imported when it is first used, so that a command can start its child before torch.
"""

import importlib
from typing import Any

_HOMES = {
    "check": "diagnose.checker",
    "check_file": "diagnose.checker",
    "Difference": "compare.differences",
    "Finding": "compare.findings",
    "Suspect": "compare.findings",
    "bisect": "diagnose.history.bisection",
    "Report": "diagnose.render.report",
    "Timeline": "diagnose.render.timeline",
    "bug_report": "diagnose.render.upstream",
    "Shrunk": "diagnose.shrunk",
    "shrink": "diagnose.shrunk",
    "shrink_file": "diagnose.shrunk",
    "Trace": "diagnose.render.trace",
    "trace": "diagnose.tracer",
    "trace_file": "diagnose.tracer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"kitlib.{_HOMES[name]}"), name)
