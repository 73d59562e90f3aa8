"""What confined code may read, and which environment variables it gets. All else is kept back."""

import importlib.util
import os
import re
import shutil
import site
import sys
from collections.abc import Iterator
from pathlib import Path

from kitlib import paths

_VARIABLES = re.compile(
    r"PATH|HOME|TMPDIR|XDG_CACHE_HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TERM|COLUMNS|NO_COLOR"
    r"|CXX|CC|CPATH|CPLUS_INCLUDE_PATH|(LD_)?LIBRARY_PATH|CONDA_PREFIX|SDKROOT"
    r"|PYTHON(PATH|HOME|HASHSEED|UTF8|IOENCODING|UNBUFFERED)|OMP_\w+|MKL_NUM_THREADS"
    r"|ATEN_CPU_CAPABILITY|TORCH_LOGS|TORCH(_COMPILE|DYNAMO|INDUCTOR)_(?!REDIS)\w+"
    r"|KITLIB_(HOME|FRESH_PROCESS|TORCH_\w+)"
)
_SEARCH_PATHS = ("PYTHONPATH", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")

# A prefix may be a home or a project's folder, so only the parts that hold software are opened.
_PARTS_OF_A_PREFIX = (
    *("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg"),
    *("*-conda*-linux-gnu", "share/zoneinfo", "ssl/openssl.cnf"),
)
_SYSTEM = (
    *("proc", "sys", "usr/share", "nix/store", "dev/random", "dev/urandom", "dev/zero"),
    # Only these parts of /etc, since root could read its passwords and keys too.
    *("etc/ld.so.*", "etc/passwd", "etc/group", "etc/nsswitch.conf", "etc/localtime"),
    *("etc/os-release", "etc/mime.types", "etc/fonts", "etc/ssl/openssl.cnf", "etc/python3*"),
    # macOS
    *("System/Library", "System/Volumes/Preboot", "Library/Developer", "Library/Frameworks"),
    *("Applications/Xcode*.app", "opt/homebrew/Cellar", "usr/local/Cellar", "var/select"),
)


def public_variables() -> dict[str, str]:
    """The variables that say how to run Python, PyTorch and the compiler."""
    found = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
    for name in found.keys() & _SEARCH_PATHS:  # the code starts in another folder
        folders = filter(None, found[name].split(os.pathsep))
        found[name] = os.pathsep.join(str(Path(folder).absolute()) for folder in folders)
    return found | {
        "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put packages
        "CUDA_VISIBLE_DEVICES": "",  # a GPU's device files stay closed
        "GIT_CONFIG_NOSYSTEM": "1",  # git would fail on its files in /etc, which do too
        "GIT_ATTR_NOSYSTEM": "1",
    }


def installed_software() -> list[Path]:
    """The system's programs, this Python with its packages, the kit and the C++ compiler."""
    found = [paths.DATA, paths.NOTEBOOKS]
    found += [path for pattern in _SYSTEM for path in Path("/").glob(pattern)]
    for prefix in _prefixes():
        found += [path for pattern in _PARTS_OF_A_PREFIX for path in prefix.glob(pattern)]
    for name in _SEARCH_PATHS[1:]:
        found += map(Path, filter(None, os.environ.get(name, "").split(os.pathsep)))
    for folder in import_folders():
        found += _importable_in(folder)
    for package in ("kitlib", "torch"):  # an editable install need not be on sys.path
        if spec := importlib.util.find_spec(package):
            found += map(Path, spec.submodule_search_locations or ())
    return found


def import_folders() -> list[Path]:
    """Python must be able to list these, or it finds no module in them."""
    return [Path(entry) for entry in sys.path if entry and os.access(entry, os.R_OK)]


def _importable_in(folder: Path) -> Iterator[Path]:
    """A checkout is on sys.path too, and a class's work may have been saved in it."""
    if folder.is_file() or folder.name in ("site-packages", "dist-packages"):
        yield folder
    else:
        for pattern in ("*.py", "*.so", "*.dist-info", "*.egg-info"):
            yield from folder.glob(pattern)
        yield from (file.parent for file in folder.glob("*/__init__.py"))


def _prefixes() -> set[Path]:
    found = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    found.add(os.environ.get("CONDA_PREFIX", "/"))
    compilers = map(shutil.which, ["g++", "clang++", *os.environ.get("CXX", "").split()])
    beside_compilers = {Path(each).resolve().parent.parent for each in compilers if each}
    return set(map(Path, found)) | beside_compilers
