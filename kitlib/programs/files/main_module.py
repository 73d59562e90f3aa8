"""Run a script in this process as `python script.py` would. The process is fit for nothing else."""

import atexit
import gc
import importlib.machinery
import linecache
import sys
import threading
import traceback
import types
from pathlib import Path
from typing import Any

from kitlib.programs.devices import Generators
from kitlib.programs.files import cuda_text
from kitlib.programs.files.sources import Source
from kitlib.programs.outcomes import describe


class MainModule:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.filename = source.filename
        self.moved_to_cpu = False  # it, or a module beside it, asked for a GPU that is not there
        self.error: BaseException | None = None  # that ended it
        self._module = types.ModuleType("__main__")

    def run(self) -> None:
        sys.argv[:] = [str(self.source.path), *self.source.args]
        sys.path.insert(0, str(self.source.folder))
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        sys.modules["__main__"], self._module.__file__ = self._module, self.filename
        atexit._clear()  # those are the server's
        Generators().seed(0)  # so that a failure comes again when it is traced or shrunk
        text = self._for_this_machine(self.source.text)
        linecache.cache[self.filename] = (len(text), None, text.splitlines(True), self.filename)
        try:
            exec(compile(text, self.filename, "exec"), vars(self._module))
        except SystemExit as stop:
            self.error = stop if stop.code else None
            if isinstance(stop.code, str):
                print(stop.code, file=sys.stderr)
        except Exception as error:
            self.error = error
            frames = error.__traceback__.tb_next if error.__traceback__ else None
            traceback.print_exception(type(error), error, frames)
        for thread in threading.enumerate():
            if not (thread.daemon or thread is threading.current_thread() or _is_of_a_pool(thread)):
                thread.join()

    @property
    def ending(self) -> str:
        """Completes "The script ...". It is empty if the script ended well."""
        if isinstance(self.error, SystemExit):
            code = self.error.code
            return f"exited with status {code if isinstance(code, int) else 1}"
        return f"ended with {describe(self.error).rstrip(': ')}" if self.error else ""

    def close(self) -> None:
        """What Python does as it exits: call the handlers, and close the files left open."""
        atexit._run_exitfuncs()
        self.error = None
        vars(self._module).clear()
        gc.collect()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """An import hook, which moves the modules beside the script to the CPU with it."""
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if not spec or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        file = Path(spec.loader.path)
        if not file.is_relative_to(self.source.folder) or "site-packages" in file.parts:
            return None
        text = spec.loader.get_source(name) or ""
        if (moved := self._for_this_machine(text)) != text:
            spec.loader.get_code = lambda _: compile(moved, file, "exec")  # type: ignore[method-assign, assignment]
        return spec

    def _for_this_machine(self, text: str) -> str:
        moved = cuda_text.for_this_machine(text)
        self.moved_to_cpu |= moved != text
        return moved


def _is_of_a_pool(thread: threading.Thread) -> bool:
    """A pool's threads never end by themselves, and Inductor builds its C++ in one."""
    work = getattr(thread, "_target", None) or type(thread)
    return str(getattr(work, "__module__", "")).startswith("concurrent.futures")
