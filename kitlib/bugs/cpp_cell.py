"""Compile the C++ of a notebook's cell."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from kitlib.errors import KitError
from kitlib.process import run_limited

SECONDS = 240
MAX_LINES = 12


class CompileError(KitError):
    """The cell does not build. `listing` is what the compiler said, and must not be wrapped."""

    def __init__(self, message: str = "", listing: str = "") -> None:
        super().__init__(f"{message}\n{listing}".rstrip())
        self.listing = listing


def compile_cell(code: str, command: Sequence[str], folder: Path) -> None:
    """Write the code to cell.cpp in the folder, and run the command there."""
    (folder / "cell.cpp").write_text(code, encoding="utf-8")
    # No optimisation: it is quick, and a stray read or an endless loop is not quietly removed.
    flags = ["-O0", "-Wno-psabi", "-Werror=return-type"]
    built = run_limited(
        [*command, *flags], timeout=SECONDS, cwd=folder, env=os.environ | {"LC_ALL": "C"}
    )
    if not built.fault:
        return
    # The first error in the learner's own lines says most. The rest is often its echo.
    lines = re.sub(r"/\S+/", "", built.stderr).splitlines()
    own = (i for i, line in enumerate(lines) if re.match(r"(\./)?cell\.cpp:\d+:\d+: .*error", line))
    other = (i for i, line in enumerate(lines) if re.search("error|[Uu]ndefined", line))
    first = next(own, next(other, 0))
    quoted = itertools.takewhile(lambda line: line.startswith(" "), lines[first + 1 :])
    listing = "\n".join(line[:300] for line in [*lines[first : first + 1], *quoted][:MAX_LINES])
    place = re.search(r"cell\.cpp:(\d+):", listing) or re.search(r"cell\.cpp:(\d+):", built.stderr)
    where = f", at line {place[1]} of your cell" if place else ""
    raise CompileError(f"The compiler {built.fault}{where}:", listing)
