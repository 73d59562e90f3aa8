"""A folder that holds an editable torch, and the originals to compare it with."""

import contextlib
import dataclasses
import importlib.util
import io
import itertools
import json
import os
import shutil
import sys
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from kitlib import paths
from kitlib.errors import KitError
from kitlib.patch import diffs, installed, warm_runs
from kitlib.patch.commands import TIMEOUT, Command, Run, Runner, Variables
from kitlib.patch.edits import Edit, Rewording
from kitlib.patch.installed import RECORDS, Torch

_CLOCK_TICK = 2.0  # seconds. On the coarsest file systems, two writes this close get one time.


class NotUtf8(KitError):
    """A source file was saved in another encoding."""


class WorkingCopy:
    """Made by `new`, or opened by `load`. Files are named as in a checkout: "torch/fx/graph.py"."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self._records = self.folder / RECORDS
        self._read: dict[str, tuple[object, int]] = {}  # each file's stamp and checksum
        self._original_texts: dict[str, str] = {}  # those that were asked for
        if not installed.is_working_copy(self.folder):
            raise KitError(f"{folder} is not a working copy. Make one with `kitlib patch new DIR`.")
        try:
            self.origin = Torch(**json.loads((self._records / "torch.json").read_bytes()))
            with self._originals() as originals:
                self._checksums = {file.filename: file.CRC for file in originals.infolist()}
        except (OSError, ValueError, TypeError, zipfile.BadZipFile) as error:
            raise KitError(f"{self._records} is damaged ({error}). Make a new copy.") from error

    def __repr__(self) -> str:
        changes = ", ".join(self.changed()) or "no file"
        return f"A working copy of torch {self.origin.version}, with {changes} edited."

    def changed(self) -> list[str]:
        """The files that were edited, added or deleted."""
        return sorted(self._edits())

    def added(self) -> list[str]:
        """The changed files that PyTorch does not have. An editor's stray duplicate is one."""
        return [name for name in self.changed() if name not in self._checksums]

    def texts(self, name: str) -> tuple[str | None, str | None]:
        """A file as it was and as it is. None stands for a file that is not there."""
        if name in self._checksums and name not in self._original_texts:
            with self._originals() as originals:
                self._original_texts[name] = _decoded(originals.read(name), name)
        return self._original_texts.get(name), _text(self.folder / name, name)

    def diff(self, *files: str | Path) -> str:
        """The edits, to these files or to all, as `git apply` takes them in a PyTorch checkout."""
        texts = {name: self.texts(name) for name in [*map(self._name, files)] or self.changed()}
        return "".join(
            diffs.unified(name, *pair) for name, pair in texts.items() if len({*pair}) > 1
        )

    def apply(self, diff: str | Path) -> None:
        """Apply a saved diff. If any of it does not fit, nothing is changed."""
        diffs.apply(Path(diff).expanduser(), self.folder)

    def edit(self, *edits: Edit) -> None:
        """Make edits from a program. If an anchor is not found, nothing is changed."""
        texts: dict[Path, str] = {}
        for edit in edits:
            path = self.folder / (name := self._name(edit.file))
            texts[path] = edit.applied_to(texts.get(path) or _text(path, name) or "")
        for path, text in texts.items():
            paths.write_whole(path, text)

    def undo(self, file: str | Path) -> Path | None:
        """Put one file back as it was. Return the file in which its edits are kept, if any.

        That is a diff, or else the file's own bytes, if they are not UTF-8.
        """
        name, kept = self._name(file), None
        try:
            if diff := self.diff(name):
                kept = self.keep(diff.encode(), ".diff")
        except NotUtf8:
            kept = self.keep((self.folder / name).read_bytes(), f"-{Path(name).name}")
        (self.folder / name).unlink(missing_ok=True)
        if name in self._checksums:
            with self._originals() as originals:
                originals.extract(name, self.folder)
        return kept

    def keep(self, content: bytes, ending: str) -> Path:
        """Put work that is about to be replaced into a new file, where JupyterLab can open it."""
        names = (self.folder / "undone" / f"{n}{ending}" for n in itertools.count(1))
        kept = next(path for path in names if not path.exists())
        kept.parent.mkdir(exist_ok=True)
        paths.write_new(kept, content)
        return kept

    def run(
        self, command: Command, *, timeout: float = TIMEOUT, env: Variables | None = None
    ) -> Run:
        """Run a command with this torch. A failure, a crash or a hang is a result, not an error."""
        return self.runner().run(command, timeout=timeout, env=env)

    def run_script(
        self, script: str | Path, *args: str, logs: str | None = None, timeout: float = TIMEOUT
    ) -> Run:
        """Like `run` for a Python script, but PyTorch is started only when an edit needs that."""
        return warm_runs.run_script(self.runner(), Path(script), args, logs=logs, timeout=timeout)

    def runner(self) -> Runner:
        """What runs commands with the edits as they are now."""
        if mismatch := self.mismatch():
            raise KitError(mismatch)
        if not (self.folder / "torch" / "__init__.py").is_file():  # the installed one would be used
            raise KitError("torch/__init__.py is gone from the copy. Undo that file to go on.")
        edits = self._edits()
        for name in edits:
            _distrust_bytecode(self.folder / name)
        return Runner(self.origin, self.folder / "torch", edits, paths.digest(self._checksums))

    def mismatch(self) -> str | None:
        """Why this copy cannot be run, if it was made from another torch than today's."""
        now = installed.find(besides=self.folder)
        if now == self.origin:
            return None
        return (
            f"This copy was made from another torch: {self.origin}. The installed one is {now}. "
            "`kitlib patch diff` saves its edits, and `kitlib patch apply` puts them in a new copy."
        )

    def _edits(self) -> dict[str, int | None]:
        """The checksum of each file that differs. Contents decide, since times can mislead."""
        edits: dict[str, int | None] = {}
        for name in {*self._checksums, *installed.sources(self.folder / "torch")}:
            checksum = self._checksum(f"{self.folder}/{name}")
            if checksum != self._checksums.get(name) and not self._only_resaved(name):
                edits[name] = checksum
        return edits

    def _checksum(self, file: str) -> int | None:
        """A file is read again unless its ctime, which no program can set back, says otherwise."""
        try:
            status = os.stat(file)  # noqa: PTH116 (Path would double the time of every run)
            stamp = status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
            if file in self._read and self._read[file][0] == stamp:
                return self._read[file][1]
            has_settled = time.time() - status.st_ctime > _CLOCK_TICK
            checksum = zlib.crc32(Path(file).read_bytes())
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None
        if has_settled:
            self._read[file] = stamp, checksum
        return checksum

    def _only_resaved(self, name: str) -> bool:
        """Whether an editor changed nothing but the line ends or the byte order mark."""
        try:
            old, new = self.texts(name)
        except NotUtf8:
            return False
        return old == new

    def _name(self, file: str | Path) -> str:
        """A file's name in the copy, given from the copy, from its torch/ or from here."""
        for base in (self.folder, self.folder / "torch", Path.cwd()):
            path = (base / file).resolve()
            if path.is_relative_to(self.folder / "torch"):
                name = path.relative_to(self.folder).as_posix()
                is_new = path.is_file() and path.suffix in installed.SOURCE_SUFFIXES
                if name in self._checksums or is_new:
                    return name
        raise KitError(f"The copy has no source file {file}. Name one like torch/fx/graph.py.")

    def _originals(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self._records / "originals.zip")


