"""Find the lines of the user's code that a failure belongs to."""

import ast
import bisect
import contextlib
import inspect
import itertools
import linecache
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from kitlib.compare.findings import Finding, judge
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled
from kitlib.diagnose.explain.experiments import Experiments, did
from kitlib.diagnose.shrinker.origins import Origin, submodules
from kitlib.diagnose.shrinker.program import Program, Step, without
from kitlib.diagnose.shrinker.recorder import record
from kitlib.diagnose.shrinker.search import Search
from kitlib.diagnose.source.ranking import Evidence
from kitlib.diagnose.source.weights import Discount, Strength
from kitlib.internals.source.functions import Function
from kitlib.internals.source.tasks import Line, Task
from kitlib.programs.calls import private_copy

MOST_LINES = 5
_WHOLE = (ast.For, ast.While, ast.Try, ast.With, ast.Assign, ast.AugAssign, ast.Expr, ast.Return)
_TAP = "kitlib_output_"
_IN_PYTHON = "and the failure goes if Python runs that line instead"
_WITH_A_BREAK = "and the failure goes with a graph break after that line"


def lines_of(program: Program) -> tuple[str, ...]:
    return listed(step.origin for step in program.steps)


def listed(origins: Iterable[Origin]) -> tuple[str, ...]:
    lines = list(dict.fromkeys(origin.quoted for origin in origins if str(origin)))
    rest = len(lines) - MOST_LINES
    if rest > 0:
        return (*lines[:MOST_LINES], f"and {rest} more lines")
    return tuple(lines)


def cut_lines(search: Search) -> None:
    """Take out each line of source whose operators the failure does not need."""
    for origin in dict.fromkeys(step.origin for step in search.program.steps):
        runs = itertools.groupby(enumerate(search.program.steps), lambda x: x[1].origin)
        spans = [[index for index, _ in run] for key, run in runs if key == origin]
        search.take_first(search.program.without(span[0], span[-1] + 1) for span in spans)


def allowing_graph_breaks(reference: Reference) -> Reference:
    call = reference.call
    if "fullgraph" not in call.options:
        return reference
    return Reference(replace(call, options=without(call.options, "fullgraph")))


def needed_lines(runs: Experiments, blames_dynamo: bool) -> list[Task]:
    """The line at which the failure shows, after any earlier one that gave Dynamo a wrong fact."""
    reference = allowing_graph_breaks(runs.reference)
    lines = runs.tasks("bytecode")
    if not lines:
        return []
    lines, gone = _as_few_as_fail(runs, reference, lines)
    strength = Strength.LAST_LINE_IN_DYNAMO if blames_dynamo else Strength.LAST_LINE_ELSEWHERE
    block = _block_ending_at(lines)
    earlier = lines[: -len(block)]
    _weigh(runs, block, earlier, strength, _IN_PYTHON)
    indirect = strength * Discount.INDIRECT
    after = f"runs only once Dynamo has {did(lines[-1])}, {_IN_PYTHON}"
    runs.evidence += [
        Evidence(indirect, gone - runs.ran_for(block), after),
        # An earlier line may have left a wrong fact behind, which only this one uses.
        Evidence(indirect, runs.ran_for(lines[:-1]), runs.did, is_guess=True),
    ]
    if not blames_dynamo or not (origin := _carried_over(runs, reference, lines)):
        return lines[-1:]
    start = lines.index(origin[0])
    _weigh(runs, origin, lines[:start], Strength.LINE_CARRIED_OVER, _WITH_A_BREAK)
    # The statement may only make an object, which a later one then gets wrong.
    carried = _variables(origin) & _variables(block)
    between = [task for task in earlier[start + len(origin) :] if task.variables & carried]
    if between:
        _weigh(runs, between, lines[:start] + origin, Strength.LINE_CARRIED_OVER, _WITH_A_BREAK)
    return [origin[0], *between, lines[-1]]


def _variables(lines: list[Task]) -> set[str]:
    return {name for task in lines for name in task.variables}


def _as_few_as_fail(
    runs: Experiments, reference: Reference, lines: list[Task]
) -> tuple[list[Task], set[Function]]:
    """Let Dynamo trace only its first few lines, and Python run the rest.

    Returns the lines up to the one that is too many, and what does not run without that one.
    """
    right, wrong, gone = 0, len(lines), set[Function]()
    while wrong - right > 1:
        middle = (right + wrong) // 2
        finding, coverage = runs.run([task.switch for task in lines[middle:]], reference)
        if finding.repeats(runs.failure):
            wrong = middle
            runs.clear_all_but(coverage)
        else:
            right, gone = middle, runs.coverage.functions.keys() - coverage.functions.keys()
    return lines[:wrong], gone


