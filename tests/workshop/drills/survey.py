"""Survey the faults, and verify drills. docs/drills.md has the method and the counts.

    python tests/workshop/drills/survey.py find NOTES [STAGE...]   search, and add to the notes
    python tests/workshop/drills/survey.py index NOTES             write data/drills/faults.csv
    python tests/workshop/drills/survey.py verify NOTES FIRST LAST verify the drills of these seeds
    python tests/workshop/drills/survey.py counts NOTES

A STAGE such as meta:roll,split names its templates too. NOTES is a folder. Stop a command at any time: it goes on from there. Several may run at once.
"""

import itertools
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from kitlib.patch import installed, warm_runs
from kitlib.patch.running import Runner
from kitlib.workshop import drills
from kitlib.workshop.drills import index
from kitlib.workshop.drills.search import search
from kitlib.workshop.drills.stages import LEVELS, STAGES
from kitlib.workshop.drills.templates import templates
from kitlib.workshop.drills.trials import JOBS

MOST_TRIES = 30  # for one template in one stage, so that the faults spread over many functions


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def add(file, entry):
    with file.open("a") as notes:
        notes.write(json.dumps(entry) + "\n")


def find(notes, *stages):
    runner, file = Runner.of(installed.find()), notes / "found.jsonl"
    queues = []
    for stage, _, named in (each.partition(":") for each in stages or STAGES):
        names = named.split(",") if named else reversed(templates())
        queues.append([(stage, templates()[x]) for x in names if stage in templates()[x].stages])
    for stage, template in filter(None, itertools.chain(*itertools.zip_longest(*queues))):
        done = read(file)
        if any((each["stage"], each["template"]) == (stage, template.name) for each in done):
            continue
        before = {tuple(x) for each in done if each["stage"] == stage for x in each["settled"]}
        settled = set(before)
        tries = list(itertools.islice(search(runner, stage, template, "", settled), MOST_TRIES))
        faults = [index.as_row(each) for each in tries if each]
        entry = {"stage": stage, "template": template.name, "tries": len(tries), "faults": faults}
        add(file, entry | {"settled": sorted(settled - before)})
        print(f"{stage}, {template.name}: {len(faults)} of {len(tries)}", flush=True)


def faults_in(notes):
    rows = [row for each in read(notes / "found.jsonl") for row in each["faults"]]
    # A function can serve two stages, and its mistake is still one fault.
    return list({(row["file"], row["mark"]): index.from_row(row) for row in rows}.values())


def write_index(notes):
    index.write(faults_in(notes))


def run_symptom(drill, runner):
    return warm_runs.run_script(runner, drill.folder / "symptom.py", modules=JOBS)


def verify(notes, first, last):
    """Each drill is made, run and checked as a learner's is. The levels take turns."""
    file = notes / "verified.jsonl"
    for number in range(int(first), int(last) + 1):
        seed, level = f"seed {number}", LEVELS[number % len(LEVELS)]
        if any(each["seed"] == seed for each in read(file)):
            continue
        with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
            drill = drills.new(Path(folder, "drill"), seed, level=level)
            in_copy = run_symptom(drill, drill.copy.runner())
            checks = {
                "fails in the copy": "AssertionError" in in_copy.stderr and not in_copy.ok,
                "passes in the installed torch": run_symptom(
                    drill, Runner.of(drill.copy.origin)
                ).ok,
                "untouched is refused": not drill.check().fixed,
            }
            fix = Path(folder, "fix.diff")
            fix.write_text(drill.answer()["fix"], encoding="utf-8")
            drill.copy.apply(fix)
            checks["true fix passes"] = drill.check().fixed
        add(file, {"seed": seed, "level": level, "fault": index.as_row(drill.fault), **checks})
        print(seed, level, drill.fault.stage, drill.fault.function, checks, flush=True)


def counts(notes):
    faults, tries = faults_in(notes), Counter()
    for each in read(notes / "found.jsonl"):
        tries[each["stage"]] += each["tries"]
    print("| stage | mistakes tried | faults | functions |")
    for stage in [*STAGES, None]:
        own = [each for each in faults if stage in (each.stage, None)]
        functions = {(each.file, each.function) for each in own}
        tried = tries[stage] if stage else tries.total()
        print(f"| {stage or 'all'} | {tried} | {len(own)} | {len(functions)} |")
    verified = read(notes / "verified.jsonl")
    good = [each for each in verified if all(each.values())]
    different = {(each["fault"]["file"], each["fault"]["mark"]) for each in verified}
    print(f"{len(good)} of {len(verified)} drills are sound, with {len(different)} faults.")
    print(Counter(each["fault"]["stage"] for each in verified))


if __name__ == "__main__":
    command, notes, *rest = sys.argv[1:]
    Path(notes).mkdir(exist_ok=True)
    commands = {"find": find, "index": write_index, "verify": verify, "counts": counts}
    commands[command](Path(notes), *rest)
