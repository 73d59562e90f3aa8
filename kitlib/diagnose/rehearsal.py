"""Run a script as a maintainer would, to see that it shows the failure."""

import contextlib
import io
import re
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

from kitlib.catalog import ROUTES
from kitlib.compare.findings import Finding
from kitlib.compare.quiet import quietly
from kitlib.diagnose.launcher import Launcher
from kitlib.internals.caches import fresh_compile
from kitlib.programs.files.main_module import MainModule
from kitlib.programs.files.samples import gist
from kitlib.programs.files.sources import Source
from kitlib.programs.outcomes import describe

_LINES_OF_A_LOG = 30


def failure_log(
    launcher: Launcher, script: str, route: str, failure: Finding, timeout: float
) -> str | None:
    """The end of the script's traceback. None unless compiling makes it fail as was found."""
    if ROUTES[route].backend:
        errors, fault = launcher.run(_run, script, False, timeout=timeout)
        if fault or (errors and not failure.crashed):  # no error of eager's excuses a crash
            return None
    errors, fault = launcher.run(_run, script, True, timeout=timeout)
    if failure.crashed:
        return fault and f"The script {fault}."
    for summary, log in errors:
        if failure.verdict == "error":
            # ONNX Runtime's errors are shown without their type.
            is_the_same = " ".join(gist(failure.reason)[:5]) in " ".join(gist(summary))
        else:
            is_the_same = summary.startswith("AssertionError")
        return log if is_the_same else None
    return None


def _run(script: str, compiles: bool) -> Iterator[tuple[str, str]]:
    """In an empty folder, so that it cannot lean on a file of the user's."""
    with tempfile.TemporaryDirectory(prefix="kitlib-") as folder, contextlib.chdir(folder):
        Path("repro.py").write_text(script, encoding="utf-8")
        main = MainModule(Source(script, Path("repro.py")))
        stance = torch.compiler.set_stance("default" if compiles else "force_eager")
        # The script may patch the compiler, and must leave no graph where others would find it.
        with quietly(), fresh_compile(), stance:
            main.run()
        if main.error:
            yield describe(main.error), _log(main.error)


def _log(error: BaseException) -> str:
    """Without this machine's folders."""
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    traceback.print_exception(type(error), error, frames, file=(text := io.StringIO()))
    short = re.sub(r'File "(.*/site-packages/|.*/(?=[^/]*"))', 'File "', text.getvalue())
    return "\n".join(short.rstrip().split("\n")[-_LINES_OF_A_LOG:])
