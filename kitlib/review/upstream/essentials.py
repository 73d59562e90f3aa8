"""Choose, from all the programs that a patch passed, the few that its test should keep."""

import keyword
import re
from collections.abc import Collection, Iterator, Sequence

from kitlib.programs.files.samples import EVERYDAY, LADDER
from kitlib.review import pool
from kitlib.review.changes import words_of
from kitlib.review.conditions import Bearing
from kitlib.review.seen import Passed, Role

_MOST_FOR_THE_WAYS = 4
# For each kind of variant or pair of kinds, how many relatives and how many neighbours are kept.
# A relative catches a fix that is too narrow, and a neighbour one that is too wide.
_SHARES = {
    "dtype": (1, 0),
    "mixed dtype": (1, 0),
    "rank": (1, 1),
    "value": (1, 1),
    "edge": (0, 1),
    "argument": (2, 2),
    "form": (1, 0),
    "number first": (2, 0),
    "argument argument": (0, 1),
    "argument edge": (2, 0),
}
# Dynamo's faults seldom depend on the tensors.
_SHARES_IN_DYNAMO = {"argument": (1, 2), "form": (1, 0), "python": (3, 0), "method": (0, 1)}
# Within a kind, a change that is described by an earlier one of these tells more.
_MOST_TELLING = ("every", "other values", "float64", "without", "more dim", "for each", "tuple")
_ANOTHER_NUMBER = re.compile(r"-?[\d.]+ for -?[\d.]+")
_WITHOUT_AN_OPERAND = re.compile(r"without `(?!\w+=|-?\d)")  # that is another call altogether


def essential(programs: Sequence[Passed], words: Collection[str]) -> list[Passed]:
    """The report, the learner's own, and a few more. `words` are those of the patch."""
    report, *others = (each for each in programs if each.role != Role.CANARY)
    topic = set(words) - pool.COMMON - set(keyword.kwlist)
    kept = [report, *(each for each in others if each.sample.is_own)]
    shares = _SHARES_IN_DYNAMO if report.sample.route == LADDER[0] else _SHARES
    for kind, (most_relatives, most_neighbours) in shares.items():
        of_the_kind = [each for each in others if " ".join(each.sample.kinds) == kind]
        kept += _best(of_the_kind, Role.RELATIVE, topic)[:most_relatives]
        kept += _best(of_the_kind, Role.NEIGHBOUR, topic)[:most_neighbours]
    subjects = topic & pool.subjects(report.sample, report.before)
    everyday = [
        x for x in others if EVERYDAY in x.sample.kinds and subjects & words_of(x.sample.source)
    ]
    kept += sorted(everyday, key=lambda each: len(each.sample.source))[:1]
    # A way needs a relative if it has one, since a neighbour does not see the fix go missing there.
    relatives = [each for each in others if each.role == Role.RELATIVE]
    kept += _on_other_ways(relatives, [each for each in kept if each.role != Role.NEIGHBOUR])
    return [*kept, *_on_other_ways(others, kept)]


def _best(programs: list[Passed], role: Role, topic: set[str]) -> list[Passed]:
    """Those with this role, the most telling first, and only one for each thing that is varied."""

    def is_on_topic(program: Passed) -> bool:
        return not topic.isdisjoint(words_of(program.sample.description))

    def order(program: Passed) -> tuple[object, ...]:
        lacks = [phrase not in program.sample.description for phrase in _MOST_TELLING]
        return not program.before.has_effects, lacks, len(program.sample.source)

    best: dict[str, Passed] = {}
    for each in sorted((x for x in programs if x.role == role), key=order):
        kind, change = each.sample.kinds[0], each.sample.changes[0]
        # A bug survives most changes to the rest of a program, so those show nothing.
        is_elsewhere = kind in ("argument", "form") and not is_on_topic(each)
        if role == Role.RELATIVE and (is_elsewhere or _ANOTHER_NUMBER.fullmatch(change)):
            continue
        if not _WITHOUT_AN_OPERAND.search(change):
            best.setdefault(re.sub(r"^.* for |=[-\d.]+", "", change), each)
    return list(best.values())


def _on_other_ways(programs: list[Passed], kept: list[Passed]) -> Iterator[Passed]:
    """Whichever takes most lines and ways through the patch that none has taken, and so on."""
    taken = {way for each in kept for way in _ways_of(each)}
    for _ in range(_MOST_FOR_THE_WAYS if programs else 0):
        best = max(programs, key=lambda each: len(_ways_of(each) - taken))
        if _ways_of(best) <= taken:
            return
        taken |= _ways_of(best)
        yield best


def _ways_of(program: Passed) -> set[object]:
    ways = [way for way in program.after.ways if way[0].bearing != Bearing.OTHER]
    return {*program.after.reached, *ways}
