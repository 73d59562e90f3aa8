"""Within the wrong stage, switch off one thing at a time, and name the functions to suspect."""

import collections
import functools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from kitlib.compare.findings import Finding, Suspect, judge
from kitlib.compare.operators import operators_run
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled
from kitlib.diagnose.explain import stages, user_lines
from kitlib.diagnose.explain.experiments import Experiments
from kitlib.diagnose.explain.stages import WrongStage
from kitlib.diagnose.source import ranking
from kitlib.diagnose.source.coverage import covering
from kitlib.diagnose.source.ranking import Evidence
from kitlib.errors import KitError
from kitlib.internals.source import handlers, hooks
from kitlib.internals.source.functions import Function
from kitlib.internals.source.tasks import Line, Switch, Task
from kitlib.programs.outcomes import observe
from kitlib.programs.variants.further_calls import plainer_calls

# For each kind of task: how many are switched off at most, how much a cure then says, and where
# its own code is. A lowering says least, since eager's kernel also ends every fusion across it.
_KINDS = {
    "pattern": (6, 5.0, ("passes",)),
    "decomposition": (5, 5.0, ("decompositions",)),
    "pass": (5, 3.0, ("passes",)),
    "lowering": (4, 3.0, ("lowering", "code generation")),
}


@dataclass(frozen=True)
class Blame:
    stage: str  # with the step inside it, if one was found
    source: tuple[Suspect, ...] = ()
    operators: tuple[str, ...] = ()  # those that the first suspect handled
    lines: tuple[Line, ...] = ()  # if they were searched for


def blame(reference: Reference, stage: WrongStage, failure: Finding, find_lines: bool) -> Blame:
    if not stage.parts:
        return Blame(stage.name)
    runs = Experiments(reference, stage.route, failure, stage.parts, stages.SECONDS)
    if not runs.finding.repeats(failure):
        return Blame(f"{stage.name} (it did not fail again)")
    cures: list[Task] = []
    last_line = None
    if isinstance(stage.route, Compiled) and stage.name != stages.CACHE:
        if find_lines:
            last_line = user_lines.first_wrong_line(runs, stage.name == stages.DYNAMO)
        if stage.name == stages.INDUCTOR:
            cures = _search_inductor(runs)
        elif stage.name == stages.DYNAMO:
            _try_relatives(runs)
        else:
            cures = _search_autograd(runs)
    return _concluded(runs, stage, cures, last_line)


def blame_a_pattern(reference: Reference, stage: WrongStage, failure: Finding) -> Blame | None:
    """A pattern knows which lines it rewrote, so one that is guilty saves the search for them."""
    runs = Experiments(reference, stage.route, failure, stage.parts, stages.SECONDS)
    if runs.finding.repeats(failure) and (cures := _switch_off_each(runs, "pattern")):
        lines = sorted(
            {x for task in runs.tasks("pattern") if task.name == cures[0].name for x in task.lines}
        )
        return replace(_concluded(runs, stage, cures, None), lines=tuple(lines))
    return None


def _concluded(
    runs: Experiments, stage: WrongStage, cures: list[Task], last_line: Task | None
) -> Blame:
    reference, failure, found = runs.reference, runs.failure, runs.suspects()
    first = found[0][0] if found else None
    handled = runs.tasks_of(first) if first else []
    source = _named(found)
    if stage.name == stages.TRACER and failure.verdict != "error":
        source = (*_in_cpp(reference, "the tracer, which is C++, records")[:2], *source[:3])
    name = " > ".join([stage.name, *_step(cures, first, handled)])
    return Blame(
        name + " (the search stopped early)" * runs.stopped_early,
        source,
        tuple(operator for task in handled for operator in task.operators),
        user_lines.guilty_lines(runs, last_line, handled) if last_line else (),
    )


