"""What a learner and a teacher use: exercises, the student pack, the lab, doctor and grading."""

import importlib
from typing import Any

_HOMES = {
    "challenge": "challenges",
    "draw_launch": "exercises.checks.memory_access",
    "exercise": "exercises",
    "hand_in": "lab_archive",
    "launch": "exercises.checks.memory_access",
    "release_source": "old_source",
    "search": "searches",
    "speed": "speeds",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # On demand, so that `kitlib lab` starts without importing torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'kitlib.workshop' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
