"""For IPython: fix the challenge that is named, and time a run and a review after each edit."""

import sys
import time
from dataclasses import replace
from pathlib import Path

from kitlib.workshop import challenge

bug, edits = challenge(sys.argv[1]), int(sys.argv[2])
copy, (fix,) = bug.working_copy(), bug.model_patch
copy.edit(fix)
Path("reported.py").write_text(bug.script, encoding="utf-8")

for number in range(edits):
    copy.edit(
        replace(fix, anchor=fix.lines.split("\n")[0], lines=f"_ = {number}", position="before")
    )
    start = time.perf_counter()
    assert copy.run_script("reported.py").ok
    middle = time.perf_counter()
    assert bug.check(copy).fixed
    print(middle - start, time.perf_counter() - middle)