def blame_eager(reference: Reference) -> tuple[Suspect, ...]:
    """Some of eager is Python, such as most of the meta device. The rest is C++."""
    with covering() as coverage, torch.compiler.set_stance("force_eager"):
        observe(reference.call)
    weights = ranking.weights(coverage, {}, ("decompositions", "meta functions"))
    in_python = [x for x in weights if x.part in ("decompositions", "meta functions")]
    if not in_python:
        return _in_cpp(reference, "eager's own kernel, in C++, runs")
    evidence = [Evidence(1.0, in_python, "runs in place of a C++ kernel", is_guess=True)]
    for operator in _operators_run(reference):
        kernel = map(Function.of, handlers.meta_kernel_of(operator))
        evenly = {x: 10 / weights[x] for x in kernel if x and x in weights}
        evidence.append(Evidence(1.0, evenly, f"is the meta kernel of {operator}", is_guess=True))
    return _named(ranking.ranked(weights, evidence))


def _search_autograd(runs: Experiments) -> list[Task]:
    if cures := _switch_off_each(runs, "decomposition"):
        runs.favour("decompositions")
        return cures
    _try_relatives(runs)
    return _switch_off(runs, hooks.CSE) if runs.reference.call.gradients else []


def _search_inductor(runs: Experiments) -> list[Task]:
    if cures := _switch_off_each(runs, "pattern"):
        return cures
    fused = _switch_off(runs, hooks.FUSION, "scheduler") if runs.tasks("fusion") else []
    if fused:
        deciders = {x for x in runs.ran_for(runs.tasks("fusion")) if x.part == "scheduler"}
        why = functools.partial(_sentence, runs, "fusion", f"{_ending(runs)} without fusion")
        runs.evidence.append(Evidence(4.0, deciders, why))
    # A graph that is right until it is fused was probably made rightly, whichever pass it needs.
    passes = _switch_off_each(runs, "pass", factor=0.4 if fused else 1)
    # A pass that the failure needs often only sets the scene for the fault, so go on after one.
    cures = passes + fused + _switch_off_each(runs, "lowering", factor=0.5 if passes + fused else 1)
    if passes:
        return cures
    if any("Vec" in function.function for function in runs.coverage.functions):
        cures += _switch_off(runs, hooks.VECTORS, "code generation")
    _try_relatives(runs)
    if not cures or runs.tasks("fallback"):
        _check_meta_functions(runs)
    settings = (_switch_off(runs, ("setting", name)) for name in hooks.SETTINGS)
    return cures or next(filter(None, settings), [])


def _switch_off_each(runs: Experiments, kind: str, factor: float = 1.0) -> list[Task]:
    """The tasks of a kind that the failure needs. Those with the likeliest functions are tried."""
    most, strength, parts = _KINDS[kind]
    own: dict[str, set[Function]] = collections.defaultdict(set)
    for task in runs.tasks(kind, *["instruction", "loop"] * (kind == "lowering")):
        if task.kind == kind or task.name in own:
            own[task.name] |= {x for x in runs.coverage.tasks[task] if x.part in parts}
    likeliest = sorted(own, key=lambda x: -max(map(runs.weights.__getitem__, own[x]), default=0))
    most = int(most * factor) if kind == "lowering" else most  # each needs C++ of its own
    tried = {name: runs.cure([(kind, name)]) for name in likeliest[:most]}
    cured = {name: gone for name, gone in tried.items() if gone is not None}
    for name, gone in cured.items():
        without = f"without the {kind} {name.rpartition(' > ')[2]}"
        without = f"when eager's kernel runs {name}" if kind == "lowering" else without
        ending, share = f"{_ending(runs)} {without}", factor * strength / math.sqrt(len(cured))
        brief = ending if kind == "lowering" else f"{_ending(runs)} without that {kind}"
        runs.evidence += [
            Evidence(share, own[name], functools.partial(_sentence, runs, name, brief)),
            Evidence(share / 2, gone, f"{ending}, and it then no longer runs"),
        ]
    return [next(task for task in runs.tasks(kind) if task.name == name) for name in cured]


