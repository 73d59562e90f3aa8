"""Builds each operator's C++ once, into the cache, and loads it.

A library is one compiler command, so this calls the compiler itself. `torch.utils.cpp_extension`
marks a build with a file that a killed process leaves behind, and every later one then waits for
ever. It also writes to the cache on each load, which a shared read-only cache refuses.
"""

import errno
import logging
import math
import os
import platform
import shutil
import tempfile
import time
from pathlib import Path

import torch
from filelock import FileLock

from kitlib import paths
from kitlib.errors import KitError, Unavailable
from kitlib.kernels import toolchain
from kitlib.process import Finished, run_limited

SOURCES = Path(__file__).parent / "cpp"

_log = logging.getLogger("kitlib")
_loaded: set[str] = set()


def load(operator: str) -> None:
    """Register the operator's C++ kernels with PyTorch, building them first if need be."""
    if operator in _loaded:
        return
    library = build(SOURCES / f"{operator}.cpp")
    try:
        torch.ops.load_library(str(library))
    except OSError as error:
        raise KitError(
            f"Cannot load {library}: {error.__cause__ or error}. Delete it to have it built again."
        ) from error
    _loaded.add(operator)


def library_path(source: Path) -> Path:
    """Where the source's library is cached. The name covers all that its code depends on."""
    ingredients = [
        *(file.read_bytes() for file in [source, *sorted(source.parent.rglob("*.h"))]),
        torch.__version__,
        torch.version.git_version,
        toolchain.compiler_version(),
        toolchain.flags(),
        platform.machine(),
    ]
    key = paths.digest(*ingredients)
    return paths.home() / "kernels" / f"{source.stem}-{toolchain.instruction_set()}-{key}.so"


def build(source: Path) -> Path:
    """The source's library. If it is in the cache already, nothing is written."""
    library = library_path(source)
    if os.path.exists(library):  # noqa: PTH110 - Path.exists raises in a folder we may not read.
        return library
    folder = paths.writable_cache("kernels")
    try:
        # The system frees this lock when its holder dies, however that happens.
        with FileLock(library.with_suffix(".lock")):
            if not library.exists():
                _compile(source, library)
    except OSError as error:
        raise paths.unwritable(folder, error) from error
    return library


def _compile(source: Path, library: Path) -> None:
    """Build in a folder of its own, so that the library appears whole or not at all."""
    prefix = f"{library.stem}.building-"
    for abandoned in library.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)

    _log.info("Building the C++ kernel %s (once; it takes some seconds)", source.stem)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(
        prefix=prefix, dir=library.parent, ignore_cleanup_errors=True
    ) as scratch:
        draft = Path(scratch, "draft")
        environment = os.environ | {"TMPDIR": scratch, "LC_ALL": "C"}
        result = run_limited(toolchain.command(source, draft), timeout=math.inf, env=environment)
        if result.fault:
            raise _explain(source, result)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(library)
    _log.info("Built %s in %.0f s", source.stem, time.monotonic() - started)


def _explain(source: Path, result: Finished) -> Exception:
    output, fault = result.stdout + result.stderr, str(result.fault)
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in output:
            return OSError(code, os.strerror(code))
    if fault.startswith("crashed"):
        return KitError(
            f"The build of {source.name} was stopped {fault.removeprefix('crashed ')}. "
            "Nothing of it is kept, so try again."
        )
    lines = output.splitlines()
    errors = "\n".join(([line for line in lines if "error" in line] or lines)[:10])
    return Unavailable(
        f"{toolchain.compiler()} could not build {source.name}: it {fault}. "
        f"It takes a C++20 compiler, such as g++ 12 or clang 14; CXX chooses one.\n{errors}"
    )
