"""Where the kit's packaged files are, where it may write, and how it writes without loss."""

import contextlib
import hashlib
import itertools
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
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


def write_whole(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """Write a file or replace it. Nobody sees a part of it, even if this process is killed."""
    data = content.encode() if isinstance(content, str) else content
    with _draft_of(path) as draft:
        draft.touch(mode)
        draft.write_bytes(data)
        draft.replace(path)


def write_new(path: Path, content: str | bytes) -> None:
    """`write_whole` for a name that must not be taken."""
    require_new(path)
    write_whole(path, content)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` only once the block has ended well."""
    require_new(path)
    with _draft_of(path) as draft:
        draft.mkdir()
        yield draft
        draft.rename(path)


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, and so on its file system, where a rename is one step."""
    draft = path.with_name(f".kitlib-{secrets.token_hex(8)}.draft")
    try:
        yield draft
    except OSError as error:
        raise KitError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with contextlib.suppress(OSError):
            draft.unlink()


def unused_name(path: Path) -> Path:
    """`path` if it is free, and else the first of "name (2).txt", "name (3).txt", ... that is."""
    numbered = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def unwritable(folder: Path, error: OSError) -> KitError:
    return KitError(
        f"Cannot write to the cache folder {folder}: {error.strerror}. "
        "Fix that, or set KITLIB_HOME to another folder."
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
