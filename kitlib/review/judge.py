"""Judge a patch by how it behaves: on the report, its relatives and its neighbours, and by cost."""

import contextlib
import dataclasses
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from kitlib.internals.source.functions import needs_inductor
from kitlib.programs.files.samples import EVERYDAY, LADDER, Sample
from kitlib.programs.files.scripts import Script
from kitlib.review import costs, pool
from kitlib.review.causes import Causes
from kitlib.review.changes import Changes
from kitlib.review.conditions import Way
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.runners import Examiner, Installed
from kitlib.review.search import BranchSearch, one_way_conditions
from kitlib.review.seen import Passed, Role, Seen, Watch
from kitlib.review.verdict import Review, counted, in_ranges, way_in_words

# How many variants, and how many of OpInfo's samples. The slower the route, the fewer.
_BUDGETS = {
    "dynamo": (100, 0),
    "aot_eager": (72, 16),
    "aot_eager_decomp_partition": (72, 16),
    "inductor": (56, 12),
    "export": (72, 16),
    "onnx-dynamo": (36, 8),
}
_USUAL_BUDGET = (140, 40)
_MOST_MEMBERS = 12
_NO_GRAPH = "torch.compile captured no graph"
_FAILURES = {
    Role.REPORTED: "The reported program still fails",
    Role.RELATIVE: "The reported program is fixed, but a relative of it fails",
    Role.NEIGHBOUR: "The patch breaks a program that was right before",
    Role.CANARY: "The patch switches off or breaks a part of the compiler",
}

log = logging.getLogger("kitlib")


@dataclasses.dataclass
class _Refusal(Exception):
    role: Role
    sample: Sample
    seen: Seen
    problem: str


