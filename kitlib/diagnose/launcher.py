"""Start the children in which a file's program runs: in a sandbox, if it is not to be trusted."""

import contextlib
import io
import math
import os
import pickle
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch

from kitlib import catalog, process
from kitlib.compare.findings import Finding
from kitlib.compare.routes import Compiled
from kitlib.diagnose.explain.crashes import Load, explained_crash
from kitlib.diagnose.servers import python_for
from kitlib.errors import KitError
from kitlib.internals.compiler_setup import prepare_compiler
from kitlib.process import Child, Limits, Python
from kitlib.process.confinement import Sandbox
from kitlib.programs.files import syntax
from kitlib.programs.files.sources import Source

Job = Callable[..., Iterable[Any]]
_PRELOAD_OF_A_SANDBOX = ("kitlib.diagnose.checker", "torch._inductor.compile_fx")
# A pickle can make its reader call anything. A job may send only these, which just hold data.
_MAY_BE_SENT = {
    "builtins": {"range"},
    "kitlib.compare.differences": {"Difference"},
    "kitlib.compare.findings": {"Finding", "Suspect"},
    "kitlib.compare.rounding": {"Tolerance"},
    "kitlib.diagnose.loader": {"Sighting"},
    "kitlib.diagnose.render.trace": {"Trace"},
    "kitlib.diagnose.script_checker": {"InCall", "Printed"},
    "kitlib.diagnose.shrunk": {"Shrunk"},
    "kitlib.diagnose.source.line_map": {"Handling"},
    "kitlib.diagnose.watch.moments": {"Site"},
    "kitlib.releases.runner": {"Result"},
}


class Launcher:
    """A report always gets a sandbox. So do altered copies of any program: a cut that leaves
    `rmtree(folder)` of `rmtree(folder / "scratch")` must do no harm."""

    def __init__(self, source: Source, python: Python | None = None, *, altered: bool = False):
        self._python = python or python_for(())
        self._variables = {} if source.is_case else syntax.environment_set_by(source.text)
        self._held = contextlib.ExitStack()
        self._sandbox: Sandbox | None = None
        if altered or (source.is_report and not source.unconfined):
            readable = [] if source.is_report else [source.folder, Path.cwd()]
            sandbox = Sandbox(readable, confined=not source.unconfined)
            self._sandbox = self._held.enter_context(sandbox)
            if readable and not source.unconfined:  # the program may read files by relative paths
                for entry in Path.cwd().iterdir():
                    (sandbox.folder / entry.name).symlink_to(entry)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def start(self, job: Job, *args: Any, timeout: float) -> Child:
        """Read what it yields through `items`."""
        limits = Limits(timeout, output=10**9)
        if self._sandbox:
            return self._sandbox.child(
                _work, job, args, preload=_PRELOAD_OF_A_SANDBOX, limits=limits
            )
        python = self._python
        if self._variables:  # the server imports torch before the script can set them
            python = replace(python, env={**(python.env or os.environ), **self._variables})
        return Child(_work, job, args, python=python, limits=limits)

    def run(
        self, job: Job, *args: Any, timeout: float, watch: Callable[[Any], object] = lambda _: None
    ) -> tuple[list[Any], str | None]:
        """All that a job yielded, and what ended it early. `watch` gets each item as it comes."""
        found = []
        with self.start(job, *args, timeout=timeout) as child:
            for item in items(child):
                found.append(item)
                watch(item)
        return found, str(child.fault) if child.fault else None

    def explained(self, crash: Finding, load: Load, route: Compiled, timeout: float) -> Finding:
        """The search for a crash starts children of its own, which must be in the sandbox too."""
        if not self._sandbox:
            return explained_crash(load, route, crash, timeout)
        found, _ = self.run(_explained, load, route, crash, timeout, timeout=math.inf)
        return found[0] if found else crash


def _explained(*arguments: Any) -> Iterator[Finding]:
    yield explained_crash(*arguments)


def items(child: Child) -> Iterator[Any]:
    return (_Reader(io.BytesIO(message)).load() for message in child)


def tell(item: object) -> None:
    """In a job, this is the same as yielding the item."""
    process.send(_encoded(item))


def _work(job: Job, args: tuple[Any, ...]) -> Iterator[bytes]:
    prepare_compiler()
    return map(_encoded, job(*args))


def _encoded(item: object) -> bytes:
    _Writer(file := io.BytesIO()).dump(item)
    return file.getvalue()


class _Writer(pickle.Pickler):
    def persistent_id(self, thing: Any) -> Any:
        """Paths, lessons and tensors travel as plain data."""
        if isinstance(thing, Path):
            return "path", str(thing)
        if isinstance(thing, catalog.Bug):
            return "lesson", thing.name
        if not isinstance(thing, torch.Tensor):
            return None
        flat = torch.empty(thing.numel(), dtype=thing.dtype).copy_(thing.detach().reshape(-1))
        data = flat.view(torch.uint8).numpy().tobytes()
        return str(thing.dtype).removeprefix("torch."), tuple(thing.shape), data


class _Reader(pickle.Unpickler):
    def persistent_load(self, data: Any) -> Any:
        match data:
            case "path", text:
                return Path(text)
            case "lesson", name:
                return catalog.find(name)
        name, shape, content = data
        dtype = getattr(torch, name)
        if not content:
            return torch.empty(shape, dtype=dtype)
        return torch.frombuffer(bytearray(content), dtype=dtype).reshape(shape)

    def find_class(self, module: str, name: str) -> Any:
        if name not in _MAY_BE_SENT.get(module, ()):
            raise KitError(f"The program's process sent a {module}.{name}, which was refused.")
        return pkgutil.resolve_name(f"{module}:{name}")
