"""What drills do in a child: run scripts, with a mistake swapped in or without."""

import contextlib
import io
import sys
import traceback
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import torch

from kitlib.diagnose.source.coverage import covering_lines
from kitlib.errors import Unavailable, why_unavailable
from kitlib.internals import costs
from kitlib.internals.caches import fresh_compile
from kitlib.paths import digest
from kitlib.process import live_code
from kitlib.workshop.drills.stages import DECOMPOSED, INDUCTOR, META, ONNX
from kitlib.workshop.drills.symptoms import SymptomScript
from kitlib.workshop.drills.trials import Showing

_MOST_BUILDS = 2  # a forward and a backward graph. A program with more builds the rest itself.


def try_each(
    symptoms: list[SymptomScript],
    swap: tuple[str, bytes] | None,
    watched: Collection[str],
    stop: bool,
) -> Iterator[list[Showing]]:
    """How each fares. With `stop`, the list ends at the first that is not right."""
    if swap and not live_code.take_in(*swap):
        yield []
        return
    # A batch builds the C++ of many programs as one file, which is ten times as quick.
    batch = costs.Batch() if sum(each.backend == INDUCTOR for each in symptoms) > 1 else None
    yield _until_one_fails(symptoms, batch) if stop else _all(symptoms, batch, watched)


def _until_one_fails(symptoms: list[SymptomScript], batch: costs.Batch | None) -> list[Showing]:
    found = []
    for symptom in symptoms:
        found += _all([symptom], batch)
        if found[-1].is_wrong and not _repeats(symptom, batch, found[-1]):
            found[-1] = Showing(error="its result changes from run to run")
        if not found[-1].is_right:
            break
    return found


def _repeats(symptom: SymptomScript, batch: costs.Batch | None, first: Showing) -> bool:
    """A result that comes from stray memory changes once that memory does."""
    if symptom.backend != INDUCTOR:
        return True
    litter = [torch.full([size], 77.0) for size in range(1, 300) for _ in range(4)]
    del litter[::2]
    return _all([symptom], batch)[0].actual == first.actual


def _all(
    symptoms: list[SymptomScript], batch: costs.Batch | None, watched: Collection[str] = ()
) -> list[Showing]:
    found: dict[int, Showing] = {}
    for builds in range(_MOST_BUILDS + 1):
        for at, symptom in enumerate(symptoms):
            if at not in found:
                with contextlib.suppress(costs.NotBuilt), contextlib.ExitStack() as stack:
                    if batch and builds < _MOST_BUILDS:
                        stack.enter_context(batch.gathering())
                    found[at] = _run(symptom, watched)
        if batch and len(found) < len(symptoms):
            batch.build()
    return [found[at] for at in range(len(symptoms))]


def _run(symptom: SymptomScript, watched: Collection[str]) -> Showing:
    names: dict[str, Any] = {"__name__": "__main__"}
    error, counts = None, {}
    lines: Collection[tuple[str, int]] = ()
    sys.argv[1:] = []
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        if symptom.backend not in (META, ONNX, DECOMPOSED):
            stack.enter_context(fresh_compile())
            counts = stack.enter_context(costs.counting())
        if watched:
            lines = stack.enter_context(covering_lines(watched))
        try:
            exec(compile(symptom.script(), "<program>", "exec"), names)
        except Exception as raised:
            error = raised
    if reason := why_unavailable(error):
        raise Unavailable(reason)
    if "actual" not in names:
        text = "".join(traceback.format_exception_only(error)).strip().split("\n")[0]
        return Showing(error=text[:300], traceback="".join(traceback.format_exception(error)))
    expected, actual = names["expected"], names["actual"]
    results = (actual[0], expected[0]) if symptom.has_two_parts else (actual, expected)
    return Showing(
        is_wrong=error is not None,
        starts_right=symptom.has_two_parts and _agree(*results),
        shows_in_a_model=not _agree(_flat(results[0]), _flat(results[1])),
        expected=digest(_contents(expected)),
        actual=digest(_contents(actual)),
        costs=counts,
        lines=frozenset(lines),
    )


def _flat(result: Any) -> Any:
    """What is left of a branch's result once a model has joined it to the others."""
    if isinstance(result, torch.Tensor):
        return result.flatten().float().nan_to_num(0, 50, -50).clamp(-50, 50)
    return result[0].numel()


def _agree(actual: Any, expected: Any) -> bool:
    if not isinstance(actual, torch.Tensor):
        return actual == expected
    try:
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True)
    except AssertionError:
        return False
    return True


def _contents(result: Any) -> Any:
    if isinstance(result, torch.Tensor):
        return result.dtype, result.tolist()
    return [_contents(each) for each in result] if type(result) is tuple else result
