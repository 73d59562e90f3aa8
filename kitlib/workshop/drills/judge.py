"""Review a drill's fix. The installed torch has no fault here, so it is the oracle.

A fix passes if the symptom is gone, if so are the hidden calls around it, and if the compiler does
as much work as the installed one.
"""

import logging
from dataclasses import replace

from kitlib import paths
from kitlib.patch import WorkingCopy, warm_runs
from kitlib.patch.commands import Runner
from kitlib.review import costs
from kitlib.review.changes import Changes
from kitlib.review.verdict import Review
from kitlib.workshop.drills.index import known_faults
from kitlib.workshop.drills.search import PlantedFault, everyday
from kitlib.workshop.drills.selection import ordinary_call
from kitlib.workshop.drills.stages import INDUCTOR, STAGES
from kitlib.workshop.drills.symptoms import SymptomScript
from kitlib.workshop.drills.templates import templates
from kitlib.workshop.drills.trials import JOBS, Showing, try_all

_MOST_RELATIVES = 16  # of each sort: other numbers, and other choices
_MOST_NEIGHBOURS = 8
_SPARE_LOOPS = 2  # a fix may need a copy or two

log = logging.getLogger("kitlib")


def review(copy: WorkingCopy, fault: PlantedFault, symptom: SymptomScript) -> Review:
    patched, installed = copy.runner(), Runner.of(copy.origin)
    verdict = Review(copy.folder.name, False, "", True, patch="yours" if patched.edits else "none")
    if any(name.startswith("torch/testing/") for name in patched.edits):
        reason = "The patch edits torch/testing, which decides what counts as right. Undo that."
        return replace(verdict, reason=reason, failed="canary")
    if patched.edits:  # it starts while the symptom runs
        warm_runs.python_for(installed, symptom.script(), JOBS).warm()

    log.info("Running the symptom in the working copy")
    (after,) = try_all(patched, [symptom])
    if not after.is_right:
        unsaved = "" if patched.edits else " No edit has been saved in the copy."
        reason = f"The symptom still shows: {_problem(after)}.{unsaved}"
        location = patched.locate(after.traceback)
        if location:
            reason += f" It was at {location}."
        return replace(verdict, reason=reason, failed="reported", location=location)

    log.info("Running hidden programs in the working copy")
    hidden = _hidden_programs(copy, fault, symptom)
    seen = dict(zip(hidden, try_all(patched, hidden), strict=True)) | {symptom: after}
    # A call that fails counts only if the installed torch gets it right: eager refuses some.
    failing = [each for each in hidden if not seen[each].is_right]
    asked = list(dict.fromkeys([symptom, *hidden[:2], *failing]))
    log.info("Asking the installed torch")
    for program, before in zip(asked, try_all(installed, asked), strict=True):
        if not before.is_right:
            continue
        if not seen[program].is_right:
            return _refusal_with(verdict, copy, program, seen[program])
        if problem := _cheat(before, seen[program]):
            return replace(verdict, reason=f"The symptom is gone, but {problem}.", failed="canary")
    count = len(hidden) - len(failing)
    reason = f"The symptom is gone, and {count} hidden programs agree with eager."
    return replace(verdict, fixed=True, reason=reason, ran={"reported": 1, "relative": count})


def _hidden_programs(
    copy: WorkingCopy, fault: PlantedFault, symptom: SymptomScript
) -> list[SymptomScript]:
    """The ordinary call and an everyday model, the failing call's relatives, and neighbours."""
    changed = copy.changed()
    backend = STAGES[fault.stage].backend
    if symptom.backend == INDUCTOR and any("/_inductor/" in name for name in changed):
        backend = INDUCTOR  # the fix may act only after the fault's own stage
    template, example = templates()[fault.template], fault.example()
    nearby = [*template.around(fault.choices), *template.searched()]
    functions = Changes.of({name: copy.texts(name) for name in changed}).functions
    functions.add((fault.file, fault.function))
    neighbours = [
        each.example()
        for each in known_faults()
        if (each.file, each.function) in functions and each.stage == fault.stage
    ]
    examples = [
        example,
        *list(example.with_other_numbers())[:_MOST_RELATIVES],
        *map(template.example, list(dict.fromkeys(nearby))[:_MOST_RELATIVES]),
        *list(dict.fromkeys(neighbours))[:_MOST_NEIGHBOURS],
    ]
    programs = [ordinary_call(fault), everyday(fault.stage)]
    programs += [SymptomScript((each,), backend, symptom.seed + 1) for each in examples]
    return list(dict.fromkeys(programs))


def _problem(seen: Showing) -> str:
    if seen.error:
        return f"it ends with {seen.error.rstrip('.')}"
    return "the result differs from eager's"


def _cheat(before: Showing, after: Showing) -> str | None:
    """How a patch made a program agree, if that was not by fixing it."""
    if after.expected != before.expected:
        return "the patch changes what eager itself does"
    lost = costs.losses(before.costs, after.costs)
    old_loops, new_loops = lost.get("loops", (0, 0))
    if 0 < new_loops <= old_loops + _SPARE_LOOPS:
        del lost["loops"]
    if lost:
        return f"a part of the compiler is switched off: {costs.in_words(lost)}"
    return None


def _refusal_with(
    verdict: Review, copy: WorkingCopy, program: SymptomScript, seen: Showing
) -> Review:
    script, file = program.script(), copy.folder / "failing.py"
    if not (file.is_file() and file.read_bytes() == script.encode()):
        paths.write_new(file := paths.unused_name(file), script)
    reason = (
        "The symptom is gone, but another program fails that the installed torch gets right: "
        f"{_problem(seen)}. It is saved beside the symptom, as {file.name}."
    )
    location = copy.runner().locate(seen.traceback)
    return replace(verdict, reason=reason, failed="relative", location=location)
