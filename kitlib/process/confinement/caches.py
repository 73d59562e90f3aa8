"""Give each sandbox warm caches that it cannot spoil for the next one.

The kit fills one template with code of its own. A sandbox gets the same folders, with a link in
place of each file. It can read through a link or replace it, but not write through it.
"""

import importlib.metadata
import logging
import shutil
import sys
from pathlib import Path

from filelock import FileLock

from kitlib import paths
from kitlib.process.child import run_limited
from kitlib.process.confinement.access import public_variables

_WARM_UP = """
import matplotlib.font_manager, torch
for options in ({}, {"cpp.simdlen": 1}):  # vector code and scalar code have a header each
    torch.compile(lambda x: x + 1, options=options)(torch.ones(64))
"""
_WARM_UP_SECONDS = 600
_KITS_OWN = ("kernels", "releases")  # the parts of the kit's cache that hold nothing of the user's

log = logging.getLogger("kitlib")


def variables_for(root: Path) -> dict[str, str]:
    """The variables that lead every library to keep its files inside `root`."""
    folders = {
        "HOME": "home",
        "TMPDIR": "tmp",
        "XDG_CACHE_HOME": "home/.cache",
        "KITLIB_HOME": "home/.cache/kitlib",
        "TORCHINDUCTOR_CACHE_DIR": "tmp/inductor",
    }
    return {name: str(root / folder) for name, folder in folders.items()}


def make_folders(root: Path) -> None:
    for folder in variables_for(root).values():
        Path(folder).mkdir(parents=True, exist_ok=True)


def link_into(root: Path) -> list[Path]:
    """Fill a new sandbox with links. Return the folders that they lead to."""
    template = _template()
    locks = shutil.ignore_patterns("*.lock")  # taking a lock writes to its file
    shutil.copytree(template, root, ignore=locks, copy_function=_link, dirs_exist_ok=True)
    for part in _KITS_OWN:
        links = Path(variables_for(root)["KITLIB_HOME"], part)
        links.mkdir()
        for path in (paths.home() / part).glob("*"):
            if not path.name.endswith("lock"):
                _link(path, links / path.name)
    return [template, *(paths.home() / part for part in _KITS_OWN)]


def _link(target: str | Path, link: str | Path) -> None:
    Path(link).symlink_to(target)


def _template() -> Path:
    """Inductor's precompiled headers and its probes of the CPU, and matplotlib's list of fonts."""
    variables = public_variables()
    compiler = shutil.which(variables.get("CXX", "c++"))
    torch = importlib.metadata.distribution("torch")
    name = paths.digest(str(torch.locate_file("torch")), torch.version, compiler, _WARM_UP)
    template = paths.writable_cache("sandbox") / name
    with FileLock(template.with_suffix(".lock")):
        if not (template / "ready").exists():
            log.info("Warming the compiler for confined code, this once")
            shutil.rmtree(template, ignore_errors=True)
            make_folders(template)
            # If this fails, as it does with no compiler, a sandbox just starts cold.
            run_limited(
                [sys.executable, "-P", "-c", _WARM_UP],
                timeout=_WARM_UP_SECONDS,
                cwd=template,
                env=variables | variables_for(template),
            )
            (template / "ready").touch()
    return template