class Judge:
    """One review. It stops at the first program that fails.

    `own` are the learner's programs. A variant is left out if its description has any of the
    phrases that are out of scope.
    """

    def __init__(
        self,
        bug: ReportedBug,
        installed: Installed,
        patched: Examiner,
        changes: Changes,
        own: Sequence[Sample] = (),
        out_of_scope: Sequence[str] = (),
    ) -> None:
        self._bug, self._installed, self._patched = bug, installed, patched
        self._changes, self._own, self._out_of_scope = changes, list(own), out_of_scope
        self._watch = Watch(frozenset(changes.lines), tuple(changes.conditions))
        self._causes = Causes(bug, installed, changes)
        self._report = replace(bug.sample, changes=())
        self._judged: dict[Sample, Seen] = {}  # in the copy, whether or not they then counted
        self._passed: list[Passed] = []
        self._taken: set[Way] = set()  # by the programs that passed
        self._other_bugs: list[str] = []

    def review(self, name: str) -> Review:
        alive = self._bug.symptom is not None
        try:
            self._try_everything()
        except _Refusal as refusal:
            return self._refused(name, alive, refusal)
        neighbours = [each for each in self._passed if each.role == Role.NEIGHBOUR]
        reached = {line for seen in self._judged.values() for line in seen.reached}
        return Review(
            name,
            True,
            f"The reported program, {self._counts()} all agree with eager.",
            alive,
            ran=self._ran(),
            cost=costs.summary((each.before, each.after) for each in neighbours),
            unreached=in_ranges(self._changes.lines - reached),
            one_way=tuple(way_in_words(*x) for x in one_way_conditions(self._watch, self._taken)),
            nearby=tuple(self._changes.nearby),
            other_bugs=tuple(self._other_bugs),
            passed=tuple(self._passed),
        )

    def _refused(self, name: str, alive: bool, refusal: _Refusal) -> Review:
        seen, location = refusal.seen, self._patched.runner.locate(refusal.seen.traceback)
        reason = _FAILURES[refusal.role] if seen.imported else "`import torch` fails"
        if refusal.sample.changes:
            reason += f" ({refusal.sample.description})"
        reason += f": {refusal.problem.rstrip('.')}."
        if location:
            reason += f" It was at {location}."
        if not seen.imported:
            return Review(name, False, reason, alive, "import", location)
        if len(self._passed) > 1:
            reason += f" Before it, {self._counts()} passed."
        program = Script(refusal.sample, seen.symptom)
        return Review(name, False, reason, alive, refusal.role, location, program, ran=self._ran())

    def _ran(self) -> Counter[str]:
        return Counter(each.role for each in self._passed)

    def _counts(self) -> str:
        ran = self._ran()
        return " and ".join(counted(ran[role], role) for role in (Role.RELATIVE, Role.NEIGHBOUR))

    def _try_everything(self) -> None:
        self._before = self._try_the_report()
        self._try(self._own)
        route = self._cheapest_route()
        most_variants, most_samples = _BUDGETS.get(route, _USUAL_BUDGET)
        self._try_variants(replace(self._report, route=route), most_variants)
        log.info("Looking for other programs that run the changed lines")
        changes = self._changes
        # A function that ran only as torch was loading may have registered anything.
        if changes.lines and not any(seen.reached for seen in self._judged.values()):
            changes = replace(changes, is_anywhere=True)
        others = pool.neighbours(
            self._installed, self._report, self._before, route, changes, most_samples
        )
        self._try(sorted(others, key=lambda each: len(each.source)))

    def _try_the_report(self) -> Seen:
        log.info("Running the reported program in the working copy")
        report = self._report
        samples = [report, costs.canary(report)] if report.route == LADDER[-1] else [report]
        with contextlib.closing(self._patched.each(samples, self._watch)) as running:
            after = self._judged[report] = next(running)
            (before,) = self._installed.all([report])
            self._require_right(Role.REPORTED, report, before, after)
            for beside in running:
                (old,) = self._installed.all(samples[1:])
                if old.costs.get("loops") and beside.costs and not _is_refused(old):
                    may_break = self._bug.first_wrong in LADDER[:2]
                    if problem := costs.switched_off((before, after), (old, beside), may_break):
                        raise _Refusal(Role.CANARY, samples[1], beside, problem)
                    self._passed.append(Passed(Role.CANARY, samples[1], old, beside))
        return before

    def _cheapest_route(self) -> str:
        """The first stage that shows the fault, unless the patch needs a later one to act."""
        early, route = self._bug.first_wrong, self._report.route
        if early == route or any(map(needs_inductor, self._patched.runner.edits)):
            return route
        report = replace(self._report, route=early)
        after = self._patched.one(report, self._watch)
        if not _is_right(after):
            return route
        # From here on the report stands on that route: for the search, and for the test.
        self._judged[report] = self._judged.pop(self._report)
        self._passed[0] = replace(self._passed[0], sample=report)
        return early

    def _try_variants(self, report: Sample, most: int) -> None:
        log.info("Making variants of the case")
        variants = self._installed.ask("vary", report, most)
        if variants and variants[0].changes == ("shrunk",):  # it stands for the long report
            report = replace(variants[0], changes=())
        if sets := self._changes.named_sets:
            known = {each.source for each in variants}
            members = self._installed.ask("vary_members", report, sets, _MOST_MEMBERS)
            variants += [each for each in members if each.source not in known]
        self._try(sorted(variants, key=lambda each: (len(each.kinds), len(each.source))))
        twins = self._causes.twins
        if twins and self._ran()[Role.NEIGHBOUR] < most // 8:
            log.info("Few variants were right before, so varying one that was")
            self._try(self._right_variants(twins[0], variants))
        log.info("Looking for variants that take each way through the patch")
        search = BranchSearch(
            self._installed, self._patched, self._watch, self._judged, self._taken
        )
        for found in search.rounds():
            self._try(found)

    def _right_variants(self, twin: Sample, variants: list[Sample]) -> list[Sample]:
        """The twin with each change that was made to the report, where it stays right."""
        changes = [each.changes[0] for each in variants if len(each.changes) == 1]
        crossed = self._installed.ask("vary_again", twin, changes)
        seen = self._installed.all(crossed)
        return [each for each, before in zip(crossed, seen, strict=True) if before.is_right]

    def _try(self, samples: list[Sample]) -> None:
        samples = [x for x in samples if not any(y in x.description for y in self._out_of_scope)]
        seen = dict(zip(samples, self._installed.all(samples), strict=True))
        for sample, before in seen.items():
            self._causes.note(sample, before)
        # A program from the pool is never a relative, so it counts only if it was right.
        worth_running = [
            x for x in samples if seen[x].is_right or (seen[x].symptom and not x.is_from_the_pool)
        ]
        with contextlib.closing(self._patched.each(worth_running, self._watch)) as running:
            for number, (each, after) in enumerate(zip(worth_running, running, strict=True), 1):
                log.info("Running program %d of %d in the working copy", number, len(worth_running))
                self._weigh(each, seen[each], after)

    def _weigh(self, sample: Sample, before: Seen, after: Seen) -> None:
        self._judged[sample] = after
        if _is_beyond_the_runtime(before, after):
            return
        if before.symptom is None:
            if _is_right(after):
                self._require_no_slower(sample, before, after)
            self._require_right(Role.NEIGHBOUR, sample, before, after)
        elif _is_right(after) or sample.is_own or self._causes.is_relative(sample, before, after):
            self._require_right(Role.RELATIVE, sample, before, after)
        elif "edge" in sample.kinds and before.wrong and (newly := after.wrong - before.wrong):
            where, at = min(newly)
            problem = f"element {at} of {where} was right, and is now wrong"
            raise _Refusal(Role.NEIGHBOUR, sample, after, problem)
        else:
            symptom = after.symptom or before.symptom
            self._other_bugs.append(f"{sample.description} ({symptom.text[:120]})")

    def _require_right(self, role: Role, sample: Sample, before: Seen, after: Seen) -> None:
        if not _is_right(after):
            problem = after.symptom.text if after.symptom else f"it is skipped: {after.skipped}"
            raise _Refusal(role, sample, after, problem)
        if before.eager and after.eager != before.eager:
            # The program may read a file or the clock, so ask again before blaming the patch.
            (again,) = self._installed.all([sample], afresh=True)
            if again.eager == before.eager:
                raise _Refusal(role, sample, after, "the patch changes what eager itself does")
        self._passed.append(Passed(role, sample, before, after))
        self._taken |= after.ways

    def _require_no_slower(self, sample: Sample, before: Seen, after: Seen) -> None:
        """An everyday program may pay for the fix only if it uses what the report does."""
        lost = costs.losses(before.costs, after.costs)
        shared = pool.subjects(sample, before) & pool.subjects(self._report, self._before)
        if EVERYDAY in sample.kinds and lost and not shared:
            problem = f"{costs.in_words(lost)}, though it has nothing to do with the bug"
            raise _Refusal(Role.CANARY, sample, after, problem)


def _is_right(seen: Seen) -> bool:
    """Leaving a program to eager is right, if slow. The costs are judged apart."""
    return seen.is_right or (seen.skipped or "").startswith(_NO_GRAPH)


def _is_beyond_the_runtime(before: Seen, after: Seen) -> bool:
    """ONNX Runtime lacks kernels for some dtypes. Such a model is neither right nor wrong."""
    if after.skipped:
        return after.skipped.startswith("ONNX Runtime cannot")
    return bool(before.symptom and after.symptom and "NOT_IMPLEMENTED" in after.symptom.text)


def _is_refused(seen: Seen) -> bool:
    """Whether the route or eager raised, so that a fix changes how far the compile gets."""
    return seen.symptom is not None and seen.symptom.kind in ("error", "raising")
