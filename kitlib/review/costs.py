"""Tell a patch that gives up one faulty rule from one that switches off an optimisation."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from kitlib.programs.files.case_text import ending_with
from kitlib.programs.files.samples import Sample
from kitlib.review.seen import Seen

Counts = Mapping[str, int]
_BETTER_WHEN_MORE = ("vectorised loops", "rewrites")
_SPARE_LOOPS = 2  # for each graph: a fix may need a copy or two
_BESIDE_OTHER_WORK = """\
reported, SQUARE = fn, torch.arange(16.0).reshape(4, 4)


def fn(*args, **kwargs):
    a = SQUARE
    one_addmm = a @ a + a
    no_cumsum = torch.full((2, 2), 1).cumsum(1)
    one_loop = a + 1, a + 2, a + 3, a + 4, a + 5, a + 6
    return reported(*args, **kwargs), one_addmm, no_cumsum, one_loop"""


def canary(report: Sample) -> Sample:
    """The report in one graph with other work, since a patch might single out its operators."""
    source = ending_with(report.source, _BESIDE_OTHER_WORK)
    return replace(report, source=source, changes=("the report, beside other work",))


def losses(before: Counts, after: Counts) -> dict[str, tuple[int, int]]:
    """The counts that got worse, as they were and as they are."""
    found = {}
    for name, old in before.items():
        new = after.get(name, 0)
        if name == "vectorised loops" and after["loops"] - new <= before["loops"] - old:
            continue  # there are merely fewer loops
        is_worse = new < old if name in _BETTER_WHEN_MORE else new > old
        has_vanished = old > 0 and new == 0  # the compiler no longer did that work at all
        if is_worse or has_vanished:
            found[name] = old, new
    return found


def in_words(lost: Mapping[str, tuple[int, int]]) -> str:
    return ", ".join(f"{name} go from {old} to {new}" for name, (old, new) in lost.items())


def switched_off(
    report: tuple[Seen, Seen], beside: tuple[Seen, Seen], may_break: bool
) -> str | None:
    """What the canary lost beyond what the report alone did. Each pair is before and after."""
    (alone, alone_after), (old, new) = ([x.costs for x in pair] for pair in (report, beside))
    if new["graph breaks"] > old["graph breaks"] or (old["graphs"] and not new["graphs"]):
        if may_break:
            return None
        return "Dynamo no longer captures the program whole, so the compiler is off for it"
    if old["loops"] and not new["loops"]:
        return "Inductor generates no kernel, so the compiler is off"
    if old["rewrites"] - new["rewrites"] > max(alone["rewrites"] - alone_after["rewrites"], 0):
        return (
            f"Inductor makes {new['rewrites']} of {old['rewrites']} rewrites, so its rules are off"
        )
    allowed = max(alone_after["loops"] - alone["loops"], 0) + _SPARE_LOOPS * new["graphs"]
    if new["loops"] > old["loops"] + allowed:
        counts = f"{new['loops']} loops where {old['loops']} were enough"
        return f"Inductor generates {counts}, so its fusion is off"
    return None


def summary(pairs: Iterable[tuple[Seen, Seen]]) -> str:
    """What the patch costs the programs that were right before and after."""
    totals: dict[str, tuple[int, int]] = {}
    counted = dearer = 0
    for before, after in pairs:
        if not before.costs:  # an export has none
            continue
        lost = losses(before.costs, after.costs)
        counted += 1
        if lost:
            dearer += 1
        for name, (old, new) in lost.items():
            old_total, new_total = totals.get(name, (0, 0))
            totals[name] = old_total + old, new_total + new
    if dearer:
        return f"It has a cost: in {dearer} of the neighbours, {in_words(totals)}."
    return "No neighbour has more kernels, graph breaks or recompiles." if counted else ""
