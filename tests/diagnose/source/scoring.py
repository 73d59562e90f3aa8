"""Score the ranking of the suspects on planted faults and on real bugs, without compiling again.

    python -m tests.diagnose.source.scoring record FOLDER [WORD...]
    python -m tests.diagnose.source.scoring score FOLDER [WORD...]

`record` checks each program, and keeps what the experiments found. It skips what FOLDER has
already. `score` ranks that evidence again, so it shows a change to the priors or to `ranked`.
A change to an experiment or to its strength needs a new recording. A WORD keeps only the faults
whose name has it, such as "real" or "planted-dynamo".
"""

import argparse
import copyreg
import importlib
import marshal
import os
import pickle
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType
from unittest import mock

from kitlib import process
from kitlib.compare.findings import Finding
from kitlib.compare.quiet import quietly
from kitlib.compare.routes import ROUTES
from kitlib.diagnose import checker
from kitlib.diagnose.explain import explanation, suspects
from kitlib.diagnose.explain.experiments import Experiments
from kitlib.diagnose.source import ordinary, ranking
from kitlib.diagnose.source.coverage import Coverage
from kitlib.internals.source.handlers import registered_operators
from kitlib.patch import installed, warm_runs
from kitlib.patch.commands import Runner
from kitlib.process import live_code
from kitlib.programs.files import sources
from kitlib.workshop.drills import index, trials
from kitlib.workshop.drills.search import PlantedFault
from kitlib.workshop.drills.symptoms import SymptomScript
from tests.unprepared.bugs import BUGS

MOST_OF_A_STAGE = 8  # planted faults, each in another function
SECONDS = 600
# For each stage of the drills, the quickest route that runs its files. The rest need Inductor.
QUICKEST = {
    "dynamo": "dynamo",
    "decompositions": "aot_eager_decomp_partition",
    "onnx": "onnx-torchscript",
}

copyreg.pickle(CodeType, lambda code: (marshal.loads, (marshal.dumps(code),)))


@dataclass(frozen=True)
class Fault:
    name: str
    group: str
    file: str
    function: str
    route: str
    case: str  # the text of a case file
    planted: PlantedFault | None = None

    def is_in(self, function):
        """Whether this is the guilty function, is defined inside it, or holds its definition."""
        outer, inner = sorted([f"{self.function}.", f"{function.function}."], key=len)
        return function.file == self.file and inner.startswith(outer)


@dataclass(frozen=True)
class Recording:
    """All that the ranking is given."""

    stage: str
    coverage: Coverage
    parts: tuple[str, ...]
    evidence: list[ranking.Evidence]
    failing_runs: list[set]
    registered: dict  # a planted fault moves the lines of its file, and so changes their code

    def suspects(self, route):
        with mock.patch.object(ranking, "registered_operators", lambda: self.registered):
            priors = ranking.priors(self.coverage, ordinary.shares(ROUTES[route]), self.parts)
        found = ranking.ranked(priors, self.evidence, self.failing_runs, self.coverage.long())
        return [function for function, _ in suspects.in_order(found, self.stage)]


def real_faults():
    for bug in BUGS:
        text = bug.case.read_text(encoding="utf-8")
        yield Fault(f"real-{bug.name}", "real", bug.file, bug.function, bug.route, text)


def planted_faults():
    """A mark is a digest, so this sample is as good as random, and is the same every time."""
    known = sorted(index.known_faults(), key=lambda fault: fault.mark)
    by_function = {(fault.file, fault.function): fault for fault in known}
    taken = Counter()
    for fault in by_function.values():
        taken[fault.stage] += 1
        if taken[fault.stage] <= MOST_OF_A_STAGE:
            text = SymptomScript((fault.example(),), "inductor").script()
            if fault.shows == "gradient":
                text += '\nCOMPARE = ["gradients"]\n'
            name, route = f"planted-{fault.stage}-{fault.mark}", QUICKEST.get(fault.stage)
            place = fault.file, fault.function
            yield Fault(name, f"planted, {fault.stage}", *place, route or "inductor", text, fault)


