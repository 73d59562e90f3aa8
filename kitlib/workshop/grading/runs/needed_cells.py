"""Which cells must run for a notebook's checks to show what they would after Run All."""

import re
from collections.abc import Sequence

from kitlib.releases.magic import FILES
from kitlib.workshop.cells import checks_in, names_in, variables_in
from kitlib.workshop.grading.editions import is_unchanged

_RELEASE_FILES = f"{FILES}/"  # stands among the names for what `%%on_release` cells write
_MAKES_A_WORKING_COPY = re.compile(r"(?m)^(\w+) = .*(patch\.(new|load)|working_copy|\bsearch)\(")


def cells_to_run(cells: Sequence[str], numbers: Sequence[str]) -> list[str]:
    """The checks of these exercises, the cells that the student wrote, and what those need.

    The lesson's other cells compile and draw for most of its time, and no check sees them. Nor
    does it see what is done in another torch, be that an old release or a working copy.
    """
    cells = cells[: _after_last_check(cells, numbers)]
    names = [names_in(cell) for cell in cells]
    for cell, each in zip(cells, names, strict=True):
        if FILES.name in cell:
            (each.bound if _is_on_release(cell) else each.needed).add(_RELEASE_FILES)
    # Data may be changed in place by any cell that names it.
    data = set().union(*map(variables_in, cells))
    changed = [each.bound | (each.needed & data) for each in names]
    copies = {found[1] for cell in cells for found in _MAKES_A_WORKING_COPY.finditer(cell)}

    def runs_anyway(i: int) -> bool:
        if _is_on_release(cells[i]):
            return False
        if set(checks_in(cells[i])) & set(numbers) or re.search("%load_ext|%%writefile", cells[i]):
            return True
        return not is_unchanged(cells[i]) and copies.isdisjoint(changed[i])

    # A cell needs each earlier one that changes a name which it reads. A function reads its names
    # when it is called, so for a cell that defines one, "earlier" reaches as far as its caller.
    reach: dict[int, int] = {}  # for each chosen cell, the last position at which its code may run
    wanted = [(i, i) for i in range(len(cells)) if runs_anyway(i)]
    while wanted:
        i, until = wanted.pop()
        if not re.search(r"\b(def|lambda)\b", cells[i]):
            until = i
        if reach.get(i, -1) < until:
            reach[i] = until
            wanted += [(j, until) for j in range(until) if changed[j] & names[i].needed]
    return [cells[i] for i in sorted(reach)]


def _is_on_release(cell: str) -> bool:
    return cell.lstrip().startswith("%%on_release")


def _after_last_check(cells: Sequence[str], numbers: Sequence[str]) -> int:
    """A check that is not written plainly, as in a function, may be run by any later cell."""
    lines = [line for cell in cells for line in cell.splitlines() if ".check" in line]
    if not all(re.match(r"exercise\([\"'][\d.]+[\"']\)|\s*#", line) for line in lines):
        return len(cells)
    checks = [i for i, cell in enumerate(cells) if set(checks_in(cell)) & set(numbers)]
    return max(checks, default=-1) + 1
