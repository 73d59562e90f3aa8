"""Map a program's way through PyTorch: in this process for a model, in a child for a file."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from kitlib import patch
from kitlib.compare.arguments import Calls, call_of, configured, repeatable
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import EAGER, ROUTES, Compiled, Exported, chosen
from kitlib.diagnose import loader
from kitlib.diagnose.checker import TIMEOUT
from kitlib.diagnose.launcher import Launcher
from kitlib.diagnose.render.trace import WHOLE, Trace
from kitlib.diagnose.servers import python_for
from kitlib.diagnose.shrinker.origins import Origin
from kitlib.diagnose.source import line_map, ordinary
from kitlib.diagnose.source.coverage import covering
from kitlib.errors import KitError
from kitlib.programs.calls import Call
from kitlib.programs.files import sources
from kitlib.programs.files.sources import Source


def trace(
    fn: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    route: str = "inductor",
    gradients: bool = False,
    calls: Calls | None = None,
    options: Mapping[str, Any] | None = None,
) -> Trace:
    """For each line of a function or module, the functions of PyTorch that handled it.

    The program may be right or wrong. It takes its arguments as `check` does.
    """
    _require_traceable(route)
    with quietly():
        return _traced(call_of(fn, args, kwargs, repeatable(calls)), options, route, gradients)


def trace_file(
    path: sources.File,
    *,
    route: str | None = None,
    gradients: bool = False,
    copy: patch.WorkingCopy | str | os.PathLike[str] | None = None,
    timeout: float = TIMEOUT,
) -> Trace:
    """`trace` for a file, in a process of its own, and in a working copy if one is given.

    Of a script it maps the first compiled call that fails, or else the first function compiled.
    """
    _require_traceable(route or "inductor")
    source = sources.read(path)
    if isinstance(copy, str | os.PathLike):
        copy = patch.load(Path(copy))
    if copy and source.is_report and not source.unconfined:
        raise KitError(
            "A report cannot be confined in a working copy. Read it, and add --unconfined."
        )
    python = copy.runner().python() if copy else python_for([route] if route else None)
    with Launcher(source, python) as launcher:
        found, fault = launcher.run(_trace_file, source, route, gradients, timeout=timeout)
    if not found:
        raise KitError(f"Cannot trace {source.path}: it {fault}.")
    return found[0]


def _require_traceable(route: str) -> None:
    if chosen(route) == [EAGER]:
        raise KitError(f"Eager has no stages to trace. Choose from: {', '.join(ROUTES)}.")


def _trace_file(source: Source, route: str | None, gradients: bool) -> Iterator[Trace]:
    with quietly(), loader.loaded(source) as (call, own_route):
        yield _traced(call, None, route or own_route or "inductor", gradients)


def _traced(call: Call, options: Mapping[str, Any] | None, name: str, gradients: bool) -> Trace:
    call = configured(call, options, thorough=False, own_backend=False)
    reference = Reference(replace(call, gradients=gradients or call.gradients))
    route = ROUTES[name]
    route = replace(route, caches=False) if isinstance(route, Compiled) else route
    route.run(reference)  # so that what PyTorch imports and registers on first use is not mapped
    with covering(exporting=isinstance(route, Exported), lines=True) as coverage:
        outcome = route.run(reference)
    found = line_map.by_line(coverage, ordinary.shares(route))
    lines = {Origin(*line).quoted if line else WHOLE: found[line] for line in found}
    raised = next((each.raised for each in outcome.calls if each.raised), None)
    return Trace(name, lines, Path(torch.__path__[0]), raised)
