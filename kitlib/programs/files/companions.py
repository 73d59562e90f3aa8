"""The files that a case needs beside it: the modules that it imports, and data that it names."""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from kitlib.programs.files.samples import Sample

_IMPORT = re.compile(r"(?m)^\s*(?:import|from) .*")
_FILE_NAME = re.compile(r"""['"]([\w./-]{1,200}\.\w{1,9})['"]""")


def files_beside(source: str, folder: str) -> list[Path]:
    """Found from its text, and from that of each such module in turn. Nothing is run."""
    if not folder:
        return []
    found: set[Path] = set()
    unread = [source]
    while unread:
        named = {each for each in _named_in(unread.pop(), Path(folder)) if each.is_file()}
        unread += [x.read_text("utf-8", "replace") for x in named - found if x.suffix == ".py"]
        found |= named
    return sorted(found)


def companions_of(samples: Iterable[Sample]) -> dict[Path, Path]:
    """Those that lie in a case's own folder, by their names there."""
    found = {}
    for sample in samples:
        for file in map(Path.resolve, files_beside(sample.source, sample.folder)):
            if file.is_relative_to(sample.folder):
                found[file.relative_to(sample.folder)] = file
    return found


def put_beside(companions: Mapping[Path, Path], folder: Path) -> None:
    for name, original in companions.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, folder / name)


def _named_in(text: str, folder: Path) -> list[Path]:
    files = [base / name for name in _FILE_NAME.findall(text) for base in (folder, Path.cwd())]
    for name in re.findall(r"\w+", " ".join(_IMPORT.findall(text))):
        files.append(folder / f"{name}.py")
        if (folder / name / "__init__.py").is_file():
            files += (folder / name).rglob("*.py")
    return files
