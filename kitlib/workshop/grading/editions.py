"""The editions of the lessons. A student's total has only the exercises that their edition had.

data/editions.json describes each released edition, in order: for each lesson, the stamp in its
metadata, and a digest of each code cell, both solved and as a stub.
"""

import functools
import hashlib
import json

from kitlib import paths
from kitlib.releases.recordings import trimmed
from kitlib.workshop.publish import pack
from kitlib.workshop.stubs import without_solutions

_RELEASED: list[dict[str, dict[str, str]]] = json.loads((paths.DATA / "editions.json").read_bytes())
TODAY = len(_RELEASED) + 1
_ALL = range(1, TODAY + 1)


def edition_of(cells: list[str], stamp: str | None) -> int:
    """By its stamp, or else by which edition has most of its cells, since Colab strips stamps."""
    for edition, lessons in enumerate(_RELEASED, 1):
        if stamp in [lesson["edition"] for lesson in lessons.values()]:
            return edition
    digests = set(map(_digest, cells))
    return max(_ALL, key=lambda edition: (len(digests & _digests_of(edition)), edition))


def is_unchanged(cell: str) -> bool:
    """Whether a lesson of any edition has this very cell."""
    return any(_digest(cell) in _digests_of(edition) for edition in _ALL)


def _digest(cell: str) -> str:
    text = "\n".join(trimmed(cell))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


@functools.cache
def _digests_of(edition: int) -> set[str]:
    if edition < TODAY:
        lessons = _RELEASED[edition - 1].values()
        return {digest for lesson in lessons for digest in lesson["cells"].split()}
    cells = [cell for path in pack.notebooks() for cell in pack.code_cells(pack.read(path))]
    return set(map(_digest, [*cells, *map(without_solutions, cells)]))