def _text(path: Path, name: str) -> str | None:
    return _decoded(path.read_bytes(), name) if path.is_file() else None


def _decoded(content: bytes, name: str) -> str:
    """A guess at another encoding could alter an edit, so there is none."""
    with contextlib.suppress(UnicodeDecodeError):
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        if "\0" not in text:  # as UTF-16 would have
            return text
    raise NotUtf8(
        f"{name} is not UTF-8 text, which PyTorch's source must be. It is left as it is. Have your "
        "editor save it as UTF-8, or start again with `kitlib patch undo`, which keeps the file."
    )


def _distrust_bytecode(source: Path) -> None:
    """Python would trust it if the source kept its size and, to the second, its time.

    This header (PEP 552) has Python compare a hash of the source instead, now and from now on.
    """
    if source.suffix == ".py" and source.is_file():
        bytecode = (
            source.parent / "__pycache__" / f"{source.stem}.{sys.implementation.cache_tag}.pyc"
        )
        bytecode.parent.mkdir(exist_ok=True)
        bytecode.write_bytes(importlib.util.MAGIC_NUMBER + (0b11).to_bytes(4, "little") + bytes(8))


def load(folder: str | Path) -> WorkingCopy:
    """Open a working copy that was made before."""
    return WorkingCopy(folder)


