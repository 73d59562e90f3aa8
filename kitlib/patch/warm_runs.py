"""Run a script again after an edit, without starting PyTorch anew.

The script runs in a fork of a server that has loaded the runner's torch. The server takes an edit
in where that is the same as loading it (`process/live_code.py`), and is replaced where it is not.
"""

import io
import os
import pdb
import runpy
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from kitlib import process
from kitlib.errors import KitError
from kitlib.patch.commands import TIMEOUT, Run, Runner
from kitlib.process import live_code

Swap = tuple[str, bytes]  # a loaded file, and other source for it to have in one run
Reply = Callable[[str], str | None]  # given what pdb printed, its next command, or None to end
_STEADY = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # a fork would wait for ever for Inductor's pool
    # These change from run to run, and a change of variables would start another server.
    "TORCH_COMPILE_CACHE_KEY_TAG": None,
    "TORCH_LOGS": None,
}


def python_for(runner: Runner, script: str, modules: tuple[str, ...] = ()) -> process.Python:
    """The server for a script with this text. What it has not loaded, the script loads itself."""
    preload = ["torch", "torch._dynamo", *modules]
    if "torch.compile" in script:
        preload += ["networkx", "kitlib.internals.caches:warm_compiler"]
    elif "onnx" in script:
        preload += ["onnx", "onnxruntime", "kitlib.internals.caches:warm_exporter"]
    return runner.python(tuple(preload), _STEADY).taking_in_edits()


def run_script(
    runner: Runner,
    script: Path,
    args: Sequence[str] = (),
    *,
    logs: str | None = None,
    timeout: float = TIMEOUT,
    stop_at: tuple[Path, int] | None = None,
    reply: Reply = lambda printed: "continue",
    swap: Swap | None = None,
    modules: tuple[str, ...] = (),
) -> Run:
    """`reply` answers pdb, at the line `stop_at` and at any call of `breakpoint()`."""
    if not script.is_file():
        raise KitError(f"There is no script {script}.")
    text = script.read_text(encoding="utf-8", errors="replace")
    if "environ" in text:  # it may set variables that torch reads as it is imported
        python = runner.python((), _STEADY)
    else:
        python = python_for(runner, text, modules)
    settings = logs or os.environ.get("TORCH_LOGS"), runner.cache_tag()
    job = script.absolute(), args, settings, stop_at, swap
    with process.Child(_run, *job, python=python, limits=process.Limits(timeout)) as child:
        for printed in child:
            if (command := reply(printed)) is None:
                break
            child.allow(timeout)
            child.send(command)
    if not child.fault:
        return runner.ended(child.stdout, child.stderr, None)
    return runner.ended(child.stdout, child.stderr or child.fault.stderr, child.fault.text)


class _Terminal(io.StringIO):
    """pdb's screen and keyboard, which are the parent."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        process.send(self.getvalue())
        self.seek(0)
        self.truncate()
        return f"{process.receive()}\n"


def _run(
    script: Path,
    args: Sequence[str],
    settings: tuple[str | None, str],
    stop_at: tuple[Path, int] | None,
    swap: Swap | None,
) -> None:
    """In the child, do as `python SCRIPT ARGS` would."""
    if swap and not live_code.take_in(*swap):
        raise KitError(f"The edit to {swap[0]} cannot be made in a PyTorch that is running.")
    terminal = _Terminal()
    debugger = pdb.Pdb(stdin=terminal, stdout=terminal, nosigint=True, readrc=False)
    sys.breakpointhook = lambda *args, **kwargs: debugger.set_trace(sys._getframe(1))
    sys.argv[:] = [str(script), *args]
    sys.path.insert(0, str(script.parent))
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        _apply(*settings)
        if stop_at:
            if refusal := debugger.set_break(str(stop_at[0]), stop_at[1]):
                raise KitError(f"{refusal}.")
            debugger.rcLines.append("continue")
            debugger.runcall(_as_main, script)
        else:
            _as_main(script)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        if stop.code:
            raise
    except KitError:
        raise
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next  # the kit's own frames are of no interest
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
    finally:
        sys.stdout.flush()


def _apply(logs: str | None, cache_tag: str) -> None:
    if "torch" in sys.modules:
        from kitlib.internals.caches import reread_settings

        reread_settings(logs, cache_tag)
    else:
        os.environ["TORCH_COMPILE_CACHE_KEY_TAG"] = cache_tag
        if logs:
            os.environ["TORCH_LOGS"] = logs


def _as_main(script: Path) -> None:
    runpy.run_path(str(script), run_name="__main__")
