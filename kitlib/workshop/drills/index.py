"""Where the rules were found to bite. It only saves searching: each entry is tried before use."""

import csv
import dataclasses
import functools
import io
from collections.abc import Iterable

from kitlib import paths
from kitlib.workshop.drills.search import PlantedFault

FILE = paths.DATA / "drills" / "faults.csv"


@functools.cache
def known_faults() -> list[PlantedFault]:
    with FILE.open(encoding="utf-8", newline="") as file:
        return [from_row(row) for row in csv.DictReader(file)]


def write(faults: Iterable[PlantedFault]) -> None:
    text = io.StringIO()
    columns = [each.name for each in dataclasses.fields(PlantedFault)]
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(map(as_row, faults), key=lambda row: list(row.values())))
    paths.write_whole(FILE, text.getvalue().encode())


def as_row(fault: PlantedFault) -> dict[str, str]:
    return dataclasses.asdict(fault) | {"choices": " ".join(map(str, fault.choices))}


def from_row(row: dict[str, str]) -> PlantedFault:
    choices = tuple(map(int, row["choices"].split()))
    return PlantedFault(**row | {"choices": choices})  # type: ignore[arg-type]
