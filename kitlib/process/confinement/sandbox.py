"""A scratch folder, and the two ways to run confined code in it: as a command, or as a job."""

import io
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

from kitlib import errors
from kitlib.errors import KitError, Unavailable
from kitlib.process.child import Command
from kitlib.process.confinement import access, caches, linux, macos
from kitlib.process.jobs import Child, Python
from kitlib.process.limits import Limits

UNCONFINED = "--unconfined"  # the option of each command that runs other people's code
_LAUNCH = "from kitlib.process.confinement.sandbox import launch; launch()"


def require_confinement() -> None:
    """Refuse to go on where the system cannot confine."""
    lack: str | None = "the kit can confine code only on Linux and macOS"
    if sys.platform == "linux":
        lack = linux.why_not()
    elif sys.platform == "darwin":
        lack = macos.why_not()
    if lack:
        raise _refusal(lack)


def _refusal(lack: object) -> KitError:
    return KitError(
        f"This would run other people's code, and this system cannot confine it: {lack}. "
        f"To run it anyway, with your own permissions, add {UNCONFINED}."
    )


class Sandbox:
    """Code starts in `folder`, and also has a home and a temporary folder of its own.

    It may read the paths in `readable` too. With `confined=False` it gets the same folders and
    variables, but nothing holds it there. Leaving the `with` block deletes all that it wrote.
    """

    def __init__(self, readable: Iterable[Path] = (), *, confined: bool = True) -> None:
        if confined:
            require_confinement()
        self._scratch = tempfile.TemporaryDirectory(prefix="kitlib-", ignore_cleanup_errors=True)
        self._root = Path(self._scratch.name).resolve()
        self.folder = self._root / "work"
        self.folder.mkdir()
        caches.make_folders(self._root)
        self._readable = [*(path.absolute() for path in readable), *caches.link_into(self._root)]
        self._is_confined = confined

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def command(
        self, words: Sequence[str | Path], limits: Limits, env: Mapping[str, str] | None = None
    ) -> Command:
        """Start a command. `env` has any variables that it needs beside the usual ones."""
        variables = access.public_variables() | caches.variables_for(self._root) | dict(env or {})
        if self._is_confined:
            words = [sys.executable, "-P", "-c", _LAUNCH, self._root, *self._readable, "--", *words]
        return Command(words, limits, self.folder, variables)

    def child(
        self,
        job: Callable[..., Iterable[Any] | None],
        *args: Any,
        preload: tuple[str, ...] = (),
        limits: Limits,
    ) -> Child:
        """Start a job. It may yield only plain data: numbers, text, and containers of them.

        `preload` is imported before the confinement begins, by a server that many sandboxes share.
        So it must not compile, or in any other way settle on a folder to write to.
        """
        python = Python(preload, access.public_variables())
        if not python.warm():  # imports may start threads, and only a fork leaves those behind
            python = Python((), python.env)
        place = (self._root, self._readable, self._is_confined)
        return _GuardedChild(_work, *place, pickle.dumps((job, args)), python=python, limits=limits)

    def read(self, name: str | Path) -> bytes | None:
        """A file that the code left in `folder`, if any. A link to one outside does not count."""
        path = Path(os.path.realpath(self.folder / name))
        return path.read_bytes() if path.is_relative_to(self._root) and path.is_file() else None


class _PlainData(pickle.Unpickler):
    """An ordinary pickle can make its reader call any function, and the reader is not confined."""

    def find_class(self, module: str, name: str) -> type[KitError]:
        if module == errors.__name__ and name in (KitError.__name__, Unavailable.__name__):
            return getattr(errors, name)
        raise pickle.UnpicklingError(f"Confined code may not send a {module}.{name}.")


class _GuardedChild(Child):
    def _unpickle(self, message: bytes) -> Any:
        try:
            return _PlainData(io.BytesIO(message)).load()
        except pickle.UnpicklingError as error:
            raise EOFError from error  # as if the child had ended


def _work(root: Path, readable: list[Path], is_confined: bool, pickled_job: bytes) -> Any:
    """In the child: move into the sandbox, and only then load the job."""
    os.environ.update(caches.variables_for(root))
    tempfile.tempdir = None
    if is_confined:
        _confine(root, readable)
    os.chdir(root / "work")
    job, args = pickle.loads(pickled_job)
    return job(*args)


def launch() -> NoReturn:
    """Run as `python -c ... ROOT READABLE... -- COMMAND...`: confine, and become the command."""
    split = sys.argv.index("--")
    root, *readable = map(Path, sys.argv[1:split])
    command = sys.argv[split + 1 :]
    _confine(root, readable)
    os.chdir(root / "work")  # again, since the sandbox may have become a mount of its own
    os.execvp(command[0], command)


def _confine(root: Path, readable: list[Path]) -> None:
    system = macos if sys.platform == "darwin" else linux
    try:
        system.confine(root, [*readable, *access.installed_software()], access.import_folders())
    except OSError as error:
        raise _refusal(error) from error