def recorded_check(case, route, swap):
    """In a child: the finding's verdict, and the evidence behind its suspects."""
    if swap and not live_code.take_in(*swap):
        yield "not planted", None
        return
    recordings, concluded = [None], suspects._concluded

    def recording(runs: Experiments, stage, *rest):
        evidence = [replace(x, why=x.why if type(x.why) is str else "") for x in runs.evidence]
        given = runs.coverage, runs.parts, evidence, runs.failing_runs
        served = {x: registered_operators().get(x) for x in runs.coverage.functions.values()}
        recordings.append(Recording(stage.name, *given, {x: y for x, y in served.items() if y}))
        return concluded(runs, stage, *rest)

    with (
        mock.patch.object(suspects, "_concluded", recording),
        mock.patch.object(explanation, "judge", lambda *_: Finding("skipped")),  # the kit's cure
    ):
        *_, last = checker._examine_file(sources.read(case), route, None, True, False, False)
    found = last[route]
    yield f"{found.verdict}; {found.stage}; {found.lines}", recordings[-1]


def record(folder, faults):
    folder.mkdir(exist_ok=True)
    runner = Runner.of(installed.find())
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[3])
    python = warm_runs.python_for(runner, "torch.compile", (__name__, "onnx", "onnxruntime"))
    python = replace(python, preload=_with_the_exporter(python.preload))
    for fault in faults:
        if (stored := folder / f"{fault.name}.pickle").exists():
            continue
        with quietly():
            ordinary.shares(ROUTES[fault.route])  # here, where nothing is planted
        (case := stored.with_suffix(".py")).write_text(fault.case, encoding="utf-8")
        swap = fault.planted and trials.swap_for(runner, fault.planted.mistake(runner))
        job = recorded_check, case, fault.route, swap
        found, crash = process.isolated(*job, python=python, timeout=SECONDS)
        verdict, recording = found[0] if found else (f"crashed: {crash}", None)
        stored.write_bytes(pickle.dumps((verdict, recording)))
        print(f"{fault.name}: {verdict}", flush=True)


def _with_the_exporter(preload):
    return (*preload[:-1], "kitlib.internals.caches:warm_exporter", preload[-1])


def score(folder, faults):
    """A planted fault that does not show on its route is left out. One with no suspects misses."""
    totals = {}
    for fault in faults:
        verdict, recording = pickle.loads((folder / f"{fault.name}.pickle").read_bytes())
        if fault.planted and not verdict.startswith(("mismatch", "error", "crashed")):
            continue
        named = recording.suspects(fault.route) if recording else []
        hits = [fault.is_in(each) for each in named]
        totals.setdefault(fault.group, Counter()).update(all=1, five=any(hits), first=any(hits[:1]))
        if not any(hits[:1]):
            place = f"suspect {hits.index(True) + 1}" if any(hits) else "missed"
            print(f"{fault.name}: {fault.function} is {place} of {[x.function for x in named]}")
    for group, total in sorted(totals.items()):
        print(f"{group}: of {total['all']}, {total['five']} among five and {total['first']} first")


def main():
    commands = {"record": record, "score": score}
    parser = argparse.ArgumentParser(description="Score the ranking of the suspects.")
    parser.add_argument("command", choices=commands)
    parser.add_argument("folder", type=Path)
    parser.add_argument("words", nargs="*", metavar="WORD", default=[""])
    asked = parser.parse_args()
    faults = [*real_faults(), *planted_faults()]
    chosen = [fault for fault in faults if any(word in fault.name for word in asked.words)]
    commands[asked.command](asked.folder.absolute(), chosen)


if __name__ == "__main__":
    importlib.import_module(__spec__.name).main()  # a child cannot import from `__main__`
