"""Name the first stage of a route that is wrong, by running the stages before it alone."""

from dataclasses import dataclass, replace

import torch

from kitlib.compare.findings import Finding, judge
from kitlib.compare.onnx_runtime import comparable
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled, Exported, Route
from kitlib.programs.calls import each_call
from kitlib.programs.exports import Flat, flat_inputs
from kitlib.programs.outcomes import Outcome, describe

SECONDS = 120  # for each search, which compiles a large model a dozen times
DYNAMO, INDUCTOR, CACHE, TRACER = "Dynamo", "Inductor", "the graph cache", "torch.jit.trace"
# Each backend of the ladder, the stage that it adds, and the parts of PyTorch that make that up.
_LADDER = {
    "eager": (DYNAMO, ("Dynamo", "symbolic sizes")),
    "aot_eager": ("AOTAutograd", ("AOTAutograd", "symbolic sizes")),
    "aot_eager_decomp_partition": ("decompositions", ("decompositions", "AOTAutograd")),
    "inductor": (
        INDUCTOR,
        ("passes", "lowering", "scheduler", "code generation", "symbolic sizes"),
    ),
}
_CAPTURE = ("export", "decompositions", "meta functions", "AOTAutograd")


@dataclass(frozen=True)
class Stage:
    name: str
    route: Route  # the shortest one that is still wrong
    parts: tuple[str, ...] = ()  # as `Function.stage` names them; none if it is not PyTorch's


def wrong_stage(reference: Reference, route: Route, failure: Finding) -> Stage:
    if route == route.with_kit():
        stock = Compiled("inductor") if isinstance(route, Compiled) else replace(route, kit=False)
        if not judge(reference, stock).repeats(failure):
            return Stage("the kit's passes", route)
        route = stock
    if isinstance(route, Exported):
        return _export_stage(reference, route, failure)
    stage = _compile_stage(reference, route, failure)
    has_cache = stage.route == route and reference.eager.later and not reference.call.only_repeats
    if has_cache and not judge(reference, replace(route, caches=False)).repeats(failure):
        return Stage(CACHE, route, ("caches",))
    return stage


def _compile_stage(reference: Reference, route: Compiled, failure: Finding) -> Stage:
    """Go down the ladder, since Inductor is the likeliest and one compile then settles it."""
    backend = route.backend
    if backend == "inductor":
        backend = reference.call.options.get("backend") or backend
    rungs = list(_LADDER)
    if backend in rungs:
        rungs = rungs[: rungs.index(backend)]
        stage = Stage(_LADDER[backend][0], route, _LADDER[backend][1])
    else:  # somebody's own, which may use nothing of PyTorch's but Dynamo
        rungs = rungs[:1]
        stage = Stage(f"the backend {getattr(backend, '__name__', backend)}", route)
    for rung in reversed(rungs):
        if not judge(reference, shorter := Compiled(rung, caches=False)).repeats(failure):
            break
        stage = Stage(_LADDER[rung][0], shorter, _LADDER[rung][1])
    return stage


def _export_stage(reference: Reference, route: Exported, failure: Finding) -> Stage:
    can_capture = route.dynamo or hasattr(torch.jit, "trace")  # torch 2.16 has no public tracer
    capture = Stage("torch.export" if route.dynamo else TRACER, route, _CAPTURE)
    try:
        if can_capture and not _capture_is_right(reference, route):
            return capture
    except Exception as error:
        if Finding("error", describe(error)).repeats(failure):
            return capture
        name = f"unknown: {capture.name} could not be tried alone ({describe(error)})"
        return Stage(name, route, (*_CAPTURE, "translation"))
    plain = replace(route, optimize_runtime=False)
    if not judge(reference, plain).failed:
        return Stage("ONNX Runtime's graph optimizer", route)
    if route.dynamo and not judge(reference, replace(plain, optimize_model=False)).failed:
        return Stage("the exporter's graph optimizer", route, ("ONNX optimizer",))
    name = f"{'' if can_capture else 'tracing, '}the translation to ONNX, or ONNX Runtime's kernel"
    return Stage(name, route, ("translation",))


def _capture_is_right(reference: Reference, route: Exported) -> bool:
    """Does the graph that the exporter starts from, run by PyTorch, agree with eager?"""
    if reference.eager.raised:
        return True  # a captured graph runs eager's own kernels, and their checks
    expected = comparable(reference.eager)
    with each_call(reference.call) as steps:
        own = next(steps)
        model, inputs = Flat(own, reference.eager), tuple(flat_inputs(own).values())
        fresh = flat_inputs(own).values()
        if route.dynamo:
            captured = torch.export.export(model, inputs).run_decompositions({}).module()
        else:
            captured = torch.jit.trace(model, inputs, check_trace=False)
        outputs = [output.detach() for output in captured(*fresh)]
    actual = Outcome(dict(zip(expected.outputs, outputs, strict=False)))
    return not reference.differences(actual, expected)
