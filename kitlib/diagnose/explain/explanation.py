"""Say why a route fails: whether the kit cures it, and its stage, lines, suspects and lesson."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

from kitlib.compare.findings import Finding, judge
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled, Exported, Route
from kitlib.diagnose.explain import lessons, stages, suspects, user_lines
from kitlib.diagnose.explain.eager_suspects import blame_eager
from kitlib.diagnose.shrinker import trials
from kitlib.diagnose.shrinker.fewer_calls import needed_calls
from kitlib.diagnose.shrinker.origins import Origin
from kitlib.diagnose.shrinker.search import Search
from kitlib.errors import why_unavailable
from kitlib.programs.outcomes import describe

_SMALL, _LARGE = 8, 64  # operators


def explained(reference: Reference, route: Route, failure: Finding) -> Iterator[Finding]:
    """The failure with more and more explanation. Whatever goes wrong here, the verdict stands."""
    return guarded(_explained(reference, route, failure), failure)


def explained_eager(reference: Reference, failure: Finding) -> Iterator[Finding]:
    """The same for eager itself, which has no stages."""
    return guarded(_explained_eager(reference, failure), failure)


def guarded(steps: Iterator[Finding], found: Finding) -> Iterator[Finding]:
    """The steps of an explanation. An error among them only adds a remark to the stage."""
    try:
        for found in steps:
            yield found
    except Exception as error:
        reason = why_unavailable(error) or f"the search failed with {describe(error)}"
        yield replace(
            found, stage=f"{found.stage} ({reason})" if found.stage else f"unknown: {reason}"
        )


def _explained(reference: Reference, route: Route, failure: Finding) -> Iterator[Finding]:
    reference = needed_calls(reference, route, failure, stages.SECONDS)
    if route != route.with_kit():
        verdict = judge(reference, route.with_kit()).verdict
        failure = replace(failure, cured=None if verdict == "skipped" else verdict == "ok")
        yield failure
    stage = stages.wrong_stage(reference, route, failure)
    yield (failure := replace(failure, stage=stage.name))
    part, blame, lines = reference, None, failure.lines
    # Dynamo's faults lie in the Python, which a program of operators alone has lost.
    if stage.name != stages.DYNAMO and not lines and (search := _search(reference, stage, failure)):
        if stage.name == stages.INDUCTOR and _SMALL < len(search.program.steps) <= _LARGE:
            blame = suspects.blame_a_pattern(reference, stage, failure)
        if blame and blame.lines:
            lines = user_lines.listed(Origin(*line) for line in blame.lines)
        else:
            part, lines = _failing_part(reference, stage.route, failure, search)
        yield (failure := replace(failure, lines=lines))
    blame = blame or suspects.blame(part, stage, failure, find_lines=not lines)
    if not lines and isinstance(stage.route, Compiled):
        lines = user_lines.with_submodule(reference, stage.route, blame.lines)
    yield (failure := replace(failure, stage=blame.stage, lines=lines, source=blame.source))
    exported = isinstance(route, Exported)
    among = () if exported else blame.operators  # for an export, the first suspect is a guess
    related = lessons.related(part.call, exported=exported, stage=blame.stage, among=among)
    yield replace(failure, lessons=related)


def _explained_eager(reference: Reference, failure: Finding) -> Iterator[Finding]:
    yield (failure := replace(failure, lessons=lessons.related(reference.call, exported=False)))
    yield replace(failure, source=blame_eager(reference))


def _search(reference: Reference, stage: stages.WrongStage, failure: Finding) -> Search | None:
    call, last = reference.call, reference.eager.calls[-1]
    test = functools.partial(trials.in_process, stage.route, call.gradients, last)
    with contextlib.suppress(RuntimeError):  # the recorder cannot copy every kind of tensor
        return Search(call, failure, test, stages.SECONDS)
    return None


def _failing_part(
    reference: Reference, route: Route, failure: Finding, search: Search
) -> tuple[Reference, tuple[str, ...]]:
    """The experiments compile a dozen times, and each operator less is a few suspects less."""
    count, lines = len(search.program.steps), user_lines.lines_of(search.program)
    is_export = isinstance(route, Exported)
    if is_export and count <= _SMALL and len(lines) == 1:
        return reference, lines  # an export is slow, and could find no other
    with contextlib.suppress(RuntimeError):  # nor can it cut every kind
        if search.begin():
            cuts = search.cut_steps()
            while len(search.program.steps) > _SMALL and next(cuts, None):
                pass
            user_lines.cut_lines(search)
            if len(search.program.steps) < count:
                reference = Reference(trials.as_call(search.program, reference.call.gradients))
            return reference, user_lines.lines_of(search.program)
    return reference, user_lines.where_it_shows(reference, failure, search) if is_export else ()
