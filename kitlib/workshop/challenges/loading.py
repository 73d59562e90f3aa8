"""Read a challenge, one of the kit's cases, or any case file."""

import ast
import csv
import difflib
import functools
import os
import tomllib
from dataclasses import replace
from pathlib import Path

from kitlib import catalog, paths
from kitlib.errors import KitError
from kitlib.patch import Edit
from kitlib.programs.files.case_text import read, without_main
from kitlib.review.reported_bug import STAGES, require_route
from kitlib.workshop.challenges.definition import LiveBug

_CHALLENGES, _CASES = paths.DATA / "challenges", paths.DATA / "cases"


def names() -> list[str]:
    """The five challenges, and then the kit's cases, whether or not they are alive."""
    return [*_entries(), *sorted(path.stem for path in _CASES.glob("*.py"))]


def challenge(name: str | os.PathLike[str], route: str | None = None) -> LiveBug:
    """A challenge such as "mask", a case that `kitlib patch list` shows, or a case file."""
    if isinstance(name, str) and name in names():
        found = _named(name)
    elif os.fspath(name).endswith(".py") or Path(name).is_file():
        found = _from_file(Path(name).expanduser())
    else:
        close = difflib.get_close_matches(os.fspath(name), names(), n=1)
        guess = "".join(f" Did you mean {each}?" for each in close)
        raise KitError(
            f"No challenge or case is called {name!r}.{guess} Choose from: "
            f"{', '.join(_entries())}; a case that `kitlib patch list` shows; or a case file."
        )
    if route is None:
        return found
    require_route(route)
    return replace(found, routes=(route,))


def _entries() -> dict[str, catalog.Challenge]:
    return {each.name: each for each in catalog.CHALLENGES}


@functools.cache  # it remembers how many hints it has shown
def _named(name: str) -> LiveBug:
    if entry := _entries().get(name):
        data = tomllib.loads((_CHALLENGES / f"{name}.toml").read_text(encoding="utf-8"))
        return replace(
            _from_file(_CHALLENGES / f"{name}.py"),
            title=entry.title,
            scope=entry.scope,
            out_of_scope=tuple(data.get("out_of_scope", ())),
            routes=(data["route"],),
            upstream=data.get("upstream"),
            complaint=data["complaint"],
            written_hints=tuple(data["hints"]),
            model_patch=tuple(Edit(**each) for each in data["model_patch"]),
        )
    rows = [row for row in _rows() if row["case"] == name]
    routes = [route for route in STAGES if any(row["route"] == route for row in rows)]
    upstream = next((row["upstream"] for row in rows if row["upstream"]), None)
    case = _from_file(_CASES / f"{name}.py")
    return replace(case, routes=tuple(routes or ["inductor"]), upstream=upstream)


@functools.cache
def _rows() -> list[dict[str, str]]:
    tables = ((_CASES / f"{name}.csv").read_text("utf-8") for name in ("verdicts", "reports"))
    return [row for table in tables for row in csv.DictReader(table.splitlines())]


def _from_file(path: Path) -> LiveBug:
    source = read(path)
    title = ast.get_docstring(ast.parse(source)) or path.name
    return LiveBug(
        name=path.stem,
        title=" ".join(title.partition("\n\n")[0].split()).removesuffix("."),
        source=without_main(source),
        routes=(),
        folder=str(path.resolve().parent),
    )
