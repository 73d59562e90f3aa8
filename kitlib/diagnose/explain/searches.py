"""The experiments for each stage. Each switches one thing off, to see whether the failure goes.

A search adds its evidence to the `Experiments`, and returns the *cures*: the tasks without which
the failure goes.
"""

import collections
import functools
import math
from collections.abc import Collection
from typing import NamedTuple

from kitlib.compare.findings import judge
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled
from kitlib.diagnose.explain.experiments import Experiments
from kitlib.diagnose.source import ranking
from kitlib.diagnose.source.ranking import Evidence
from kitlib.diagnose.source.weights import Discount, Strength
from kitlib.errors import KitError
from kitlib.internals.source import handlers, hooks
from kitlib.internals.source.functions import Function
from kitlib.internals.source.tasks import Switch, Task
from kitlib.programs.variants.further_calls import plainer_calls


class _Kind(NamedTuple):
    most: int  # how many tasks of the kind are switched off, each in a compile of its own
    parts: tuple[str, ...]  # where their own code is


_KINDS = {
    "pattern": _Kind(6, ("passes",)),
    "decomposition": _Kind(5, ("decompositions",)),
    "wrapper": _Kind(2, ("AOTAutograd",)),
    "pass": _Kind(5, ("passes",)),
    "lowering": _Kind(4, ("lowering", "code generation")),
    "rule": _Kind(8, ("ONNX optimizer",)),
}


def search_dynamo(runs: Experiments) -> list[Task]:
    _try_relatives(runs)
    return []


def search_autograd(runs: Experiments) -> list[Task]:
    if cures := switch_off_each(runs, "decomposition"):
        runs.favour("decompositions")
        return cures
    cures = switch_off_each(runs, "wrapper")
    _try_relatives(runs)
    return cures or _first_setting_that_cures(runs, hooks.AUTOGRAD_SETTINGS)


def search_inductor(runs: Experiments) -> list[Task]:
    if patterns := switch_off_each(runs, "pattern"):
        return patterns
    fusion = _switch_off_fusion(runs)
    passes = switch_off_each(runs, "pass", Discount.PASS_BESIDE_FUSION if fusion else 1)
    # A pass that the failure needs often only sets the scene for the fault, so go on after one.
    cures = passes + fusion
    discount = Discount.LOWERING_BESIDE_ANOTHER_CURE if cures else 1
    cures += switch_off_each(runs, "lowering", discount)
    if passes:
        return cures
    if any("Vec" in function.function for function in runs.coverage.functions):
        if vectors := _switch_off(runs, hooks.VECTORS, "code generation"):
            runs.favour("code generation")  # the same loops are right when they are written plainly
        cures += vectors
    _try_relatives(runs)
    if not cures or runs.tasks("fallback"):
        _check_meta_functions(runs)
    return cures or _first_setting_that_cures(runs, hooks.INDUCTOR_SETTINGS)


def search_onnx_optimizer(runs: Experiments) -> list[Task]:
    return switch_off_each(runs, "rule")


def switch_off_each(runs: Experiments, kind: str, discount: float = 1.0) -> list[Task]:
    """The tasks of a kind that the failure needs. Those with the likeliest functions are tried."""
    most, own = _KINDS[kind].most, _own_functions(runs, kind)
    if kind == "lowering":  # each needs C++ of its own, so weak evidence gets fewer tries
        most = int(most * discount)
    likeliest = sorted(own, key=lambda name: -max((runs.priors[x] for x in own[name]), default=0))
    tried = {name: runs.cure([(kind, name)]) for name in likeliest[:most]}
    cured = {name: gone for name, gone in tried.items() if gone is not None}
    for name, gone in cured.items():
        if kind == "lowering":
            ending = brief = f"{_ending(runs)} when eager's kernel runs {name}"
        else:
            ending = f"{_ending(runs)} without the {kind} {name.rpartition(' > ')[2]}"
            brief = f"{_ending(runs)} without that {kind}"
        strength = discount * Strength.CURE[kind] / math.sqrt(len(cured))
        runs.evidence += [
            Evidence(strength, own[name], functools.partial(_sentence, runs, name, brief)),
            Evidence(strength * Discount.INDIRECT, gone, f"{ending}, and it then no longer runs"),
        ]
    return [next(task for task in runs.tasks(kind) if task.name == name) for name in cured]


