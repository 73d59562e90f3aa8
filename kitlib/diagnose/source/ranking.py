"""Weigh the evidence against each function that ran for a failing program.

A function starts with a weight: more if it is rare, long, registered for one of the program's
operators, or names something that the program names. Each piece of evidence then shares its
strength among the functions that it points at, by those weights. So narrow evidence counts for
more than broad, and a function's sentence is that of the evidence which gave it the most.
"""

import collections
import dis
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from types import CodeType

from kitlib.diagnose.source.coverage import Coverage
from kitlib.diagnose.source.ordinary import Shares
from kitlib.internals.source.functions import Function
from kitlib.internals.source.handlers import registered_operators
from kitlib.internals.source.tasks import Task

MOST_SUSPECTS = 5
_NEGLIGIBLE = 0.01  # of the first suspect's score
_CLEARED = 0.1  # the failure came again in a run without the function
_OTHER_STAGE, _PLUMBING = 0.15, 0.03
_HANDLER, _NAMED, _CHECK = 4.0, 3.0, 3.0
_RARE_BRANCH = 0.5  # a usual function on a path that no ordinary program takes; a rare one has 1
_INTERPRETER = 0.4  # Dynamo's bytecode loop runs for each line, and hands the work on
_SHORT, _LONG = 9, 80  # lines: no handler counts as shorter, and no function as longer
_SHAPES_ONLY = ("bytecode", "tracing", "")  # the tasks in which operators run as meta functions
_OPTIONAL = ("pass", "pattern", "fusion")  # most faults in these are a check that lets too much by
# Evidence that points only at unlikely functions keeps most of its strength to itself.
_DOUBT = 5.0


@dataclass(frozen=True)
class Evidence:
    strength: float
    functions: Mapping[Function, float] | Collection[Function]  # perhaps with a factor for each
    why: str | Callable[[Function], str]
    is_guess: bool = False  # no experiment or traceback is behind it

    def against(self, function: Function) -> str:
        why = self.why if isinstance(self.why, str) else self.why(function)
        return f"a guess: {why}" if self.is_guess else why


def weights(coverage: Coverage, ordinary: Shares, stages: Collection[str]) -> dict[Function, float]:
    """How likely each function is to be at fault, before any experiment. `stages` are wrong."""
    found: dict[Function, float] = {}
    for task, functions in coverage.tasks.items():
        handlers = handlers_of(task, coverage)
        words = task.words | {name.rpartition(".")[2].strip("_") for name in task.operators}
        for function in functions:
            code, share = coverage.functions[function], ordinary.get(function.key, 0.0)
            length = min(_length(code), _LONG)
            if function in handlers:
                weight, length = _handler_weight(task, function, share, stages), max(length, _SHORT)
            else:
                weight = _helper_weight(task, function, share, handlers)
                is_on_a_line = task.lines and task.kind != "tracing"
                if is_on_a_line and not all(x in ordinary for x in coverage.branches(function)):
                    weight = max(weight, _RARE_BRANCH * (1 - share / 2))
                weight *= _INTERPRETER if function.file == "_dynamo/symbolic_convert.py" else 1
                weight *= _CHECK if task.kind in _OPTIONAL and _can_refuse(code) else 1
                weight *= _NAMED if function.part and _names_any(code, words) else 1
            if function.part not in stages:
                weight *= _OTHER_STAGE if function.part else _PLUMBING
            found[function] = max(found.get(function, 0.0), weight * math.sqrt(length))
    return found


def _handler_weight(task: Task, function: Function, share: float, stages: Collection[str]) -> float:
    if task.kind == "pass":  # every program goes through a pass, but it changes few
        return _HANDLER * 0.7
    weight = _HANDLER * (1.02 - share)
    if task.kind == "instruction" and not task.name.endswith(f".{function.name}"):
        return weight / 2  # it writes one step of an operator, and serves many others too
    if task.kind in _SHAPES_ONLY and function.part != "Dynamo" and "meta functions" not in stages:
        return weight / 10  # no value came from it
    return weight


def _helper_weight(task: Task, function: Function, share: float, handlers: list[Function]) -> float:
    if not share:
        return 1.0
    if task.kind not in _SHAPES_ONLY and any(x.file == function.file for x in handlers):
        return 0.7 * (1.05 - share * (0.5 if task.kind == "pass" else 1))  # a handler's own helper
    return 0.01 + 0.4 * (1 - share) ** 2


def handlers_of(task: Task, coverage: Coverage) -> list[Function]:
    """The functions that PyTorch looked up for the task, as against their helpers."""
    ran = coverage.tasks[task]
    if task.kind == "instruction":
        return sorted(x for x in ran if x.part == "code generation" and x.name in task.words)
    if task.kind in _SHAPES_ONLY:
        polyfills = {x for x in ran if x.file.startswith("_dynamo/polyfills/")}
        metas = {x for x in ran if coverage.functions[x] in registered_operators()}
        return sorted(polyfills | metas)
    codes = () if task.kind == "search" else task.handlers
    return [function for code in codes if (function := Function.of(code))]


def ranked(
    weight: Mapping[Function, float],
    evidence: Iterable[Evidence],
    failing_runs: Iterable[Collection[Function]] = (),
) -> list[tuple[Function, str]]:
    """The likeliest functions first, each with its sentence."""
    for run in failing_runs:
        weight = {x: value * (1 if x in run else _CLEARED) for x, value in weight.items()}
    gains: dict[Function, list[tuple[float, Evidence]]] = collections.defaultdict(list)
    for each in evidence:
        given = each.functions
        factors = given if isinstance(given, Mapping) else dict.fromkeys(given, 1.0)
        parts = {x: weight[x] * factor for x, factor in factors.items() if x in weight}
        total = sum(parts.values()) + _DOUBT
        for function, part in parts.items():
            gains[function].append((each.strength * part / total, each))
    scores = {function: sum(gain for gain, _ in found) for function, found in gains.items()}
    # A function and those defined inside it are one place to look.
    best: dict[tuple[str, str], Function] = {}
    for function in sorted(scores, key=lambda x: (-scores[x], x)):
        if scores[function] >= _NEGLIGIBLE * max(scores.values()):
            best.setdefault((function.file, function.function.partition(".<locals>")[0]), function)
        if len(best) == MOST_SUSPECTS:
            break
    # Where the outer function ran too, it is the one that a reader would look for.
    outer = {x.key: x for x in weight}
    return [
        (outer.get(key, x), max(gains[x], key=_telling)[1].against(x)) for key, x in best.items()
    ]


def _telling(gain: tuple[float, Evidence]) -> float:
    """An experiment is the better reason to give, unless it added little."""
    return gain[0] * (0.2 if gain[1].is_guess else 1)


def _names_any(code: CodeType, words: set[str]) -> bool:
    """Is one of the words in the function's name, or a string that it compares with?"""
    groups = (x if isinstance(x, tuple | frozenset) else (x,) for x in code.co_consts)
    strings = {x for group in groups for x in group if isinstance(x, str)}
    name = f"_{code.co_name}_"
    return any(word in strings or f"_{word}_" in name for word in words - {"", "torch"})


@functools.lru_cache(maxsize=20_000)
def _can_refuse(code: CodeType) -> bool:
    """Does it have a `return False`? Python 3.12 and 3.13 make that one instruction."""
    return any(
        first.argval is False
        and (first.opname == "RETURN_CONST" or second.opname == "RETURN_VALUE")
        for first, second in itertools.pairwise(dis.get_instructions(code))
    )


@functools.lru_cache(maxsize=20_000)
def _length(code: CodeType) -> int:
    return len({line for _, _, line in code.co_lines() if line})
