"""Run a command with a chosen torch, and say where in that torch it went wrong."""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from kitlib import paths
from kitlib.errors import NO_COMPILER, KitError, Unavailable
from kitlib.patch.installed import Torch, is_working_copy
from kitlib.paths import digest
from kitlib.process import Python, run_limited, stack_in

Command = str | Sequence[str | Path]
Variables = Mapping[str, str | None]  # None unsets one
TIMEOUT = 120.0  # seconds
_STARTUP = Path(__file__).with_name("startup")
_BUILDERS = ("torch/_inductor/codecache.py", "torch/_inductor/cpp_builder.py")


@dataclass(frozen=True)
class Run:
    stdout: str
    stderr: str
    fault: str | None  # completes "The command ..."; None if it exited with status 0
    location: str | None  # such as "torch/fx/graph.py, line 12"

    @property
    def ok(self) -> bool:
        return self.fault is None

    @property
    def summary(self) -> str:
        where = f" It was at {self.location}." if self.location else ""
        return f"The command {self.fault or 'succeeded'}.{where}"

    def __repr__(self) -> str:
        trouble = [] if self.ok else [*self.stderr.splitlines()[-20:], self.summary]
        return "\n".join([*self.stdout.splitlines(), *trouble]) or self.summary


@dataclass(frozen=True)
class Runner:
    """Runs commands with the torch in `package`: `origin` itself, or a copy of it."""

    origin: Torch
    package: Path
    edits: Mapping[str, int | None] = field(default_factory=dict)  # each edited file's checksum
    originals: str = ""  # a digest of a copy's, which may have a fault planted in them

    @classmethod
    def of(cls, torch: Torch) -> "Runner":
        return cls(torch, Path(torch.folder))

    def environment(self) -> dict[str, str]:
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        ours = [self.package.parent] if is_working_copy(self.package.parent) else []
        search = [*ours, _STARTUP, *(p for p in inherited if p and not is_working_copy(p))]
        # Built C++ is cached by its source and its command, so only these edits could be hidden.
        unseen = {n: c for n, c in self.edits.items() if not n.endswith(".py") or n in _BUILDERS}
        cache = paths.writable_cache("patch", digest(self.origin, sorted(unseen.items())))
        installed = _without_spaces(Path(self.origin.folder), cache)
        own_headers = any(name.startswith("torch/include/") for name in self.edits)
        # A hit in these skips the compiler's Python, and with it a print or a log that was wanted.
        graph_caches = {"TORCHINDUCTOR_FX_GRAPH_CACHE": "0", "TORCHINDUCTOR_AUTOGRAD_CACHE": "0"}
        return {
            **graph_caches,
            # Seeing CI, torch takes the machine for one of its own, and its tests need xmlrunner.
            **{name: value for name, value in os.environ.items() if name != "CI"},
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "PYTHONPATH": os.pathsep.join(map(str, search)),
            "PYTHONFAULTHANDLER": "1",
            "TORCHINDUCTOR_CACHE_DIR": str(cache),
            "TORCH_COMPILE_CACHE_KEY_TAG": self.cache_tag(),
            "INDUCTOR_TEST_DISABLE_FRESH_CACHE": "1",  # or each test would probe the CPU again
            "KITLIB_TORCH_PARENT": str(self.package.parent),
            "KITLIB_TORCH_LIB": str(installed / "lib"),
            "KITLIB_TORCH_HEADERS": str(self.package if own_headers else installed),
        }

    def cache_tag(self) -> str:
        """Keeps the graphs of one state of the source from all others, if a graph cache is on."""
        capability = os.environ.get("ATEN_CPU_CAPABILITY")
        return digest(self.originals, sorted(self.edits.items()), capability)

    def run(
        self, command: Command, *, timeout: float = TIMEOUT, env: Variables | None = None
    ) -> Run:
        environment = self._environment_with(env)
        done = run_limited(_words(command, environment), timeout=timeout, env=environment)
        return self.ended(done.stdout, done.stderr, done.fault)

    def ended(self, stdout: str, stderr: str, fault: str | None) -> Run:
        if fault and "InvalidCxxCompiler" in stderr:
            raise Unavailable(NO_COMPILER)
        return Run(stdout, stderr, fault, self.locate(stderr) if fault else None)

    def python(self, preload: tuple[str, ...] = ("torch",), env: Variables | None = None) -> Python:
        """For `process.Child`: the kit's jobs then run in this torch, as it is now edited."""
        return Python(preload, self._environment_with(env))

    def _environment_with(self, env: Variables | None) -> dict[str, str]:
        wanted = {**self.environment(), **(env or {})}
        return {name: value for name, value in wanted.items() if value is not None}

    def become(self, command: Command) -> NoReturn:
        """Replace this process by the command, which so gets the terminal and its signals."""
        environment = self.environment()
        words = _words(command, environment)
        os.execvpe(words[0], words, environment)

    def locate(self, traceback: str) -> str | None:
        """The innermost line of an edited file in a traceback, or else of any file of torch."""
        # The stack of a crash or a hang is written in ASCII.
        names = (str(self.package), str(self.package).encode("ascii", "backslashreplace").decode())
        frames = [
            (f"torch{file.removeprefix(name)}", line)
            for file, line in stack_in(traceback)
            for name in names
            if file.startswith(f"{name}/")
        ]
        frames.sort(key=lambda frame: frame[0] not in self.edits)
        return "{}, line {}".format(*frames[0]) if frames else None


def _words(command: Command, environment: Mapping[str, str]) -> list[str]:
    words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    if not words:
        raise KitError("Give a command to run, such as: python repro.py")
    if not shutil.which(words[0], path=environment["PATH"]):
        advice = f" Try: python {words[0]}" if words[0].endswith(".py") else ""
        raise KitError(f"There is no command called {words[0]!r}.{advice}")
    return words


def _without_spaces(folder: Path, cache: Path) -> Path:
    """A name for the folder that Inductor's link command need not quote."""
    if shlex.quote(str(folder)) == str(folder):
        return folder
    with contextlib.suppress(FileExistsError):
        (cache / "installed").symlink_to(folder)
    return cache / "installed"