def _own_functions(runs: Experiments, kind: str) -> dict[str, set[Function]]:
    """By the name of each task of the kind. A lowered operator owns the writing of its C++ too."""
    kinds = (kind, "instruction", "loop") if kind == "lowering" else (kind,)
    own: dict[str, set[Function]] = collections.defaultdict(set)
    for task in runs.tasks(*kinds):
        if task.kind == kind or task.name in own:
            own[task.name] |= {x for x in runs.coverage.tasks[task] if x.part in _KINDS[kind].parts}
    return own


def _sentence(runs: Experiments, name: str, ending: str, function: Function) -> str:
    task = runs.task_of(function, name)
    found = ranking.handlers_of(task, runs.coverage)
    if found and function not in found and task.kind in ("pattern", "decomposition", "pass"):
        return f"ran as part of the {task.kind} {found[0].name}, which the failure needs"
    return f"{runs.did(function, name)}, and {ending}"


def _switch_off_fusion(runs: Experiments) -> list[Task]:
    if not runs.tasks("fusion"):
        return []
    cures = _switch_off(runs, hooks.FUSION, "scheduler", Strength.STOPS_WITHOUT_FUSION)
    if cures:
        checks = {x for x in runs.ran_for(runs.tasks("fusion")) if x.part == "scheduler"}
        why = functools.partial(_sentence, runs, "fusion", f"{_ending(runs)} without fusion")
        runs.evidence.append(Evidence(Strength.NEEDS_FUSION, checks, why))
    return cures


def _first_setting_that_cures(runs: Experiments, names: Collection[str]) -> list[Task]:
    for name in names:
        if cures := _switch_off(runs, ("setting", name)):
            return cures
    return []


def _switch_off(
    runs: Experiments, switch: Switch, part: str = "", strength: float = Strength.NEEDS_A_SETTING
) -> list[Task]:
    """A step of the whole compile. If its own code lies in one part, that is given."""
    if (gone := runs.cure([switch])) is None:
        return []
    name = switch[1]
    if part:
        change, place = f"without {name}", f"{part} > {name}"
        factors = {x: 1.0 if x.part == part else Discount.OUTSIDE_THE_STEP for x in gone}
    else:
        change, place = f"with the setting {name} reversed", name
        factors = dict.fromkeys(gone, 1.0)
    why = f"{_ending(runs)} {change}, and it then no longer runs"
    runs.evidence.append(Evidence(strength, factors, why))
    return [Task(*switch, place=place)]


def _try_relatives(runs: Experiments) -> None:
    """Run the plainer forms of the call that eager treats as it does the call itself."""
    for fails, passes, call in plainer_calls(runs.reference.call):
        try:
            relative = Reference(call)
        except KitError:
            continue
        if bool(relative.eager.raised) != bool(runs.reference.eager.raised):
            continue
        if (gone := runs.cure(reference=relative)) is not None:
            why = f"has code that runs for {fails}, which fails, and not for {passes}, which passes"
            runs.evidence.append(Evidence(Strength.RELATIVE_PASSES, gone, why))


def _check_meta_functions(runs: Experiments) -> None:
    """Inductor lays out its buffers as the meta functions say, and they can be wrong."""
    with hooks.checking_meta_functions():
        found = judge(runs.reference, Compiled("aot_eager_decomp_partition", caches=False))
    for function, code in runs.coverage.functions.items():
        served = handlers.registered_operators().get(code, ())
        if operator := next((x for x in served if f"{x}." in found.summary), None):
            runs.favour(function.part)
            why = f"describes the result of {operator}, and eager's C++ kernel gives another"
            runs.evidence.append(Evidence(Strength.META_FUNCTION_DISAGREES, [function], why))


def _ending(runs: Experiments) -> str:
    if runs.failure.crashed:
        return "the program runs to its end"
    return "the error goes" if runs.failure.verdict == "error" else "the result is right"
