"""Name the first stage of a route that is wrong, by running the stages before it alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from kitlib import catalog
from kitlib.compare.findings import Finding, judge
from kitlib.compare.onnx_runtime import comparable
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled, Exported, Route
from kitlib.internals.source.functions import CAPTURE_PARTS, PARTS_OF_STAGE
from kitlib.programs.calls import each_call
from kitlib.programs.exports import Flat, flat_inputs
from kitlib.programs.outcomes import Outcome, describe

SECONDS = 120  # for each search, which compiles a large model a dozen times
DYNAMO, AUTOGRAD, DECOMPOSITIONS, INDUCTOR = (rung.stage for rung in catalog.LADDER.values())
CACHE, TRACER = "the graph cache", "torch.jit.trace"
ONNX_OPTIMIZER = "the exporter's graph optimizer"


@dataclass(frozen=True)
class WrongStage:
    name: str
    route: Route  # the shortest one that is still wrong
    parts: tuple[str, ...] = ()  # as `Function.part` names them; none if it is not PyTorch's


def wrong_stage(reference: Reference, route: Route, failure: Finding) -> WrongStage:
    if isinstance(route, Exported) and not route.onnx:
        return WrongStage("torch.export", route, CAPTURE_PARTS)
    if route == route.with_kit():
        stock = Compiled("inductor") if isinstance(route, Compiled) else replace(route, kit=False)
        if not judge(reference, stock).repeats(failure):
            return WrongStage("the kit's passes", route)
        route = stock
    if isinstance(route, Exported):
        return _export_stage(reference, route, failure)
    stage = compile_stage(reference, route, failure)
    has_cache = stage.route == route and reference.eager.later and not reference.call.only_repeats
    if has_cache and not judge(reference, replace(route, caches=False)).repeats(failure):
        return WrongStage(CACHE, route, ("caches",))
    return stage


def compile_stage(
    reference: Reference,
    route: Compiled,
    failure: Finding,
    judge: Callable[[Reference, Route], Finding] = judge,
) -> WrongStage:
    def shortened(name: str) -> Compiled:
        return Compiled(catalog.LADDER[name].backend, caches=False)

    def shows_the_failure(name: str) -> bool:
        return judge(reference, shortened(name)).repeats(failure)

    backend = route.backend
    if backend == "inductor":
        backend = reference.call.options.get("backend") or backend
    given = next((name for name, rung in catalog.LADDER.items() if rung.backend == backend), None)
    if given:
        first = catalog.first_wrong_route(given, shows_the_failure)
        # The rung below Inductor takes writes to inputs out of the graph. The next one keeps them
        # in, as Inductor does, so it can be wrong although the longer one is right.
        writes = any(call.after for call in reference.eager.calls)
        if first == "inductor" and writes and shows_the_failure("aot_eager"):
            first = catalog.first_wrong_route("aot_eager", shows_the_failure)
    elif shows_the_failure("dynamo"):  # somebody's own backend may use nothing else of PyTorch's
        first = "dynamo"
    else:
        return WrongStage(f"the backend {getattr(backend, '__name__', backend)}", route)
    stage = catalog.LADDER[first].stage
    return WrongStage(stage, route if first == given else shortened(first), PARTS_OF_STAGE[stage])


def _export_stage(reference: Reference, route: Exported, failure: Finding) -> WrongStage:
    can_capture = route.dynamo or hasattr(torch.jit, "trace")  # torch 2.16 has no public tracer
    capture = WrongStage("torch.export" if route.dynamo else TRACER, route, CAPTURE_PARTS)
    try:
        if can_capture and not _capture_is_right(reference, route):
            return capture
    except Exception as error:
        if Finding("error", describe(error)).repeats(failure):
            return capture
        name = f"unknown: {capture.name} could not be tried alone ({describe(error)})"
        return WrongStage(name, route, (*CAPTURE_PARTS, "translation"))
    plain = replace(route, optimize_runtime=False)
    if not judge(reference, plain).failed:
        return WrongStage("ONNX Runtime's graph optimizer", route)
    if route.dynamo and not judge(reference, replace(plain, optimize_model=False)).failed:
        return WrongStage(ONNX_OPTIMIZER, route, ("ONNX optimizer",))
    name = "the translation to ONNX, or ONNX Runtime's kernel"
    return WrongStage(name if can_capture else f"tracing, {name}", route, ("translation",))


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
