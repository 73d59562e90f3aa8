"""`kitlib cache`: what the kit and Inductor keep on disk, all of which can be made again."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from kitlib import paths
from kitlib.errors import KitError
from kitlib.internals import cache_folders

RELEASES = "releases"
# KITLIB_HOME may be a folder that holds other things, so only these parts of it are the kit's.
FOLDERS = {
    "kernels": ("built C++ kernels", ["kernels", "compilers"]),
    "reviews": ("what working copies and reviews have compiled and learned", ["patch"]),
    "suspects": ("which of PyTorch's functions run for any program", ["ordinary"]),
    "sandbox": ("compiled headers for confined code", ["sandbox"]),
    RELEASES: ("downloaded releases of PyTorch", ["releases", "packages", "repodata"]),
}


@dataclass(frozen=True)
class Cache:
    name: str
    holds: str
    folders: list[Path]

    def size(self) -> int:
        """In bytes. A file that several releases link to counts once."""
        sizes = {}
        for top in self.folders:
            for folder, _, files in os.walk(top):
                for file in files:
                    try:
                        facts = Path(folder, file).lstat()
                    except FileNotFoundError:  # a running compile has removed it
                        continue
                    sizes[facts.st_ino] = facts.st_size
        return sum(sizes.values())

    def clear(self) -> None:
        for folder in filter(Path.is_dir, self.folders):
            try:
                # Moved first, so that an interrupt leaves nothing that passes for whole.
                trash = paths.unused_name(folder / ".trash")
                entries = list(folder.iterdir())
                trash.mkdir()
                for entry in entries:
                    entry.rename(trash / entry.name)
                shutil.rmtree(trash)
            except OSError as error:
                raise KitError(f"Cannot clear {folder}: {error.strerror}.") from error


def caches() -> list[Cache]:
    ours = [
        Cache(name, holds, [paths.home() / folder for folder in folders])
        for name, (holds, folders) in FOLDERS.items()
    ]
    return [*ours, Cache("inductor", "torch.compile's code and headers", cache_folders.in_use())]


def chosen(names: list[str]) -> list[Cache]:
    """With no name, all but the releases, which would have to be downloaded again."""
    known = {cache.name: cache for cache in caches()}
    for name in names:
        if name not in known:
            raise KitError(f"No cache is called {name!r}. Choose from: {', '.join(known)}.")
    if not names:
        names = [name for name in known if name != RELEASES]
    return [known[name] for name in names]