def _carried_over(runs: Experiments, reference: Reference, lines: list[Task]) -> list[Task]:
    """The statement whose result Dynamo must remember for the last line to go wrong, if any.

    At a graph break Dynamo builds the real objects and looks at them afresh, so it forgets what
    it had wrong. The first break that ends the failure comes straight after that statement.
    """
    starts = [at for at, task in enumerate(lines) if task.can_break]

    def cures(start: int) -> bool:
        return runs.cure([("graph break", lines[start].name)], reference) is not None

    if len(starts) < 2 or not cures(starts[-1]):
        return []
    first = bisect.bisect_left(starts[:-1], True, key=cures)
    return lines[starts[first - 1] : starts[first]] if first else []


def _weigh(
    runs: Experiments, block: list[Task], earlier: list[Task], strength: float, ending: str
) -> None:
    """Evidence against what ran for these lines, and more against what ran for none before."""

    def why(function: Function) -> str:
        task = next(task for task in reversed(block) if function in runs.coverage.tasks[task])
        return f"ran while Dynamo {did(task)}, {ending}"

    own = runs.ran_for(block)
    runs.evidence += [
        Evidence(strength, own, why),
        Evidence(strength * Discount.INDIRECT, own - runs.ran_for(earlier), why),
    ]


def _block_ending_at(lines: list[Task]) -> list[Task]:
    """Dynamo cannot stop inside a statement such as a loop, so all of that is one step."""
    file, number = lines[-1].lines[0]
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # a notebook's cell may hold magics
        nodes = []
    spans = [range(x.lineno, (x.end_lineno or 0) + 1) for x in nodes if isinstance(x, _WHOLE)]
    span = max((x for x in spans if number in x), key=len, default=[number])
    inside = (i for i, x in enumerate(lines) if x.lines[0][0] == file and x.lines[0][1] in span)
    return lines[next(inside) :]


def guilty_lines(runs: Experiments, needed: list[Task], handled: list[Task]) -> tuple[Line, ...]:
    """The lines that the failure needs, with that of the first suspect, if it is an earlier one."""
    traced = runs.tasks("bytecode")
    traced = traced[: traced.index(needed[-1]) + 1]
    lines = {line for task in handled for line in task.lines}
    own = [task for task in traced if task.lines[0] in lines][-1:]
    if own and own[0] in _block_ending_at(traced):
        needed = needed[:-1]
    return tuple(dict.fromkeys(task.lines[0] for task in [*needed, *own]))


def with_submodule(
    reference: Reference, route: Compiled, lines: tuple[Line, ...]
) -> tuple[str, ...]:
    """The lines as they are shown, and that of the first submodule whose result is wrong."""
    shown = {line: Origin(*line).quoted for line in lines}
    with contextlib.suppress(RuntimeError):  # the recorder cannot copy every kind of tensor
        if step := _first_wrong_submodule(reference, route):
            note = "the first submodule whose result is wrong"
            shown[step.origin.file, step.origin.line] = f"{step.origin.quoted} ({note})"
    return tuple(shown.values())


def where_it_shows(reference: Reference, failure: Finding, search: Search) -> tuple[str, ...]:
    """For an export that the operators alone do not repeat."""
    steps = search.program.steps
    wrong = search.wrong_tensors(failure)
    for step in reversed(steps):
        if set(wrong) & {*step.results, *(step.reads[:1] if step.writes else ())}:
            return (f"{step.origin.quoted} (where the wrong result is made)",)
    entry = inspect.unwrap(getattr(reference.call.fn, "forward", reference.call.fn))
    if code := getattr(entry, "__code__", None):
        return (f"{Origin(code.co_filename, code.co_firstlineno).quoted} (somewhere in it)",)
    return ()


def _first_wrong_submodule(reference: Reference, route: Compiled) -> Step | None:
    """Each submodule keeps its result as an attribute, which is then compared like any state."""
    with private_copy(reference.call) as own:
        named = [(name, module) for name, module in submodules(own) if name]
        for index, (_, module) in enumerate(named):
            module.register_forward_hook(_keeping(f"{_TAP}{index}"))
        differences = judge(Reference(own), route).differences if named else ()
    steps = record(reference.call)[0].steps if differences else ()
    taps = (re.search(rf"{_TAP}(\d+)", difference.where) for difference in differences)
    last_steps = [
        max((i for i, x in enumerate(steps) if f"{x.origin.module}.".startswith(name)), default=-1)
        for name in (f"{named[int(tap[1])][0]}." for tap in taps if tap)
    ]
    return next((steps[index] for index in sorted(last_steps) if index >= 0), None)


def _keeping(attribute: str) -> Any:
    def keep(module: torch.nn.Module, args: Any, output: Any) -> None:
        first = output[0] if isinstance(output, tuple) and output else output
        if isinstance(first, torch.Tensor):
            setattr(module, attribute, first.detach().clone())

    return keep
