"""Neighbours that are not made from the case: everyday programs, the kit's cases and OpInfo's."""

import re
import tomllib
from dataclasses import replace

from kitlib import paths
from kitlib.programs.files.case_text import without_main
from kitlib.programs.files.samples import EVERYDAY, LADDER, Sample
from kitlib.review.changes import Changes, words_of
from kitlib.review.runners import Installed
from kitlib.review.seen import Look, Seen

_MOST_CASES = 6
_MOST_OPERATORS = 8
# Nearly every program has some of these, so they say nothing of what it is about.
COMMON = words_of(
    "add sub mul view reshape clone copy detach to_copy t expand alias lift_fresh arange torch "
    "tensor fn inputs calls ones zeros len range linspace self nn module forward init super "
    "unsafe_view"
)


def neighbours(
    installed: Installed, report: Sample, seen: Seen, route: str, changes: Changes, most: int
) -> list[Sample]:
    """Those that run the changed functions in the installed torch. `most` is for OpInfo's."""
    like = replace(report, route=route)
    operators = list(dict.fromkeys([*changes.operators, *sorted(seen.operators - COMMON)]))
    found = [
        *_everyday(report.route, route),
        *_cases(like, (changes.words | words_of(" ".join(operators))) - COMMON),
        *(installed.ask("from_opinfo", like, operators[:_MOST_OPERATORS], most) if most else ()),
    ]
    if changes.is_anywhere:
        return found
    maps = installed.all(found, Look.MAP)
    return [x for x, ran in zip(found, maps, strict=True) if ran.functions & changes.functions]


def subjects(sample: Sample, seen: Seen) -> set[str]:
    """What a program is about: the words of the operators that it runs and the names it calls."""
    return words_of(" ".join([*seen.operators, _names_called(sample.source)])) - COMMON


def _names_called(source: str) -> str:
    return " ".join(re.findall(r"\w+(?=\()", source))


def _everyday(reported_route: str, route: str) -> list[Sample]:
    """Each on the cheapest route that shows what it is there for."""
    listed = tomllib.loads((paths.DATA / "everyday.toml").read_text(encoding="utf-8"))
    compiles = route in LADDER
    routes = {
        "python": LADDER[0] if compiles else None,
        "operators": route,
        "optimised": reported_route if compiles and route != LADDER[0] else route,
    }
    return [
        Sample(f"import torch\n\n\n{source}", chosen, (title,), (EVERYDAY,))
        for group, chosen in routes.items()
        if chosen
        for title, source in listed[group].items()
    ]


def _cases(like: Sample, wanted: set[str]) -> list[Sample]:
    """Mapping every case would take a minute, so only those that share most words are offered."""
    ranked = []
    for path in sorted((paths.DATA / "cases").glob("*.py")):
        source = without_main(path.read_text(encoding="utf-8"))
        shared = len(words_of(f"{_names_called(source)} {path.stem}") & wanted)
        if shared and source != like.source:
            ranked.append((-shared, path.stem, source))
    best = sorted(ranked)[:_MOST_CASES]
    return [Sample(source, like.route, (f"the kit's case {name}",)) for _, name, source in best]
