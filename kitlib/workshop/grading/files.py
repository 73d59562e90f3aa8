"""Every file that was handed in, with each zip opened as if it were a folder."""

import os
import shutil
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from kitlib.errors import KitError
from kitlib.workshop.lab import LESSONS
from kitlib.workshop.lab_archive import DRILL_RECORD, LITTER

MAX_ZIP_BYTES = 2_000_000_000  # unpacked
MAX_ZIP_FILES = 20_000
MAX_ZIP_DEPTH = 3
MAX_NAMES = 10  # files of one folder that a note lists
EMPTY = "is empty"
# A folder that has one of these files has thousands more, and none of them is a hand-in.
_BULK = {
    ".kitlib/torch.json": "is a working copy, which is not graded: `kitlib hand-in` saves its diff",
    "torch_version.py": "is a copy of PyTorch",
    "pyvenv.cfg": "is a Python environment",
}


@dataclass(frozen=True)
class File:
    shown: PurePosixPath  # where the teacher finds it
    path: Path  # where it can be read
    problem: str | None = None  # why it cannot be

    @property
    def is_notebook(self) -> bool:
        return ".ipynb" in self.shown.name.lower()  # a browser may add .json or .txt

    @property
    def is_diff(self) -> bool:
        return not {".diff", ".patch"}.isdisjoint(map(str.lower, self.shown.suffixes))

    @property
    def is_drill_record(self) -> bool:
        return self.shown.name.endswith(DRILL_RECORD)

    @property
    def is_set_aside(self) -> bool:
        """A whole lab folder may be handed in, with the solutions and Jupyter's checkpoints."""
        return any(part == LESSONS or part.startswith(".") for part in self.shown.parts)

    @property
    def is_work(self) -> bool:
        """Whether it is to be marked. A zip is a file only if it could not be opened."""
        if self.is_set_aside or self.problem in _BULK.values():
            return False
        return self.is_notebook or self.is_diff or self.is_drill_record or is_zip(self.shown.name)

    def within(self, folder: PurePosixPath) -> "File":
        return replace(self, shown=self.shown.relative_to(folder))


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def handed_in(source: Path, scratch: Path) -> list[File]:
    """The files of a class, from a folder or a zip. Zips are unpacked into `scratch`."""
    if not source.is_dir() and not (source.is_file() and is_zip(source.name)):
        raise KitError(f"{source} is not a folder or a zip.")
    top = PurePosixPath("" if source.is_dir() else source.name)
    files = [file.within(top) for file in _files_in(source, top, scratch)]
    if not files[0].shown.parts:
        raise KitError(f"{source} {files[0].problem}.")
    # Zipping a folder puts it around everything.
    folder = PurePosixPath(files[0].shown.parts[0])
    if top.stem == folder.name and all(folder in file.shown.parents for file in files):
        return [file.within(folder) for file in files]
    return files


def _files_in(path: Path, shown: PurePosixPath, scratch: Path, zips: int = 0) -> Iterator[File]:
    """The files at or below `path`, which lies inside this many zips."""
    try:
        if path.is_symlink() and len(shown.parts) > 1:  # git keeps links, and they lead anywhere
            yield File(shown, path, "is a link, which is not followed")
        elif bulk := [what for marker, what in _BULK.items() if (path / marker).is_file()]:
            yield File(shown, path, bulk[0])
        elif path.is_dir():
            children = sorted(c for c in path.iterdir() if not LITTER.fullmatch(c.name))
            for child in children:
                yield from _files_in(child, shown / child.name, scratch, zips)
            if not children:
                yield File(shown, path, EMPTY)
        elif not path.is_file():
            yield File(shown, path, "is not a regular file")
        elif not os.access(path, os.R_OK):
            yield File(shown, path, "may not be read")
        elif is_zip(shown.name):
            if zips >= MAX_ZIP_DEPTH:
                raise ValueError("it lies inside too many other zips")
            yield from _files_in(_unzip(path, scratch), shown, scratch, zips + 1)
        else:
            yield File(shown, path)
    except Exception as error:  # a damaged zip fails anywhere inside zipfile and its codecs
        yield File(shown, path, f"cannot be opened: {getattr(error, 'strerror', None) or error}")


def _unzip(path: Path, scratch: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
        members = _without_bulk(archive.infolist())
        size = sum(member.file_size for member in members)
        if len(members) > MAX_ZIP_FILES or size > MAX_ZIP_BYTES:
            raise ValueError(f"it holds over {MAX_ZIP_FILES:,} files or {MAX_ZIP_BYTES / 1e9:g} GB")
        if any(member.flag_bits & 1 for member in members):
            raise ValueError("it has a password")
        folder = Path(tempfile.mkdtemp(dir=scratch))
        for number, member in enumerate(members):
            if (folder / member.filename).is_file():  # a zip may hold two files of one name
                name = PurePosixPath(member.filename)
                member.filename = str(name.with_stem(f"{name.stem} ({number})"))
            archive.extract(member, folder)
    return folder


def _without_bulk(members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """Of a working copy and its like, only the file that shows what it is."""
    folders = {
        member: member.filename.removesuffix(marker)
        for member in members
        for marker in _BULK
        if f"/{member.filename}".endswith(f"/{marker}")
    }
    bulk = tuple(folders.values())
    return [each for each in members if each in folders or not each.filename.startswith(bulk)]


def listing(heading: str, files: Sequence[File]) -> list[str]:
    """A note, unless there are no files. A crowded folder with no work is named as a whole."""
    with_work = {folder for file in files if file.is_work for folder in file.shown.parents}
    groups: dict[PurePosixPath, list[str]] = defaultdict(list)
    for file in files:
        folders = [each for each in file.shown.parents[:-1] if each not in with_work]
        groups[folders[-1] if folders else file.shown].append(str(file.shown))
    names = [
        ", ".join(group) if len(group) <= MAX_NAMES else f"{folder}/ ({len(group)} files)"
        for folder, group in groups.items()
    ]
    return [f"{heading}: {', '.join(names)}"] if names else []


def copy_into(folder: Path, files: Mapping[PurePosixPath, Path], max_bytes: int) -> None:
    """Copy as many of the files as fit, those nearest the top first."""
    for name in sorted(files, key=lambda name: len(name.parts)):
        if (size := files[name].stat().st_size) <= max_bytes:
            max_bytes -= size
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(files[name], folder / name)
