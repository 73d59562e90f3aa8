"""Score `kitlib check`, `kitlib patch check` and the hand-over's test on the bugs of bugs.toml.

    python -m tests.unprepared.score source [NAME...]
    python -m tests.unprepared.score patches [NAME...]
    python -m tests.unprepared.score tests [NAME...]

The commands run in this process, so that they share one server with torch imported.
"""

import argparse
import contextlib
import io
import json
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from kitlib import cli, patch
from tests.unprepared.bugs import BUGS, undo_all

TIMEOUT = 1800  # seconds for a route, so that a busy machine does not lower the score


def kitlib(*words):
    """The exit status of a command, and what it printed."""
    with (
        mock.patch.object(sys, "argv", ["kitlib", *map(str, words)]),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        try:
            cli.main()
        except SystemExit as stop:
            return stop.code, printed.getvalue()
    raise AssertionError("the command did not exit")


def score_source(bugs):
    """For each bug, which goals its suspects meet, and a line that lists them."""
    for bug in bugs:
        _, printed = kitlib("check", bug.case, "--route", bug.route, "--json", "--timeout", TIMEOUT)
        suspects = json.loads(printed)["routes"][bug.route]["source"] if printed else []
        hits = [bug.is_in(each["file"], each["function"]) for each in suspects]
        named = ", ".join(each["function"] for each in suspects) or "none"
        goals = {"among the five": any(hits[:5]), "first": any(hits[:1])}
        yield bug, goals, f"{bug.function} is guilty; the suspects are {named}"


def score_patches(bugs):
    """For each patch, whether it is judged rightly, and the verdict. Status 2 is always a miss."""
    with patch.temporary() as copy:
        for bug in bugs:
            for kind in bug.patches if len(bug.patches) > 1 else ():
                undo_all(copy)
                bug.patches[kind].apply(copy)
                status, said = kitlib("patch", "check", copy.folder, bug.case, "--route", bug.route)
                is_right = status == (0 if kind == "right" else 1)
                goals = {"judged rightly": is_right, f"{kind} patch": is_right}
                yield bug, goals, f"the {kind} patch gets status {status}\n{said}"


def score_tests(bugs):
    """For each right patch, whether it is handed over, and whether its test fails on the others."""
    with patch.temporary() as copy, tempfile.TemporaryDirectory() as scratch:
        for bug in (each for each in bugs if len(each.patches) > 1):
            undo_all(copy)
            bug.patches["right"].apply(copy)
            out = Path(scratch, bug.name)
            status, said = kitlib(
                "patch", "hand-over", copy.folder, bug.case, out, "--route", bug.route
            )
            test = out / f"test_{bug.name}.py"
            # A test is written only once it has been seen to pass with the patch.
            yield bug, {"handed over": status == 0}, said if status else test.read_text("utf-8")
            for kind in (each for each in bug.patches if each != "right" and status == 0):
                undo_all(copy)
                bug.patches[kind].apply(copy)
                said = copy.run([sys.executable, test], timeout=TIMEOUT).stderr
                has_failed = bool(re.search(r"(?m)^FAILED \((failures|errors)=1\)", said))
                yield bug, {"its test fails": has_failed}, f"with the {kind} patch"


def main():
    tools = {"source": score_source, "patches": score_patches, "tests": score_tests}
    by_name = {bug.name: bug for bug in sorted(BUGS, key=lambda bug: not bug.set_aside)}
    parser = argparse.ArgumentParser(description="Score a tool on bugs that nobody prepared.")
    parser.add_argument("tool", choices=tools)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the bugs; by default, all")
    asked = parser.parse_args()
    if unknown := set(asked.names) - set(by_name):
        parser.error(f"bugs.toml does not list {', '.join(sorted(unknown))}")

    met, tried, started = Counter(), Counter(), time.monotonic()
    for bug, goals, details in tools[asked.tool]([by_name[x] for x in asked.names or by_name]):
        marks = ", ".join(f"{goal}: {'yes' if is_met else 'NO'}" for goal, is_met in goals.items())
        print(f"[{time.monotonic() - started:.0f} s] {bug.name}: {marks}; {details}", flush=True)
        for goal, is_met in goals.items():
            row = ("set aside" if bug.set_aside else "the others", goal)
            met[row] += is_met
            tried[row] += 1
    for row, count in tried.items():
        print(f"{', '.join(row)}: {met[row]} of {count}")


if __name__ == "__main__":
    main()
