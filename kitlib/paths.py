"""Where the kit's packaged files are, and where it may write."""

import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

from kitlib.errors import KitError

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds data/ and notebooks/ inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"
# The code that runs and judges a user's program. A frame in it is never the user's own.
CHECKING_CODE = tuple(_PACKAGE / room for room in ("programs", "compare", "diagnose", "review"))


def home() -> Path:
    """The cache folder, which may not exist yet. `KITLIB_HOME` moves it."""
    folder = os.environ.get("KITLIB_HOME") or platformdirs.user_cache_dir("kitlib")
    return Path(folder).expanduser().absolute()


def writable_cache(*parts: str) -> Path:
    """A folder inside the cache, created and shown to take a write."""
    folder = home().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise unwritable(folder, error) from error
    return folder


def digest(*parts: object) -> str:
    """A short name for what is cached under these ingredients."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def write_whole(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Another process sees all of the file or none of it, even if this one is killed."""
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".draft", delete=False) as draft:
        draft.write(content)
    Path(draft.name).chmod(mode)
    Path(draft.name).replace(path)


def unwritable(folder: Path, error: OSError) -> KitError:
    return KitError(
        f"Cannot write to the cache folder {folder}: {error.strerror}. "
        "Mend that, or set KITLIB_HOME to another folder."
    )


def require_new(*outputs: Path | None) -> None:
    """Refuse a path that cannot take a new file, before minutes are spent on its content."""
    given = [path for path in outputs if path]
    if len({path.resolve() for path in given}) < len(given):
        raise KitError("The outputs need a file each.")
    for path in given:
        if os.path.lexists(path):
            raise KitError(f"{path} exists already. Remove it, or choose another name.")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise KitError(f"Cannot write {path}: its folder is missing or read-only.")
