"""Survey the faults, and verify drills. docs/drills.md has the method and the counts.

    python tests/workshop/drills/survey.py find NOTES [STAGE...]   search, and add to the notes
    python tests/workshop/drills/survey.py index NOTES             write data/drills/faults.csv
    python tests/workshop/drills/survey.py verify NOTES FIRST LAST verify the drills of these seeds
    python tests/workshop/drills/survey.py counts NOTES

A STAGE such as meta:roll,split names its templates too. NOTES is a folder.
Stop a command at any time: it goes on from there. Several may run at once.
"""

import itertools
import json
import sys
from collections import Counter
from pathlib import Path

from kitlib import patch, process
from kitlib.patch import installed, warm_runs
from kitlib.patch.commands import Runner
from kitlib.workshop.drills import index, judge
from kitlib.workshop.drills.search import mistakes_of, search
from kitlib.workshop.drills.selection import select
from kitlib.workshop.drills.stages import LEVELS, STAGES
from kitlib.workshop.drills.templates import templates
from kitlib.workshop.drills.trials import JOBS

MOST_TRIES = 30  # for one template in one stage, so that the faults spread over many functions
# The marks of faults that break nearly every use of their operator, which nobody would merge.
UNBELIEVABLE = {"27e6a722", "c4f31fac", "b2bccf19", "766385a4", "d7f660b4", "78cce12b"}
UNBELIEVABLE |= {"216dab4e", "ab93a9b7", "66252ad5", "e9a047ed", "eef2b9a3"}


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
    faults = {(row["file"], row["mark"]): index.from_row(row) for row in rows}.values()
    # A rule may have been made stricter since the notes were taken.
    package = Path(installed.find().folder)
    marks = {x: {each.mark for each in mistakes_of(package, x)} for x in {x.file for x in faults}}
    return [each for each in faults if each.mark in marks[each.file] - UNBELIEVABLE]


def write_index(notes):
    """The notes add to the index. They need not hold the faults that it has already."""
    known = {each.fingerprint: each for each in [*faults_in(notes), *index.known_faults()]}
    index.write(known.values())


def verify(notes, first, last):
    """The levels take turns. One working copy serves all the seeds, to save starting PyTorch."""
    file = notes / "verified.jsonl"
    process.jobs._MOST_SERVERS = 6  # for two torches, and three kinds of script
    with patch.temporary() as copy:
        for number in range(int(first), int(last) + 1):
            seed, level = f"seed {number}", LEVELS[number % len(LEVELS)]
            if not any(each["seed"] == seed for each in read(file)):
                add(file, entry := {"seed": seed, "level": level, **verified(copy, seed, level)})
                print(entry, flush=True)


def verified(copy, seed, level):
    stock = Runner.of(copy.origin)
    chosen = select(stock, seed, None, level)
    script, source = copy.folder / "symptom.py", copy.folder / "torch" / chosen.mistake.file
    script.write_text(chosen.symptom.script(), encoding="utf-8")
    true = source.read_text(encoding="utf-8")

    source.write_text(chosen.mistake.applied_to(true), encoding="utf-8")
    in_copy = warm_runs.run_script(copy.runner(), script, modules=JOBS)
    untouched = judge.review(copy, chosen.fault, chosen.symptom)
    source.write_text(true, encoding="utf-8")
    return {
        "fault": index.as_row(chosen.fault),
        "fails in the copy": not in_copy.ok and bool(in_copy.stdout),  # it prints both results
        "passes in the installed torch": warm_runs.run_script(stock, script, modules=JOBS).ok,
        "untouched is refused": not untouched.fixed,
        "true fix passes": judge.review(copy, chosen.fault, chosen.symptom).fixed,
    }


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
    drills = read(notes / "verified.jsonl")
    good = [each for each in drills if all(each.values())]
    different = {(each["fault"]["file"], each["fault"]["mark"]) for each in drills}
    print(f"{len(good)} of {len(drills)} drills are sound, with {len(different)} faults.")
    print(Counter(each["fault"]["stage"] for each in drills))


if __name__ == "__main__":
    command, notes, *rest = sys.argv[1:]
    Path(notes).mkdir(exist_ok=True)
    commands = {"find": find, "index": write_index, "verify": verify, "counts": counts}
    commands[command](Path(notes), *rest)
