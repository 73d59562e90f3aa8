"""Read a student's notebook: its code, which lesson it is, and which edition of that."""

import functools
from dataclasses import dataclass, field

from kitlib.catalog import BUGS
from kitlib.errors import KitError
from kitlib.workshop.cells import checks_in
from kitlib.workshop.exercises import of_bug
from kitlib.workshop.grading import editions
from kitlib.workshop.grading.files import File
from kitlib.workshop.publish import pack

MAX_NOTEBOOK_BYTES = 50_000_000


@dataclass(eq=False)
class Notebook:
    file: File
    lessons: set[str]  # as the kit names its notebooks, such as "01_split_cat"
    cells: list[str] = field(default_factory=list)  # the code
    edition: int = editions.TODAY
    problem: str | None = None


@functools.cache
def names() -> list[str]:
    """Of the kit's notebooks, with or without exercises."""
    return [path.stem for path in pack.notebooks()]


@functools.lru_cache(maxsize=4096)
def read(file: File) -> Notebook:
    """A notebook is known by the exercises that it checks, or else by its name or its metadata."""
    named = {name for name in names() if name in file.shown.name.lower()}
    if file.problem:
        return Notebook(file, named, problem=file.problem)
    if file.path.stat().st_size > MAX_NOTEBOOK_BYTES:
        too_large = f"is over {MAX_NOTEBOOK_BYTES // 10**6} MB: clear its outputs"
        return Notebook(file, named, problem=too_large)
    try:
        cells = pack.code_cells(pack.read(file.path))
        numbers = {number for cell in cells for number in checks_in(cell)}
    except (KitError, AttributeError, TypeError):
        return Notebook(file, named, problem="is corrupt")

    stamp = pack.stamp(file.path)
    tasks = [(bug, task) for bug in BUGS for task in of_bug(bug) if task.number in numbers]
    checked = {bug.notebook for bug, _ in tasks}
    stamped = {str(stamp.get("lesson"))} & set(names())
    lessons = checked or named or stamped
    if len(checked) == 1 and named and named.isdisjoint(bug.notebook for bug in BUGS):
        lessons = named  # the start notebook may check an exercise, to show how that is done
    edition = editions.edition_of(cells, stamp.get("edition"))
    return Notebook(file, lessons, cells, max([edition, *(task.edition for _, task in tasks)]))


def is_untouched(file: File) -> bool:
    """Whether it is a notebook with no code but the kit's."""
    return file.is_notebook and all(map(editions.is_unchanged, read(file).cells))
