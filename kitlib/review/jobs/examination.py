"""Run samples on their routes, and note how each fares."""

import contextlib
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kitlib.compare.differences import measured
from kitlib.compare.findings import Finding, judge
from kitlib.compare.operators import operators_run
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import ROUTES, Exported
from kitlib.diagnose.explain.explanation import explained
from kitlib.diagnose.source.coverage import covering
from kitlib.errors import NO_COMPILER, KitError, Unavailable
from kitlib.internals import costs
from kitlib.internals.caches import fresh_compile
from kitlib.internals.source import hooks
from kitlib.paths import digest
from kitlib.programs.calls import each_call
from kitlib.programs.compilers import compiler
from kitlib.programs.exports import export
from kitlib.programs.files.samples import LADDER, META, Sample, Symptom
from kitlib.review.jobs import meta_device, probes
from kitlib.review.jobs.eager import contents, loaded
from kitlib.review.seen import Look, Seen, Watch

_BATCH = 16  # programs whose C++ is built together. With more, a failure would be found late.
_MOST_BUILDS = 3  # for a program of many graphs; it then builds the rest itself
_MOST_ELEMENTS = 4096  # that are noted as wrong, of each tensor


def examine(samples: list[Sample], watch: Watch, look: Look) -> Iterator[Any]:
    """Yields a sample's position as it begins, None before a build, and (position, Seen)."""
    builds_cpp = look == Look.VERDICT and any(each.route == "inductor" for each in samples)
    batch = costs.Batch() if builds_cpp else None
    with quietly():
        probes.install(watch)
        for start in range(0, len(samples), _BATCH):
            waiting = list(range(len(samples))[start : start + _BATCH])
            for builds in range(_MOST_BUILDS + 1):
                for at in list(waiting):
                    yield at
                    # A program whose kernel is not built yet waits for the next build.
                    with contextlib.suppress(costs.NotBuilt), contextlib.ExitStack() as stack:
                        if batch and builds < _MOST_BUILDS:
                            stack.enter_context(batch.gathering())
                        seen = _seen(samples[at], look)
                        waiting.remove(at)
                        yield at, seen
                if batch and waiting:
                    yield None
                    batch.build()


def _seen(sample: Sample, look: Look) -> Seen:
    try:
        reference = Reference(loaded(sample))
    except KitError as error:
        return Seen(skipped=str(error))
    if look == Look.MAP:
        with covering(exporting=isinstance(ROUTES.get(sample.route), Exported)) as coverage:
            _run_without_building(reference, sample.route)
        return Seen(functions=frozenset(each.key for each in coverage.functions))
    with probes.listening() as heard:
        if look == Look.SURVEY:
            _run_without_building(reference, sample.route)
        seen = Seen() if look == Look.SURVEY else _verdict(reference, sample.route)
    return replace(seen, **heard)


def _verdict(reference: Reference, route: str) -> Seen:
    counting: Any = costs.counting() if route in LADDER else contextlib.nullcontext({})
    with counting as counts:
        finding = _judged(reference, route)
    if finding.reason == NO_COMPILER:
        raise Unavailable(NO_COMPILER)
    calls = reference.eager.calls
    eager = [
        (bool(each.raised), each.aliases, [contents(x) for x in measured(each).values()])
        for each in calls
    ]
    names = operators_run(reference.call, lambda function, *_: str(function).split(".")[1:2])
    return Seen(
        symptom=Symptom.of(finding) if finding.failed else None,
        skipped=finding.reason if finding.verdict == "skipped" else None,
        eager=digest(eager),
        wrong=frozenset(
            (each.where, at)
            for each in finding.differences
            if each.wrong is not None
            for at in each.wrong.flatten().nonzero()[:_MOST_ELEMENTS, 0].tolist()
        ),
        costs=counts,
        operators=frozenset(each.strip("_") for name in names for each in name),
        calls=len(calls),
        eager_raises=next((each.raised.partition(":")[0] for each in calls if each.raised), None),
        has_effects=any(each.after or each.state for each in calls),
        draws=any(each.drew for each in calls),
        traceback=_traceback(reference, route) if finding.verdict == "error" else "",
    )


def _run_without_building(reference: Reference, route: str) -> None:
    """Which of the compiler's code runs does not depend on what its kernels compute."""
    with contextlib.suppress(Unavailable), contextlib.ExitStack() as stack:
        if route == "inductor":
            stack.enter_context(hooks.without_building())
        if route == META:
            _judged(reference, META)
        else:
            ROUTES[route].run(reference)


def _judged(reference: Reference, route: str) -> Finding:
    if route == META:
        return meta_device.judge_on_meta(reference.call)
    return judge(reference, ROUTES[route])


def _traceback(reference: Reference, name: str) -> str:
    """A finding keeps only an error's message, so meet the error again."""
    call, route = reference.call, ROUTES.get(name)
    try:
        if route is None:
            raise meta_device.run_on(call, META)[0] or KitError()
        if isinstance(route, Exported) and not route.onnx:
            return ""  # its message has to do
        if isinstance(route, Exported):
            with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
                export(call, reference.eager, f"{folder}/model.onnx", dynamo=route.dynamo)
        else:
            with fresh_compile(), each_call(call) as steps:
                for step in steps:
                    compiler(route.backend, call.options)(step.fn)(*step.args, **step.kwargs)
    except Exception as error:
        return "".join(traceback.format_exception(error))
    return ""


def suspects(sample: Sample) -> Iterator[list[dict[str, Any]]]:
    with quietly():
        reference, route = Reference(loaded(sample)), ROUTES[sample.route]
        *_, finding = explained(reference, route, judge(reference, route))
    yield [dict(each) for each in finding.source]
