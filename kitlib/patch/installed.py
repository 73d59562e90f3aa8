"""The torch that a working copy is made from."""

import importlib.util
import marshal
import os
import runpy
import shutil
import struct
import sys
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from kitlib.errors import Unavailable
from kitlib.paths import digest

RECORDS = ".kitlib"  # the folder of a working copy that says what it was made from
SOURCE_SUFFIXES = {".py", ".pyi", ".jinja", ".json", ".yaml", ".ld", ".h", ".hpp", ".cuh", ".cpp"}


@dataclass(frozen=True)
class Torch:
    folder: str
    version: str
    commit: str

    def __str__(self) -> str:
        return f"torch {self.version} (commit {self.commit[:7]}, in {self.folder})"

    def stamp(self) -> str:
        """A word that changes when this torch is replaced or its Python is edited."""
        times = []
        for folder, subfolders, files in os.walk(self.folder):
            subfolders[:] = set(subfolders) - {"include", "__pycache__"}  # large, and no source
            python = [Path(folder, file) for file in files if file.endswith(".py")]
            times += [(file, file.stat().st_mtime_ns) for file in python]
        return digest(self, sorted(times))


def is_working_copy(folder: str | Path) -> bool:
    return Path(folder, RECORDS, "torch.json").is_file()


def find(besides: Path | None = None) -> Torch:
    """The torch that this Python imports, unless that is `besides` or a copy that we stand in."""
    passed_over = [folder for folder in (Path.cwd(), besides) if folder and is_working_copy(folder)]
    spec = PathFinder.find_spec(
        "torch", [p for p in sys.path if Path(p).resolve() not in passed_over]
    )
    if spec is None or spec.origin is None:
        raise Unavailable("This Python has no torch to copy. Install one: pip install torch")
    folder = Path(spec.origin).parent.resolve()
    facts = runpy.run_path(str(folder / "version.py"))
    return Torch(str(folder), facts["__version__"], facts["git_version"])


def sources(package: Path) -> Iterator[str]:
    """The name, such as "torch/fx/graph.py", of each source file. What editors leave is not one."""
    for folder, subfolders, files in os.walk(package):
        subfolders[:] = [n for n in subfolders if not n.startswith(".") and n != "__pycache__"]
        prefix = Path("torch", Path(folder).relative_to(package)).as_posix()
        for file in files:
            if not file.startswith(".") and file[file.rfind(".") :] in SOURCE_SUFFIXES:
                yield f"{prefix}/{file}"


def duplicate(torch: Torch, package: Path, planted: Mapping[Path, str]) -> None:
    """Copy everything but the built libraries and programs, which are linked one by one.

    An editor would write through a linked source file, and `rm -r` through a linked folder.
    `planted` gives other texts for some of the installed files. They are written in their turn,
    with bytecode to match and with the old times, so that they look like all the rest.
    """
    contents = {path: text.encode() for path, text in planted.items()}
    for path, text in planted.items():
        contents[Path(importlib.util.cache_from_source(str(path)))] = _bytecode(path, text)
    for folder, _, files in os.walk(torch.folder, followlinks=True):
        relative = Path(folder).relative_to(torch.folder)
        (package / relative).mkdir()
        built = relative.parts[:1] in (("lib",), ("bin",), ("test",))
        for file in files:
            source, target = Path(folder, file), package / relative / file
            if source.suffix == ".so" or (built and source.suffix not in SOURCE_SUFFIXES):
                target.symlink_to(source.resolve())
            else:
                # With its time, so that its bytecode stays valid; without its mode, so it is ours.
                if source in contents:
                    target.write_bytes(contents[source])
                else:
                    shutil.copyfile(source, target)
                times = source.stat()
                os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))


def _bytecode(source: Path, text: str) -> bytes:
    """The .pyc (PEP 552) for this text, in a file that has the time of `source`."""
    if source.suffix != ".py":
        return b""
    with warnings.catch_warnings(action="ignore"):
        code = compile(text, str(source), "exec", dont_inherit=True)
    header = struct.pack("<III", 0, int(source.stat().st_mtime), len(text.encode()))
    return importlib.util.MAGIC_NUMBER + header + marshal.dumps(code)


def archive(package: Path, path: Path) -> None:
    """Keep the sources as they are now, so that a diff needs nothing from outside the copy."""
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED, compresslevel=1) as originals:
        for name in sources(package):
            originals.writestr(name, (package.parent / name).read_bytes())
