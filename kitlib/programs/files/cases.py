"""Case files: Python that defines `fn`, `inputs()` or `calls()`, and perhaps more."""

import itertools
import linecache
import sys
import traceback
import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from kitlib.errors import KitError
from kitlib.programs.calls import COMPARED_ON_REQUEST, Call
from kitlib.programs.files import sources
from kitlib.programs.files.case_text import read as read
from kitlib.programs.outcomes import outputs_of
from kitlib.programs.trees import CASE_MODULE
from kitlib.programs.trial import call_in

_serial = itertools.count()


@dataclass(frozen=True)
class Case:
    call: Call
    expected: dict[str, Any] | None = None  # the outputs that eager itself should give


def load(file: sources.File) -> Case:
    """Run a case file. Like any script, it may import the modules beside it."""
    source = sources.read(file)
    if (folder := str(source.folder)) not in sys.path:
        sys.path.append(folder)
    return evaluate(source.text, source.filename if source.is_report else str(source.path))


def evaluate(source: str, filename: str) -> Case:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # every process must build the same weights and inputs
        try:
            module = as_module(source, filename)
            if not callable(getattr(module, "fn", None)) or isinstance(module.fn, type):
                raise KitError(f"{filename} must define `fn`, a function or a module instance.")
            _require_valid_names(module, filename)
            call = call_in(module)
            if call.given is None and len(call.args) == 1 and call.args[0] is None:
                raise KitError(f"`inputs()` in {filename} returns nothing. Return a tuple.")
            expected = outputs_of(module.expected()) if hasattr(module, "expected") else None
        except KitError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == filename]
            raise KitError(
                f"{filename}{''.join(lines[-1:])}: {type(error).__name__}: {error}"
            ) from error
    return Case(call, expected)


def _require_valid_names(module: types.ModuleType, filename: str) -> None:
    if not any(callable(getattr(module, name, None)) for name in ("inputs", "calls")):
        raise KitError(f"{filename} must define `inputs()`, which returns fn's arguments.")
    if not isinstance(getattr(module, "OPTIONS", {}), Mapping):
        raise KitError(f"`OPTIONS` in {filename} must be a dict of torch.compile's keywords.")
    if not set(getattr(module, "COMPARE", ())) <= set(COMPARED_ON_REQUEST):
        raise KitError(f"`COMPARE` in {filename} must be a list from {list(COMPARED_ON_REQUEST)}.")


def as_module(source: str, filename: str) -> types.ModuleType:
    """Run source as an imported module, since Dynamo looks up a function's module and lines."""
    module = types.ModuleType(f"{CASE_MODULE}{next(_serial)}")
    module.__file__ = filename
    sys.modules[module.__name__] = module
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), vars(module))
    return module
