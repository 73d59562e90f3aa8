"""Run programs in one torch, on two cores, and remember what the installed torch does."""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import pkgutil
import re
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from kitlib import paths, process
from kitlib.errors import Unavailable
from kitlib.patch.commands import Runner
from kitlib.patch.installed import Torch
from kitlib.paths import digest
from kitlib.programs.files.companions import files_beside
from kitlib.programs.files.samples import LADDER, Sample, Symptom
from kitlib.review.seen import Look, Seen, Watch

STEP_SECONDS = 60.0  # for each program
_BUILD_SECONDS = 600.0  # a first build also precompiles headers
_LANES = 2
_NOTHING = Watch()
_JOBS = "kitlib.review.jobs"
# How the variables begin that can change an answer.
_SETTINGS = ("TORCH", "ATEN_", "OMP_NUM_THREADS", "CXX", "CUDA_")
_TROUBLE_WITH_THE_MACHINE = (
    "was stopped|Killed|OSError|MemoryError|CUDA|No space left|ModuleNotFoundError|[Ii]nstall"
)
_STEADY = {
    # What the caller has set for debugging must not decide the verdict.
    **dict.fromkeys(["TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE", "TORCH_COMPILE_DEBUG"]),
    "TORCH_LOGS": None,
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "PYTHONHASHSEED": "0",  # a set has the same order in both torches
}

log = logging.getLogger("kitlib")


class Examiner:
    """`route` is that of the report, and says what the server should load."""

    def __init__(self, runner: Runner, route: str, seconds: float = STEP_SECONDS) -> None:
        # On a machine that a whole class shares, a slow program must not be taken for a hang.
        load = min(max(psutil.getloadavg()[0] / (os.cpu_count() or 1), 1), 10)
        self.runner, self._seconds = runner, round(seconds * load)
        preload = [_JOBS]
        if route == LADDER[-1]:
            preload.append("kitlib.internals.caches:warm_compiler")
        # Recording slows a server's start, which pays off only where more edits will follow.
        self._takes_in_edits = bool(runner.edits) and _in_a_notebook()
        # Each edit changes the tag, and a change of variables would start another server.
        tag = {"TORCH_COMPILE_CACHE_KEY_TAG": None} if self._takes_in_edits else {}
        loaded = runner.python(tuple(preload), _STEADY | tag)
        start_seconds = 2.0 * self._seconds
        # An edit may make the import hang, so a start gets long only if it has C++ to build.
        is_edited = any(name.endswith(".py") for name in runner.edits)
        if not is_edited or _is_cold(loaded):
            start_seconds += _BUILD_SECONDS
        self.python = process.Python(loaded.preload, loaded.env, start_seconds)
        if self._takes_in_edits:
            self.python = self.python.taking_in_edits()

    def start_early(self) -> None:
        """Import torch while the caller does other work."""
        # A server looks for edits only from its second job on, so one that is kept must not idle.
        if not self._takes_in_edits:
            self.python.warm()

    def each(
        self, samples: Sequence[Sample], watch: Watch = _NOTHING, look: Look = Look.VERDICT
    ) -> Generator[Seen, None, None]:
        """How each sample fares, in their order. Closing this stops the children."""
        with contextlib.ExitStack() as running:
            shares = [samples[start::_LANES] for start in range(_LANES)]
            lanes = [self._lane(list(share), watch, look) for share in shares if share]
            for lane in lanes:
                next(running.enter_context(contextlib.closing(lane)))
            for at in range(len(samples)):
                yield next(lanes[at % _LANES])

    def one(self, sample: Sample, watch: Watch = _NOTHING) -> Seen:
        (seen,) = self.each([sample], watch)
        return seen

    def _lane(self, samples: list[Sample], watch: Watch, look: Look) -> Generator[Any, None, None]:
        """Yields None once its child runs, and then each Seen. After a crash, another goes on."""
        found: dict[int, Seen] = {}
        given, is_new = 0, True
        while left := [at for at in range(len(samples)) if at not in found]:
            with self._child("examine", [samples[at] for at in left], watch, look) as child:
                if is_new:
                    yield None
                is_new, running = False, None
                child.allow(self._seconds)
                for item in child:
                    if isinstance(item, tuple):
                        found[left[item[0]]], running = item[1], None
                    elif item is not None:
                        running = left[item]
                    while given in found:
                        given += 1
                        yield found[given - 1]
                    child.allow(_BUILD_SECONDS if item is None else self._seconds)
            if child.fault:
                culprits = [at for at in left if at not in found] if running is None else [running]
                found |= dict.fromkeys(culprits, _ended(child.fault, running is not None))
            while given in found:
                given += 1
                yield found[given - 1]

    def _child(self, job: str, *args: Any) -> process.Child:
        limits = process.Limits(self._seconds, memory=psutil.virtual_memory().total / 2)
        tag = self.runner.cache_tag()
        return process.Child(_job, job, tag, *args, python=self.python, limits=limits)