def new(
    folder: str | Path, *, exist_ok: bool = False, planted: Iterable[Rewording] = ()
) -> WorkingCopy:
    """Copy the installed torch into a new or empty folder.

    With `exist_ok`, a working copy that is already there is opened as it is. The edits in `planted`
    become part of the copy's originals, so that no diff shows them and no undo takes them out.
    """
    target, torch = Path(folder).expanduser().resolve(), installed.find()
    if exist_ok and installed.is_working_copy(target) and not _is_vacant(target):
        return load(target)
    require_room(target)
    texts: dict[Path, str] = {}
    for edit in planted:
        path = Path(torch.folder, edit.file.removeprefix("torch/"))
        if not path.is_file():
            raise KitError(f"torch {torch.version} has no source file {edit.file}.")
        texts[path] = edit.applied_to(texts.get(path) or path.read_text(encoding="utf-8"))
    (target / RECORDS).mkdir(parents=True, exist_ok=True)
    with FileLock(target / RECORDS / "lock"):
        _require_vacant(target)  # again, since another process may have held the lock
        _fill(target, torch, texts)
    return load(target)


def require_room(folder: Path) -> None:
    """Refuse a place that cannot take a new copy."""
    _require_vacant(folder)
    if folder.is_relative_to(installed.find().folder):
        raise KitError(f"{folder} lies inside the installed torch. Choose another place.")
    if os.pathsep in str(folder):
        raise KitError(f"PYTHONPATH cannot hold a folder with {os.pathsep!r} in its path: {folder}")


def _is_vacant(folder: Path) -> bool:
    """Whether it holds nothing, or only what an interrupted `new` left."""
    return folder.is_dir() and all(entry.name == RECORDS for entry in folder.iterdir())


def _require_vacant(folder: Path) -> None:
    if folder.exists() and not _is_vacant(folder):
        raise KitError(f"{folder} exists already, and is left as it is. Choose another name.")


def _fill(folder: Path, torch: Torch, planted: Mapping[Path, str]) -> None:
    """The copy is made among the hidden records, and then appears in one step."""
    records = folder / RECORDS
    draft = records / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        installed.duplicate(torch, draft / "torch", planted)
        installed.archive(draft / "torch", draft / "originals.zip")
        (draft / "originals.zip").replace(records / "originals.zip")
        paths.write_whole(records / "torch.json", json.dumps(dataclasses.asdict(torch)))
        (draft / "torch").rename(folder / "torch")
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    # Keeps PyTorch's source out of a repository that the copy happens to lie in.
    paths.write_whole(folder / ".gitignore", f"/torch/\n/undone/\n/{RECORDS}/\n")


@contextlib.contextmanager
def temporary() -> Iterator[WorkingCopy]:
    """A working copy that is deleted when the block ends."""
    with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
        yield new(folder)


def run_installed(
    command: Command, *, timeout: float = TIMEOUT, env: Variables | None = None
) -> Run:
    """Run a command as `WorkingCopy.run` does, but with the installed torch: the "before"."""
    return Runner.of(installed.find()).run(command, timeout=timeout, env=env)
