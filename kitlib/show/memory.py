"""What each program of a kernel loads and stores."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kitlib.show import picture as style
from kitlib.show.cells import CELL, draw_cells
from kitlib.show.picture import Picture, canvas, first_few, literal

MAX_PROGRAMS, MAX_ELEMENTS, MAX_STRAYS = 6, 12, 4


class Access(NamedTuple):
    program: int
    verb: str  # "loads", "stores", or "updates" for an atomic operation
    array: str
    element: int  # negative or too large if it lies outside the array


@dataclass
class AccessLog:
    programs: int
    sizes: dict[str, int]  # of each array
    accesses: dict[Access, str] = field(default_factory=dict)  # each with the line that made it

    def is_stray(self, access: Access) -> bool:
        return not 0 <= access.element < self.sizes[access.array]

    def races(self) -> Iterator[tuple[Access, Access]]:
        """Each store, with each access to its element by another program. Two stores come first."""
        by_element = defaultdict(list)
        for access in self.accesses:
            by_element[access.array, access.element].append(access)
        for rivals in by_element.values():
            stores = [access for access in rivals if access.verb == "stores"]
            others = [access for access in rivals if access.verb != "stores"]
            for store, rival in itertools.product(stores, [*stores, *others]):
                if store.program != rival.program:
                    yield store, rival


def accesses(trace: AccessLog) -> Picture:
    """A row for each program and a column for each element. Strays and races are marked."""
    raced = {(a.program, a.array, a.element) for race in trace.races() for a in race}
    letters: dict[tuple[int, str, int], str] = defaultdict(str)
    for program, verb, array, element in sorted(trace.accesses):
        letters[program, array, element] += verb[0].upper()
    programs = range(min(trace.programs, MAX_PROGRAMS))
    columns = {array: _columns(trace, array) for array in trace.sizes}
    width = sum(max(len(elements), 2) + 0.7 for elements in columns.values())
    figure = canvas(width * CELL + 1.2, (len(programs) + 2.2) * CELL)
    axes = figure.add_subplot()
    left = 0.0
    for array, elements in columns.items():
        texts = [[letters[p, array, e] for e in elements] for p in programs]
        for place, element in enumerate(elements):
            inside = 0 <= element < trace.sizes[array]
            for p in programs:
                if (text := texts[p][place]) or inside:
                    wrong = not inside or (p, array, element) in raced
                    draw_cells(axes, [[text]], [[wrong]], left + place, p, 1, muted=not text)
            colour = style.MUTED if inside else style.WRONG
            axes.text(left + place + 0.5, -0.1, str(element), ha="center", size=8, color=colour)
        axes.text(left + 0.05, -0.65, literal(array), family="monospace", size=10)
        left += max(len(elements), 2) + 0.7
    for p in programs:
        axes.text(-0.2, p + 0.5, f"program {p}", ha="right", va="center", size=10)
    axes.text(0.05, len(programs) + 0.55, _key(trace, bool(raced)), size=9, color=style.MUTED)
    axes.set(xlim=(0, width), ylim=(len(programs) + 0.7, -1.2), aspect="equal")
    axes.axis("off")
    lines = [_caption(trace, program) for program in programs]
    if raced:
        places = sorted({(array, element) for _, array, element in raced})[:MAX_STRAYS]
        lines.append(f"The programs race for {', '.join(f'{a}[{e}]' for a, e in places)}.")
    return Picture(figure, "\n".join(lines))


def _key(trace: AccessLog, has_race: bool) -> str:
    entries = ["L: loaded", "S: stored"]
    if any(access.verb == "updates" for access in trace.accesses):
        entries.append("U: updated atomically")
    if any(map(trace.is_stray, trace.accesses)):
        entries.append(f"{style.CROSS}: outside the array")
    if has_race:
        entries.append(f"{style.CROSS}: a race between programs")
    return "    ".join(entries)


def _columns(trace: AccessLog, array: str) -> list[int]:
    strays = {a.element for a in trace.accesses if a.array == array and trace.is_stray(a)}
    nearest = sorted(strays, key=abs)[:MAX_STRAYS]
    return sorted([*range(min(trace.sizes[array], MAX_ELEMENTS)), *nearest])


def _caption(trace: AccessLog, program: int) -> str:
    touched = defaultdict(list)
    for access in sorted(each for each in trace.accesses if each.program == program):
        touched[access.verb, access.array, trace.is_stray(access)].append(access.element)
    parts = []
    for (verb, array, stray), elements in touched.items():
        part = f"{verb} {array}[{_spans(elements)}]"
        parts.append(f"{part} (outside)" if stray else part)
    return f"Program {program} {', '.join(parts) or 'touches nothing'}."


def _spans(elements: list[int]) -> str:
    if len(elements) > 1 and elements == list(range(elements[0], elements[-1] + 1)):
        return f"{elements[0]} to {elements[-1]}"
    return first_few(elements, 8)
