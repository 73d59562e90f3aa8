"""The hints of a drill. The early ones teach a move, and only the last names the function."""

from kitlib import catalog
from kitlib.workshop.drills.mistakes import Mistake
from kitlib.workshop.drills.search import PlantedFault
from kitlib.workshop.drills.stages import META, ONNX, STAGES
from kitlib.workshop.drills.symptoms import SymptomScript


def hints_for(fault: PlantedFault, mistake: Mistake, symptom: SymptomScript) -> list[str]:
    ground = STAGES[fault.stage]
    log = f" Run it with TORCH_LOGS={ground.logs}." if ground.logs else ""
    places = " ".join(f"torch/{each.partition('/*')[0]}" for each in ground.files)
    return [
        f"{_narrowing(symptom)} {_finding_the_stage(symptom)}".strip(),
        f"The fault is in {ground.title}.{log} {ground.reading}",
        f"{ground.searching} In the drill's folder, run:\n"
        f"    grep -rn --include='*.py' TEXT {places}",
        f"It is {mistake.kind}, in torch/{fault.file}. Put `breakpoint()` in the code that you "
        "found, step through it, and ask where the argument that matters stops being used rightly.",
        f"The fault is in `{fault.function}`, in torch/{fault.file}.",
    ]


def _narrowing(symptom: SymptomScript) -> str:
    vary = (
        "change one argument, size or dtype at a time until the result is right. What you changed "
        "is what the faulty code mishandles."
    )
    if len(symptom.examples) > 1:
        return f"Cut the model down: take out branches for as long as it still fails. Then {vary}"
    if symptom.earlier:
        return f"Only the second call is wrong. See whether it also fails alone. Then {vary}"
    if symptom.has_two_parts:
        return (
            "The result is right and the gradient is not, so look for an operator of the backward "
            f"graph. First {vary}"
        )
    return f"Find a call that works: {vary}"


def _finding_the_stage(symptom: SymptomScript) -> str:
    if symptom.backend in (META, ONNX):
        return ""
    backends = ", ".join(rung.backend for rung in catalog.LADDER.values())
    return f"Also try the backends in this order: {backends}. The first wrong one names the stage."
