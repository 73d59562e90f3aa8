"""Real PyTorch releases: install them, run code in them, record and replay."""

from typing import Any

from kitlib.releases.pins import known
from kitlib.releases.recordings import replay_or_run
from kitlib.releases.runner import Result, run
from kitlib.releases.store import download_size, install, is_installed, remove

__all__ = [
    "Result",
    "download_size",
    "install",
    "is_installed",
    "known",
    "portable",
    "remove",
    "replay_or_run",
    "run",
]


def __getattr__(name: str) -> Any:
    if name != "portable":
        raise AttributeError(f"module 'kitlib.releases' has no attribute {name!r}")
    from kitlib.releases.source import portable  # imports torch, which nothing else here needs

    return portable
