"""Every bug of the kit's that the installed torch still has."""

import contextlib
import re
from dataclasses import dataclass, replace

from kitlib.errors import KitError
from kitlib.formatting import wrapped
from kitlib.patch import installed
from kitlib.review.reported_bug import ReportedBug, reproduce
from kitlib.review.runners import Installed
from kitlib.workshop.challenges import shipped
from kitlib.workshop.challenges.definition import LiveBug
from kitlib.workshop.challenges.loading import challenge, names

_PLAIN_TO_SEE = ("dtype", "shape", "raising")
_WRITES = re.compile(r"[a-z\d]_\(|\] *[-+*]?= ")  # in place, or to an index


@dataclass(frozen=True)
class Listed:
    name: str
    title: str
    state: str  # "alive", "already fixed" or "unknown"
    stage: str = ""
    difficulty: str = ""  # rough: see `_difficulty`
    upstream: str = ""
    is_challenge: bool = False
    why: str = ""  # it is unknown


@dataclass(frozen=True)
class Listing:
    """The five challenges, whatever their state, and then the cases that are not fixed."""

    rows: tuple[Listed, ...]
    origin: str  # where the verdicts come from

    def __repr__(self) -> str:
        five = [x for x in self.rows if x.is_challenge]
        cases = [x for x in self.rows if not x.is_challenge and x.state == "alive"]
        width = max((len(each.name) for each in cases), default=0)
        lines = [f"{each.name:<10} {each.state:<14} {each.title}" for each in five]
        lines += ["", f"{'case':<{width}}  {'stage':<20}  difficulty  upstream report"]
        for x in cases:
            lines.append(
                f"{x.name:<{width}}  {x.stage:<20}  {x.difficulty:<10}  {x.upstream}".rstrip()
            )
        unknown: dict[str, list[str]] = {}
        for each in (x for x in self.rows if x.why):
            unknown.setdefault(each.why, []).append(each.name)
        notes = [f"Unknown: {', '.join(which)}. {why}" for why, which in unknown.items()]
        return "\n".join([*lines, "", *map(wrapped, [*notes, self.origin])])


def live_bugs(*, run: bool = False) -> Listing:
    """From the verdicts that ship with the kit where there are any, unless `run` is true."""
    bugs = [challenge(name) for name in names()]
    known = {
        x.name: found for x in bugs if not run and (found := shipped.find(x.name, x.samples()))
    }
    verdicts = known | _run([each for each in bugs if each.name not in known])
    rows = [_row(each, verdicts[each.name]) for each in bugs]
    origin = f"These verdicts are from running each program in torch {installed.find().version}."
    if known:
        unknown = len(bugs) - len(known)
        rest = f" The other {unknown} were run here." if unknown else ""
        origin = (
            f"These verdicts ship with the kit, and were recorded with torch {shipped.version()} "
            f"on an x86-64 CPU.{rest} `kitlib patch list --run` runs the programs on this machine."
        )
    return Listing(tuple(x for x in rows if x.is_challenge or x.state != "already fixed"), origin)


def record() -> None:
    """Run every case, and write the verdicts to ship for the installed version of torch."""
    found = _run([challenge(name) for name in names()])
    bugs = {name: bug for name, bug in found.items() if isinstance(bug, ReportedBug)}
    shipped.record({name: (challenge(name).samples(), bug) for name, bug in bugs.items()})


def _run(bugs: list[LiveBug]) -> dict[str, ReportedBug | KitError]:
    found: dict[str, ReportedBug | KitError] = {}
    samples = [sample for each in bugs for sample in each.samples()]
    for route in dict.fromkeys(each.route for each in samples):
        # All together first, so that their C++ is built together. The answers are kept.
        with contextlib.suppress(KitError):
            reproduce(Installed(installed.find(), route), [x for x in samples if x.route == route])
    for each in bugs:
        try:
            found[each.name] = each.reproduction()
        except KitError as error:
            found[each.name] = error
    return found


def _row(bug: LiveBug, found: ReportedBug | KitError) -> Listed:
    row = Listed(bug.name, bug.title, "already fixed", is_challenge=bool(bug.model_patch))
    if isinstance(found, KitError):
        return replace(row, state="unknown", why=str(found))
    if not found.symptom:
        return row
    difficulty, upstream = _difficulty(found), bug.upstream or ""
    return replace(row, state="alive", stage=found.stage, difficulty=difficulty, upstream=upstream)


def _difficulty(bug: ReportedBug) -> str:
    """One operator's own function is easy to find. Memory, gradients and guards involve many."""
    assert bug.symptom
    is_tangled = bug.symptom.call > 1 or bug.symptom.kind in ("gradient", "aliasing")
    has_writes = bug.stage in ("AOTAutograd", "Inductor") and _WRITES.search(bug.sample.source)
    if is_tangled or has_writes or bug.stage == "dynamo exporter":
        return "hard"
    # What is left of AOTAutograd's faults lies in the decompositions that it applies.
    if bug.stage in ("AOTAutograd", "decompositions") or bug.symptom.kind in _PLAIN_TO_SEE:
        return "easy"
    return "medium"