class Installed(Examiner):
    """The installed torch, whose answers are kept until it, the kit or the program changes."""

    def __init__(self, torch: Torch, route: str) -> None:
        super().__init__(Runner.of(torch), route)
        settings = [x for x in (self.python.env or {}).items() if x[0].startswith(_SETTINGS)]
        stamp = digest(torch.stamp(), sorted(settings), _kit_stamp())
        self._folder = paths.writable_cache("patch", "installed", stamp)

    def all(
        self, samples: Sequence[Sample], look: Look = Look.VERDICT, *, afresh: bool = False
    ) -> list[Seen]:
        files = [self.file(each, look) for each in samples]
        new = {f: each for f, each in zip(files, samples, strict=True) if afresh or not f.exists()}
        found: dict[Path, Seen] = {}
        if new:
            log.info("Asking the installed torch, this once")
        for file, seen in zip(new, self.each(list(new.values()), look=look), strict=True):
            log.info("Asking the installed torch, this once: %d of %d", len(found) + 1, len(new))
            if not seen.imported:
                raise Unavailable(f"The installed torch cannot run this: {seen.symptom.text}.")  # type: ignore[union-attr]
            found[file] = seen
            if not _may_be_the_machine(seen):
                keep(file, seen)
        return [found.get(file) or pickle.loads(file.read_bytes()) for file in files]

    def ask(self, job: str, sample: Sample, *args: Any) -> Any:
        """The last thing that a job yields."""
        file = self.file(sample, job, sample.changes, sample.kinds, args)
        if not file.exists():
            keep(file, self._answer(job, sample, *args))
        return pickle.loads(file.read_bytes())

    def _answer(self, job: str, *args: Any) -> Any:
        fatal: list[str] = []  # variants that end eager itself
        while True:
            given = (*args, fatal) if job.startswith("vary") else args
            with self._child(job, *given) as child:
                child.allow(_BUILD_SECONDS)
                last = [None, *child][-1]
            if not child.fault:
                return last
            if not isinstance(last, str) or last in fatal:
                raise Unavailable(f"While it prepared the review, Python {child.fault}.")
            fatal.append(last)

    def file(self, sample: Sample, *more: object) -> Path:
        """Where an answer about this sample is kept."""
        files = files_beside(sample.source, sample.folder)
        beside = [hashlib.sha256(each.read_bytes()).hexdigest() for each in files]
        return self._folder / digest(sample.source, sample.route, beside, *more)


def _in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and ipython.get_ipython())


def _job(name: str, cache_tag: str, *args: Any) -> Iterator[Any]:
    """Stands for a function of `jobs`, which the caller could not import without torch."""
    from kitlib.internals.caches import reread_settings

    reread_settings(None, cache_tag)
    return pkgutil.resolve_name(f"{_JOBS}:{name}")(*args)


def _ended(fault: process.Fault, has_begun: bool) -> Seen:
    text = f"it raises {fault.error[:300]}" if fault.error else f"Python {fault.text}"
    text = f"it hangs: {text}" if fault.kind == "time" else text
    return Seen(Symptom("error", text), traceback=fault.stderr, imported=has_begun)


def _may_be_the_machine(seen: Seen) -> bool:
    """Such an answer is not kept: the next run may have the memory or package that this lacked."""
    text = seen.symptom.text if seen.symptom else seen.skipped or ""
    return bool(re.search(_TROUBLE_WITH_THE_MACHINE, text))


def _is_cold(python: process.Python) -> bool:
    return not any(Path((python.env or {})["TORCHINDUCTOR_CACHE_DIR"]).glob("kitlib-batches"))


def keep(file: Path, value: Any) -> None:
    paths.write_whole(file, pickle.dumps(value), 0o600)  # it may hold the user's own code


@functools.cache
def _kit_stamp() -> str:
    folders = (*paths.CHECKING_CODE, Path(__file__).parents[1] / "internals")
    files = [file for folder in folders for file in folder.rglob("*.py")]
    return digest([file.read_bytes() for file in sorted([*files, paths.DATA / "everyday.toml"])])
