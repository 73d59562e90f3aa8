"""Choose the fault and the program for a seed, and see that the one shows in the other."""

import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kitlib import cxx
from kitlib.errors import Unavailable
from kitlib.patch.commands import Runner
from kitlib.paths import digest
from kitlib.workshop.drills.index import known_faults
from kitlib.workshop.drills.mistakes import Mistake
from kitlib.workshop.drills.search import PlantedFault, search
from kitlib.workshop.drills.stages import INDUCTOR, META, ONNX, STAGES
from kitlib.workshop.drills.symptoms import SymptomScript
from kitlib.workshop.drills.templates import Example, templates
from kitlib.workshop.drills.trials import try_all, try_mistake

_DECOYS = 4  # innocent branches in a model

log = logging.getLogger("kitlib")


@dataclass(frozen=True)
class Selection:
    fault: PlantedFault
    mistake: Mistake
    symptom: SymptomScript


def select(
    runner: Runner, seed: str, stage: str | None, level: str, preferred: str = ""
) -> Selection:
    """The first fault in the seed's own order that works in this torch, at this level.

    A fault with the `preferred` fingerprint goes first, since a larger index changes that order.
    """
    if stage and STAGES[stage].backend == INDUCTOR:
        cxx.compiler_command()  # it raises if there is none
    stages = [stage] if stage else list(STAGES)
    can_build = _has_compiler()
    if not can_build:
        stages = [each for each in stages if STAGES[each].backend != INDUCTOR]
    indexed = [fault for fault in known_faults() if fault.stage == stage]
    if indexed and not any(_fits(fault, level) for fault in indexed):
        others = sorted({x.stage for x in known_faults() if _fits(x, level)})
        raise Unavailable(
            f"There are no {level} drills in the stage {stage}, with any seed. "
            f"Choose another level, or one of: {', '.join(others)}."
        )
    for fault in _candidates(runner, seed, stages, preferred):
        if _fits(fault, level) and (mistake := fault.mistake(runner)):
            log.info("Trying a fault")
            backend = STAGES[fault.stage].backend
            if can_build and backend not in (META, ONNX):
                backend = INDUCTOR  # a report uses the default backend, and so names no stage
            # The seed's own inputs may happen not to show it. Those of the search did.
            for inputs in (random.Random(seed).randrange(1, 1000), 0):
                symptom = symptom_of(fault, level, seed, inputs, backend)
                if _shows(runner, fault, mistake, symptom):
                    return Selection(fault, mistake, symptom)
    where = f" in {STAGES[stage].title}" if stage else ""
    raise Unavailable(f"No {level} drill was found{where}. Choose another stage or level.")


def _has_compiler() -> bool:
    try:
        return bool(cxx.compiler_command())
    except Unavailable:
        return False


def _candidates(
    runner: Runner, seed: str, stages: list[str], preferred: str
) -> Iterator[PlantedFault]:
    """The index, and after it a search. A fault's place in the order depends on no other fault."""
    known = [each for each in known_faults() if each.stage in stages]
    known.sort(key=lambda each: digest(seed, each.file, each.mark))
    yield from sorted(known, key=lambda each: each.fingerprint != preferred)
    pairs = [(x, each) for each in templates().values() for x in each.stages if x in stages]
    settled: set[tuple[str, str]] = set()
    for stage, template in sorted(pairs, key=lambda pair: digest(seed, pair[0], pair[1].name)):
        yield from filter(None, search(runner, stage, template, seed, settled))


def _fits(fault: PlantedFault, level: str) -> bool:
    if level == "hard":
        return fault.shows == "gradient" or _earlier_call(fault) is not None
    if level == "medium":
        return fault.shows == "values"
    return fault.shows != "gradient"


def _earlier_call(fault: PlantedFault) -> Example | None:
    """The ordinary call, if it is the failing one's own code with other inputs."""
    template = templates()[fault.template]
    plain = template.example(template.plain)
    return plain if plain.code == fault.example().code else None


def symptom_of(
    fault: PlantedFault, level: str, seed: str, inputs: int, backend: str
) -> SymptomScript:
    symptom = SymptomScript((fault.example(),), backend, inputs)
    if level == "medium":
        others = [x for x in templates().values() if fault.stage in x.stages and not x.gradient]
        others.sort(key=lambda each: digest(seed, each.name))
        decoys = [each.example(each.plain) for each in others if each.name != fault.template]
        branches = [fault.example(), *decoys[:_DECOYS]]
        random.Random(seed).shuffle(branches)
        return replace(symptom, examples=tuple(branches))
    if level == "hard" and fault.shows != "gradient":
        return replace(symptom, earlier=_earlier_call(fault))
    return symptom


def ordinary_call(fault: PlantedFault) -> SymptomScript:
    template = templates()[fault.template]
    return SymptomScript((template.example(template.plain),), STAGES[fault.stage].backend)


def _shows(runner: Runner, fault: PlantedFault, mistake: Mistake, symptom: SymptomScript) -> bool:
    """With the mistake, the ordinary call is right and the symptom is silently wrong."""
    seen = try_mistake(runner, mistake, [ordinary_call(fault), symptom])
    if len(seen) < 2 or not seen[1].is_wrong:
        return False
    if symptom.has_two_parts and not seen[1].starts_right:
        return False
    return try_all(runner, [symptom])[0].is_right
