"""Rank the functions that ran for a failing program. `weights.py` has the rules and the numbers."""

import dis
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from types import CodeType

from kitlib.diagnose.source import weights
from kitlib.diagnose.source.coverage import Coverage
from kitlib.diagnose.source.ordinary import Shares
from kitlib.diagnose.source.weights import Discount, Factor, Prior
from kitlib.internals.source.functions import BYTECODE_LOOP, POLYFILLS, Function
from kitlib.internals.source.handlers import registered_operators
from kitlib.internals.source.tasks import Task

MOST_SUSPECTS = 5
_SHAPES_ONLY = ("bytecode", "tracing", "")  # the tasks in which operators run as meta functions
_OPTIONAL = ("pass", "pattern", "fusion", "rule")  # the tasks that only make a program faster


@dataclass(frozen=True)
class Evidence:
    strength: float
    functions: Mapping[Function, float] | Collection[Function]  # perhaps with a factor for each
    why: str | Callable[[Function], str]
    is_guess: bool = False  # no experiment or traceback is behind it

    def against(self, function: Function) -> str:
        why = self.why if isinstance(self.why, str) else self.why(function)
        return f"a guess: {why}" if self.is_guess else why

    def shared_out(self, prior: Mapping[Function, float]) -> dict[Function, float]:
        given = self.functions
        factors = given if isinstance(given, Mapping) else dict.fromkeys(given, 1.0)
        claims = {x: prior[x] * factor for x, factor in factors.items() if x in prior}
        total = sum(claims.values()) + weights.DOUBT
        return {function: self.strength * claim / total for function, claim in claims.items()}


def priors(coverage: Coverage, ordinary: Shares, parts: Collection[str]) -> dict[Function, float]:
    """How likely each function is to be at fault, given the parts of the first wrong stage."""
    found: dict[Function, float] = {}
    lines = {x: _lines_by_share(x, coverage, ordinary) for x in coverage.functions}
    for task, functions in coverage.tasks.items():
        handlers = handlers_of(task, coverage)
        words = task.words | {name.rpartition(".")[2].strip("_") for name in task.operators}
        for function in functions:
            code = coverage.functions[function]
            if function in handlers:
                prior = _handler_prior(task, function, ordinary.get(function.key, 0.0), parts)
                is_cpp = task.kind == "instruction"
                shortest = weights.SHORTEST_WRITER_OF_CPP if is_cpp else weights.SHORTEST_HANDLER
                length = max(lines[function].total(), shortest)
                prior *= math.sqrt(min(length, weights.LONGEST_FUNCTION))
            else:
                prior = _helper_prior(task, function, lines[function], handlers)
                if function.file == BYTECODE_LOOP:
                    prior *= Factor.BYTECODE_LOOP
                if task.kind in _OPTIONAL and _can_refuse(code):
                    prior *= Factor.CAN_REFUSE
                if function.part and _names_any(code, words):
                    prior *= Factor.NAMES_THE_OPERATOR
            if function.part not in parts:
                prior *= Factor.OTHER_STAGE if function.part else Factor.PLUMBING
            found[function] = max(found.get(function, 0.0), prior)
    return found


def _lines_by_share(function: Function, coverage: Coverage, ordinary: Shares) -> Counter[float]:
    """For each share of the ordinary programs, how many of the lines that ran they run too."""
    if keys := coverage.line_keys(function):
        return Counter(ordinary.get(key, 0.0) for key in keys)
    return Counter({ordinary.get(function.key, 0.0): _length(coverage.functions[function])})


def _handler_prior(task: Task, function: Function, share: float, parts: Collection[str]) -> float:
    if task.kind == "pass":
        return Prior.PASS
    prior = Prior.HANDLER * (1 - share + Prior.LEAST_OF_A_HANDLER)
    if function.file.startswith(POLYFILLS):
        return prior * Factor.POLYFILL
    if task.kind == "instruction" and not task.name.endswith(f".{function.name}"):
        return prior * Factor.ONE_STEP_OF_AN_OPERATOR
    if task.kind in _SHAPES_ONLY and function.part != "Dynamo" and "meta functions" not in parts:
        return prior * Factor.ONLY_SHAPES
    return prior


def _helper_prior(
    task: Task, function: Function, lines: Counter[float], handlers: list[Function]
) -> float:
    """Each line has a prior of its own, so a rare branch of a usual function counts as rare."""
    helps = task.kind not in _SHAPES_ONLY and any(x.file == function.file for x in handlers)

    def of_a_line(share: float) -> float:
        if not share:
            return Prior.RARE
        if not helps:
            return Prior.USUAL * (1 - share) ** 2 + Prior.LEAST_OF_THE_USUAL
        if task.kind == "pass":  # ordinary programs run its helpers too, and change nothing
            share /= 2
        return Prior.HELPER_OF_A_HANDLER * (1 - share + Prior.LEAST_OF_A_HELPER)

    squares = sum(count * of_a_line(share) ** 2 for share, count in lines.items())
    return math.sqrt(min(squares, weights.LONGEST_FUNCTION))


def handlers_of(task: Task, coverage: Coverage) -> list[Function]:
    """The functions that PyTorch looked up for the task, as against their helpers."""
    ran = coverage.tasks[task]
    if task.kind == "instruction":
        return sorted(x for x in ran if x.part == "code generation" and x.name in task.words)
    if task.kind in _SHAPES_ONLY:
        polyfills = {x for x in ran if x.file.startswith(POLYFILLS)}
        metas = {x for x in ran if coverage.functions[x] in registered_operators()}
        return sorted(polyfills | metas)
    codes = () if task.kind == "search" else task.handlers
    return [function for code in codes if (function := Function.of(code))]


def ranked(
    prior: Mapping[Function, float],
    evidence: Iterable[Evidence],
    failing_runs: Iterable[Collection[Function]] = (),
    long: Collection[tuple[str, str]] = (),
) -> list[tuple[Function, str]]:
    """The likeliest functions first, each with its sentence. `long` has the keys of long ones."""
    for run in failing_runs:
        prior = {x: value if x in run else value * Factor.CLEARED for x, value in prior.items()}
    shares: dict[Function, list[tuple[float, Evidence]]] = defaultdict(list)
    for each in evidence:
        for function, share in each.shared_out(prior).items():
            shares[function].append((share, each))
    scores = {function: sum(share for share, _ in found) for function, found in shares.items()}
    least = weights.NEGLIGIBLE * max(scores.values(), default=0)
    by_key = {function.key: function for function in prior}
    reasons: dict[Function, str] = {}
    for function in sorted(scores, key=lambda x: (-scores[x], x)):
        if scores[function] < least or len(reasons) == MOST_SUSPECTS:
            break
        # A short function and those that are defined inside it are one place to look.
        outer = function.file, function.function.partition(".<locals>")[0]
        place = function if outer in long else by_key.get(outer, function)
        if place not in reasons:
            reasons[place] = max(shares[function], key=_as_a_reason)[1].against(function)
    return list(reasons.items())


def _as_a_reason(given: tuple[float, Evidence]) -> float:
    share, evidence = given
    return share * Discount.SENTENCE_OF_A_GUESS if evidence.is_guess else share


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
