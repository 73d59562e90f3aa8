"""Try one candidate program on a route."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from kitlib.compare.findings import Finding, judge
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Exported, Route
from kitlib.diagnose.servers import python_for
from kitlib.diagnose.shrinker import inputs, source
from kitlib.diagnose.shrinker.program import Program
from kitlib.errors import KitError
from kitlib.paths import digest
from kitlib.process import isolated
from kitlib.programs.calls import Call
from kitlib.programs.devices import without_autocast
from kitlib.programs.files import cases
from kitlib.programs.outcomes import Outcome


def as_call(program: Program, gradients: bool) -> Call:
    """Run the very text that the script will hold."""
    text = f"import torch\nimport torch.nn.functional as F\n{source.function(program)}\n"
    fn = cases.as_module(text, f"<shrunk {digest(text)}>").fn
    each = [_arguments(call) for call in program.calls]
    given: Any = each if program.earlier else None
    if program.autocast:
        given = functools.partial(_under_autocast, *program.autocast, each)
    return Call(fn, each[0], {}, gradients, program.strides, program.signs, program.options, given)


def _arguments(program: Program) -> tuple[Any, ...]:
    stored = {name: program.values[name].tensor.clone() for name in inputs.stored(program)}
    args: list[Any] = []
    for name in program.inputs:
        value = program.values[name]
        buffer, geometry = value.view_of or (name, None)
        tensor = stored[buffer].as_strided(*geometry) if geometry else stored[buffer]
        is_number = value.number is not None
        args.append(value.number if is_number else tensor.requires_grad_(value.requires_grad))
    return tuple(args)


def _under_autocast(device: str, dtype: torch.dtype, calls: list[Any]) -> Iterator[Any]:
    with torch.autocast(device, dtype):
        yield from calls


def in_process(route: Route, gradients: bool, original: Outcome, program: Program) -> Finding:
    # The script has only the autocast that the program says, and not the caller's.
    with without_autocast(value.tensor for value in program.values.values()):
        return _judged(route, gradients, original, program)


def _judged(route: Route, gradients: bool, original: Outcome, program: Program) -> Finding:
    try:
        reference = Reference(as_call(program, gradients))
    except KitError as error:
        return Finding("skipped", str(error))
    if bool(reference.eager.calls[-1].raised) != bool(original.raised):
        return Finding("skipped", "the cut changed whether eager raises")
    is_onnx = isinstance(route, Exported) and route.onnx
    if is_onnx and reference.eager.after and not original.after:
        return Finding("skipped", "the cut added a write to an input, which ONNX cannot express")
    return judge(reference, route)


def in_subprocess(route: Route, gradients: bool, timeout: float, program: Program) -> Finding:
    used = [
        replace(call, values={x: call.values[x] for x in [*call.inputs, *inputs.stored(call)]})
        for call in program.calls
    ]
    job = (route, gradients, Program.of_calls(used), torch.get_num_threads())
    steps, fault = isolated(_job, *job, timeout=timeout, python=python_for(None))
    if fault and len(steps) == 1:
        return Finding("error", f"it {fault}", crashed=True)
    return steps[-1] if steps else Finding("skipped", f"eager {fault}")


def _job(route: Route, gradients: bool, program: Program, threads: int) -> Iterator[Finding]:
    torch.set_num_threads(threads)  # an error aborts only in a threaded loop
    with quietly():
        reference = Reference(as_call(program, gradients))
        yield Finding("skipped", "only eager has run")
        yield judge(reference, route)
