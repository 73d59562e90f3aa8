"""Read a challenge, one of the kit's cases, or any case file."""

import ast
import csv
import difflib
import functools
import os
import re
import tomllib
from dataclasses import replace
from pathlib import Path

from kitlib import catalog, paths
from kitlib.errors import KitError
from kitlib.patch import Edit
from kitlib.programs.files import sources
from kitlib.programs.files.case_text import without_main
from kitlib.programs.files.samples import META
from kitlib.review.reported_bug import STAGES, require_route
from kitlib.workshop.challenges.definition import LiveBug

_CHALLENGES, _CASES = paths.DATA / "challenges", paths.DATA / "cases"


def names() -> list[str]:
    """The five challenges, and then the kit's cases, whether or not they are alive."""
    return [*_entries(), *sorted(path.stem for path in _CASES.glob("*.py"))]


def challenge(
    name: str | os.PathLike[str], route: str | None = None, *, unconfined: bool = False
) -> LiveBug:
    """A challenge such as "mask", a case that `kitlib patch list` shows, or a file.

    The file is a case, a script or a Markdown report. A report is a stranger's code, which would
    run with your own permissions from here on, so it needs `unconfined=True`.
    """
    if route is not None:
        require_route(route)
    if isinstance(name, str) and name in names():
        found = _named(name)
    elif Path(name).suffix in (".py", ".md") or Path(name).is_file():
        found = _from_file(Path(name).expanduser(), route, unconfined)
    else:
        close = difflib.get_close_matches(os.fspath(name), names(), n=1)
        guess = "".join(f" Did you mean {each}?" for each in close)
        raise KitError(
            f"No challenge or case is called {name!r}.{guess} Choose from: "
            f"{', '.join(_entries())}; a case that `kitlib patch list` shows; or a case file."
        )
    return found if route is None else replace(found, routes=(route,))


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


def _from_file(path: Path, route: str | None = None, unconfined: bool = False) -> LiveBug:
    file = sources.read(path, unconfined=unconfined)
    if file.is_report and not unconfined:
        raise KitError(
            f"{path} is a report, and so a stranger's code. `kitlib patch check` and `kitlib patch "
            "review` run it in a sandbox. For anything else, read it first, and then add "
            "--unconfined (in Python, unconfined=True)."
        )
    source, own_route = file.text, None
    if not file.is_case:
        from kitlib.diagnose.loader import as_case  # which imports torch, as a case need not

        case = as_case(file, route=None if route == META else route)
        source, own_route = case.source, case.route
    docstring = ast.get_docstring(ast.parse(file.text)) or ""
    title = re.sub(r"https?://\S+", "", docstring).strip() or path.name
    return LiveBug(
        name=path.stem,
        title=" ".join(title.partition("\n\n")[0].split()).removesuffix("."),
        source=without_main(source),
        routes=(own_route,) if own_route in STAGES else (),
        upstream=_issue_in(path.read_text("utf-8", "replace")),
        folder=str(file.folder),
    )


def _issue_in(text: str) -> str | None:
    """The PyTorch issue that a case's text names, unless it names several."""
    numbers = set(re.findall(r"(?:pytorch/pytorch(?:/issues/|#)|[Ii]ssue #?)(\d{4,7})\b", text))
    return f"pytorch/pytorch#{numbers.pop()}" if len(numbers) == 1 else None
