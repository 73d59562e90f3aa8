"""Let the code choose the programs: look for variants that take the ways that none has taken.

A condition that has come out only one way is a goal. The search starts from a program that reached
it, and varies that program in whatever the condition speaks of. The candidates run without C++, and
those that take a new way are judged. Each may start the next round, and so changes combine.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from kitlib.programs.files.samples import OTHER_OPERATORS, Sample
from kitlib.review.conditions import Bearing, Condition, Way
from kitlib.review.runners import Examiner, Installed
from kitlib.review.seen import Look, Seen, Watch

_ROUNDS = 4
_GOALS_IN_A_ROUND = 3
_CANDIDATES_FOR_A_GOAL = 16
_PROGRAMS_FOR_A_WAY = 3
_MOST_CHANGES = 3  # in a program that is found
_STARTS = {Bearing.ADDED: 2, Bearing.ENCLOSING: 2, Bearing.EARLIER_EXIT: 1}  # for each goal
_BEYOND_A_VARIANT = re.compile(r"device|cuda|xpu|mps|triton|gpu|config\.")


def one_way_conditions(watch: Watch, taken: Collection[Way]) -> list[Way]:
    """Those that bear on the patch and came out only one way, with that way. The closest first."""
    found = []
    for condition in sorted(watch.conditions, key=lambda each: each.bearing):
        outcomes = [outcome for outcome in (True, False) if (condition, outcome) in taken]
        if len(outcomes) == 1 and condition.bearing != Bearing.OTHER:
            found.append((condition, outcomes[0]))
    return found


class BranchSearch:
    """`judged` and `taken` belong to the judge, which adds to them between the rounds."""

    def __init__(
        self,
        installed: Installed,
        patched: Examiner,
        watch: Watch,
        judged: Mapping[Sample, Seen],
        taken: Collection[Way],
    ) -> None:
        self._installed, self._patched, self._watch = installed, patched, watch
        self._judged, self._taken = judged, taken
        self._starts: dict[Condition, list[Sample]] = {}
        self._tried = {each.source for each in judged}

    def rounds(self) -> Iterator[list[Sample]]:
        """The programs that each round finds."""
        for _ in range(_ROUNDS):
            candidates = []
            for condition, start in self._goals()[:_GOALS_IN_A_ROUND]:
                self._starts.setdefault(condition, []).append(start)
                most = _CANDIDATES_FOR_A_GOAL
                for each in self._installed.ask("vary_towards", start, condition.text, most):
                    if each.source not in self._tried:
                        self._tried.add(each.source)
                        candidates.append(each)
            surveyed = self._patched.each(candidates, self._watch, Look.SURVEY)
            yield self._on_new_ways(zip(candidates, surveyed, strict=True))

    def _goals(self) -> list[tuple[Condition, Sample]]:
        """Each with the program to start from. Those that have been tried least come first."""
        goals = []
        for condition, _ in one_way_conditions(self._watch, self._taken):
            used = self._starts.get(condition, [])
            if len(used) == _STARTS[condition.bearing] or _BEYOND_A_VARIANT.search(condition.text):
                continue
            if starts := [each for each in self._reaching(condition) if each not in used]:
                goals.append((condition, starts[0]))
        return sorted(goals, key=lambda goal: len(self._starts.get(goal[0], [])))

    def _reaching(self, condition: Condition) -> list[Sample]:
        """The judged programs that came to the condition, those nearest to the report first."""
        found = [
            sample
            for sample, seen in self._judged.items()
            if any(each == condition for each, _ in seen.ways)
            if len(sample.changes) < _MOST_CHANGES
            and not {*OTHER_OPERATORS, "edge"} & set(sample.kinds)
        ]
        return sorted(found, key=lambda each: len(each.changes))

    def _on_new_ways(self, surveyed: Iterable[tuple[Sample, Seen]]) -> list[Sample]:
        found = []
        finds: Counter[Way] = Counter()
        for sample, seen in surveyed:
            new = [x for x in seen.ways if x not in self._taken and x[0].bearing != Bearing.OTHER]
            # A crash leaves no ways, and is worth a closer look too.
            if seen.symptom or any(finds[way] < _PROGRAMS_FOR_A_WAY for way in new):
                finds.update(new)
                found.append(sample)
        return found
