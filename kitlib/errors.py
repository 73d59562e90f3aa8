"""The errors that the kit raises on purpose."""

import importlib.util
import re
import shlex
import shutil
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, ModuleType

USE_WSL = "On Windows the kit runs inside WSL2: run `wsl --install`, then follow the README there."
INSTALL_A_COMPILER = (
    USE_WSL
    if sys.platform == "win32"
    else "Install one that knows C++20 (Debian, Ubuntu: `apt install g++`; macOS: "
    "`xcode-select --install`; conda: `conda install cxx-compiler`), or name it in CXX."
)
NO_COMPILER = f"No C++ compiler was found. {INSTALL_A_COMPILER}"
RESTART = (
    "Stop was pressed in the middle of an import, which left a library half loaded. "
    "Restart the kernel (Kernel > Restart Kernel), then run the cells again."
)

_an_import_was_stopped = False  # nothing but a new process undoes this


class KitError(RuntimeError):
    """A fault that the user can fix. The message names the cause, and needs no traceback."""


class Unavailable(KitError):
    """This machine lacks something: a compiler, Triton, a release, a private PyTorch hook."""


def kitlib_command() -> str:
    """What to type to run this installation's `kitlib`, which `make lab` leaves off the PATH."""
    # A kernel's PATH says nothing about the terminal that the learner will type in.
    found = None if "ipykernel.kernelapp" in sys.modules else shutil.which("kitlib")
    if found and Path(found).resolve().parent == Path(sysconfig.get_path("scripts")).resolve():
        return "kitlib"
    return f"{shlex.quote(sys.executable)} -m kitlib"


class Unfinished(KitError):
    """A learner's C++ or YAML still has its gap."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and each one behind it, since compilers wrap the errors that they meet."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def why_unavailable(error: BaseException | None) -> str | None:
    """What this machine lacks, if that is all that `error` comes down to."""
    for cause in causes(error):
        if _comes_of_a_stopped_import(cause):
            return RESTART
        if isinstance(cause, Unavailable):
            return str(cause)
        if _comes_of_no_triton(cause):
            remedy = ": pip install triton" if sys.platform == "linux" else "."
            return f"This needs Triton, which is for Linux only{remedy}"
        if type(cause).__name__ == "InvalidCxxCompiler":
            return NO_COMPILER
        if name := _missing_private_name(cause):
            return str(moved(name))
    return None


def moved(what: str) -> Unavailable:
    """The sentence for a private part of PyTorch that is not where the kit expects it."""
    if _an_import_was_stopped:
        return Unavailable(RESTART)
    return Unavailable(f"torch {sys.modules['torch'].__version__} has moved {what}.")


def is_unfinished(error: BaseException | None) -> bool:
    """Whether `error` comes from a stub in a notebook. torch's own errors of this type do not."""
    return isinstance(error, Unfinished) or any(
        type(cause) is NotImplementedError and not cause.args and _raised_in_notebook(cause)
        for cause in causes(error)
    )


def notice_stopped_import(error: BaseException | None) -> bool:
    """Whether `error` is an interrupt that landed in an import. Later errors are blamed on it."""
    global _an_import_was_stopped
    stopped = any(isinstance(c, KeyboardInterrupt) and _is_importing(c) for c in causes(error))
    _an_import_was_stopped |= stopped
    return stopped


def _comes_of_a_stopped_import(error: BaseException) -> bool:
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        # A package that is imported for a second time lacks the modules loaded the first time.
        if f"{error.obj.__name__}.{error.name}" in sys.modules:
            return error.obj.__name__.startswith("torch")
        return _an_import_was_stopped and not _raised_in_notebook(error)
    return _an_import_was_stopped and _is_importing(error)


def _comes_of_no_triton(error: BaseException) -> bool:
    if not isinstance(error, ModuleNotFoundError) or (error.name or "").split(".")[0] != "triton":
        return False
    return error.name == "triton" or not importlib.util.find_spec("triton")  # else it is a typo


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _in_notebook(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__"


def _raised_in_notebook(error: BaseException) -> bool:
    return any(map(_in_notebook, _frames(error)[-1:]))


def _is_importing(error: BaseException) -> bool:
    """Whether `error` passed through the top level of a module."""
    return any(
        frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__")
        for frame in _frames(error)
        if not _in_notebook(frame)
    )


def _missing_private_name(error: BaseException) -> str | None:
    """The private module or attribute of torch that the kit, and not its user, failed to find."""
    if isinstance(error, ModuleNotFoundError):
        name = error.name or ""
    elif isinstance(error, ImportError):
        name = f"a part of {error.name}"
    elif isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        name = f"{error.obj.__name__}.{error.name}"
    elif isinstance(error, AttributeError) and str(error).endswith(" does not exist"):
        name = str(error).split()[0]  # a setting that `config.patch` was given
    else:
        return None
    modules = (frame.f_globals.get("__name__") for frame in _frames(error))
    packages = [str(module).partition(".")[0] for module in modules]
    asker = [package for package in packages if package not in ("torch", "importlib")][-1:]
    return name if asker == ["kitlib"] and re.search(r"\btorch(\.\w+)*\._", name) else None
