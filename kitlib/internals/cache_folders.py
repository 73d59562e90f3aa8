"""Where Inductor keeps its cache. This imports no torch.

Run on torch 2.13.
"""

import getpass
import os
import re
import tempfile
from pathlib import Path

_NAMED = ("fxgraph", "aotautograd", "precompiled_headers")


def default() -> Path:
    """Inductor's own folder. Its precompiled headers go here whichever other one is set."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # as in a container
        user = f"uid_{os.getuid()}"
    return Path(tempfile.gettempdir(), "torchinductor_" + re.sub(r'[\\/:*?"<>|]', "_", user))


def current() -> Path:
    return Path(os.environ.get("TORCHINDUCTOR_CACHE_DIR") or default()).absolute()


def in_use() -> list[Path]:
    """The folders that hold only Inductor's files. One that a user chose may hold theirs too."""
    found = []
    for folder in filter(Path.is_dir, {default(), current()}):
        if folder == default() and not folder.is_symlink():
            found.append(folder)
        else:
            found += filter(_is_inductors, folder.iterdir())
    return found


def _is_inductors(folder: Path) -> bool:
    """Generated code is named by a digest, and lies in a folder named by two letters of that."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    if len(folder.name) != 2:
        return folder.name in _NAMED
    generated = re.compile(rf"\w{re.escape(folder.name)}[a-z2-7]{{49}}\b")
    return all(generated.match(entry.name) for entry in folder.iterdir())
