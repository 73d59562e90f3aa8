"""Within the wrong stage, run its experiments, and name the functions to suspect."""

from dataclasses import dataclass, replace

from kitlib.compare.findings import Finding, Suspect
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled
from kitlib.diagnose.explain import searches, stages, user_lines
from kitlib.diagnose.explain.eager_suspects import in_cpp
from kitlib.diagnose.explain.experiments import Experiments, Run, run_here
from kitlib.diagnose.explain.stages import WrongStage
from kitlib.diagnose.source import lines_run
from kitlib.internals.source.functions import LATER_THAN_DYNAMO, Function
from kitlib.internals.source.tasks import Line, Task

_SEARCHES = {
    stages.DYNAMO: searches.search_dynamo,
    stages.AUTOGRAD: searches.search_autograd,
    stages.DECOMPOSITIONS: searches.search_autograd,
    stages.INDUCTOR: searches.search_inductor,
    stages.ONNX_OPTIMIZER: searches.search_onnx_optimizer,
}


@dataclass(frozen=True)
class Blame:
    stage: str  # with the step inside it, if one was found
    source: tuple[Suspect, ...] = ()
    operators: tuple[str, ...] = ()  # those that the first suspect handled
    lines: tuple[Line, ...] = ()  # if they were searched for


def blame(
    reference: Reference, stage: WrongStage, failure: Finding, find_lines: bool, run: Run = run_here
) -> Blame:
    if not stage.parts:
        return Blame(stage.name)
    runs = Experiments(reference, stage.route, failure, stage.parts, stages.SECONDS, run)
    if not runs.finding.repeats(failure):
        return Blame(f"{stage.name} (it did not fail again)")
    needed = []
    if find_lines and isinstance(stage.route, Compiled) and stage.name != stages.CACHE:
        needed = user_lines.needed_lines(runs, stage.name == stages.DYNAMO)
    search = _SEARCHES.get(stage.name)
    return _concluded(runs, stage, search(runs) if search else [], needed)


def blame_a_pattern(reference: Reference, stage: WrongStage, failure: Finding) -> Blame | None:
    """A pattern knows which lines it rewrote, so one that is guilty saves the search for them."""
    runs = Experiments(reference, stage.route, failure, stage.parts, stages.SECONDS)
    if runs.finding.repeats(failure) and (cures := searches.switch_off_each(runs, "pattern")):
        lines = sorted(
            {x for task in runs.tasks("pattern") if task.name == cures[0].name for x in task.lines}
        )
        return replace(_concluded(runs, stage, cures, []), lines=tuple(lines))
    return None


def _concluded(
    runs: Experiments, stage: WrongStage, cures: list[Task], needed: list[Task]
) -> Blame:
    found = in_order(runs.suspects(), stage.name)
    first = found[0][0] if found else None
    handled = runs.tasks_of(first) if first else []
    source = _pointed_at(runs, found)
    if stage.name == stages.TRACER and runs.failure.verdict != "error":
        source = (*in_cpp(runs.reference, "the tracer, which is C++, records")[:2], *source[:3])
    name = " > ".join([stage.name, *_step(cures, first, handled)])
    if runs.stopped_early:
        name += " (the search stopped early)"
    return Blame(
        name,
        source,
        tuple(operator for task in handled for operator in task.operators),
        user_lines.guilty_lines(runs, needed, handled) if needed else (),
    )


def in_order(found: list[tuple[Function, str]], stage: str) -> list[tuple[Function, str]]:
    """If Dynamo is wrong, the ladder has cleared the later stages, and none of them comes first."""
    if stage != stages.DYNAMO:
        return found
    own = [each for each in found if each[0].part not in LATER_THAN_DYNAMO][:1]
    return own + [each for each in found if each not in own]


def _pointed_at(runs: Experiments, found: list[tuple[Function, str]]) -> tuple[Suspect, ...]:
    """Each suspect at its `def`, or, in a long function, at the lines that ran for the program."""
    suspects = []
    for function, why in found:
        suspect = Suspect(function.at_its_def()._asdict(), why=why)
        code, counts = runs.coverage.functions[function], runs.coverage.lines.get(function, {})
        if lines_run.is_long(code) and (ran := lines_run.stretches(code, counts)):
            suspect["line"] = lines_run.most_particular(ran, counts).start
            suspect.ran = tuple(ran)
        suspects.append(suspect)
    return tuple(suspects)


def _step(cures: list[Task], first: Function | None, handled: list[Task]) -> list[str]:
    """Of the steps that the failure needs, the one that the first suspect worked for."""
    names = {task.name for task in handled}
    # A pass comes first, as it does for PyTorch's bisector.
    own = [x for x in cures if x.kind == "pass" or x.name in names]
    task = next(iter(own or cures), None)
    if task and task.kind == "lowering" and first and first.part == "code generation":
        return [first.part, task.place.rpartition(" > ")[2]]
    return [task.place] if task else []