def _sentence(runs: Experiments, name: str, ending: str, function: Function) -> str:
    task = runs.task_of(function, name)
    found = ranking.handlers_of(task, runs.coverage)
    if found and function not in found and task.kind in ("pattern", "decomposition", "pass"):
        return f"ran as part of the {task.kind} {found[0].name}, which the failure needs"
    return f"{runs.did(function, name)}, and {ending}"


def _switch_off(runs: Experiments, switch: Switch, stage: str = "") -> list[Task]:
    """A step of the whole compile. If its own code lies in one stage, that is given."""
    if (gone := runs.cure([switch])) is None:
        return []
    name = switch[1]
    change = f"without {name}" if stage else f"with the setting {name} reversed"
    factors = {function: 1.0 if stage in ("", function.part) else 0.2 for function in gone}
    why = f"{_ending(runs)} {change}, and it then no longer runs"
    runs.evidence.append(Evidence(1.0 if switch == hooks.FUSION else 3.0, factors, why))
    return [Task(*switch, place=" > ".join(filter(None, [stage, name])))]


def _try_relatives(runs: Experiments) -> None:
    for fails, passes, reference in _relatives(runs.reference):
        if (gone := runs.cure(reference=reference)) is not None:
            why = f"runs for {fails}, which fails, and not for {passes}, which passes"
            runs.evidence.append(Evidence(1.0, gone, why))


def _relatives(reference: Reference) -> Iterator[tuple[str, str, Reference]]:
    """The plainer forms of the call that eager treats as it does the call itself."""
    for fails, passes, relative in plainer_calls(reference.call):
        try:
            other = Reference(relative)
        except KitError:
            continue
        if bool(other.eager.raised) == bool(reference.eager.raised):
            yield fails, passes, other


def _check_meta_functions(runs: Experiments) -> None:
    """Inductor lays out its buffers as the meta functions say, and they can be wrong."""
    with hooks.checking_meta_functions():
        found = judge(runs.reference, Compiled("aot_eager_decomp_partition", caches=False))
    for function, code in runs.coverage.functions.items():
        served = handlers.registered_operators().get(code, ())
        if operator := next((x for x in served if f"{x}." in found.summary), None):
            runs.favour(function.part)
            why = f"describes the result of {operator}, and eager's C++ kernel gives another"
            runs.evidence.append(Evidence(5.0, [function], why))


def _ending(runs: Experiments) -> str:
    return "the error goes" if runs.failure.verdict == "error" else "the result is right"


def _step(cures: list[Task], first: Function | None, handled: list[Task]) -> list[str]:
    """Of the steps that the failure needs, the one that the first suspect worked for."""
    names = {task.name for task in handled}
    # A pass comes first, as it does for PyTorch's bisector.
    own = [x for x in cures if x.kind == "pass" or x.name in names]
    task = next(iter(own or cures), None)
    if task and task.kind == "lowering" and first and first.part == "code generation":
        return [first.part, task.place.rpartition(" > ")[2]]
    return [task.place] if task else []


def _named(found: list[tuple[Function, str]]) -> tuple[Suspect, ...]:
    return tuple(Suspect(function.at_its_def()._asdict(), why=why) for function, why in found)


def _operators_run(reference: Reference) -> list[Any]:
    """In eager, once each and the last first."""
    return list(dict.fromkeys(reversed(operators_run(reference.call, lambda each, *_: each))))


def _in_cpp(reference: Reference, what: str) -> tuple[Suspect, ...]:
    """A wheel has no C++ source, so the library and the program's operators stand for it."""
    last_first = [str(x) for x in _operators_run(reference)[: ranking.MOST_SUSPECTS]]
    package = Path(torch.__path__[0])
    library = os.path.relpath(next(package.glob("lib/*torch_cpu.*"), package / "lib"), package)
    why = (
        "a guess: " * (len(last_first) > 1) + f"{what} this operator, so the fault is not Python's"
    )
    return tuple(Suspect(file=library, function=x, line=0, why=why) for x in last_first)
