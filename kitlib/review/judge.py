"""Judge a patch by how it behaves: on the report, its relatives and its neighbours, and by cost."""

import contextlib
import dataclasses
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from kitlib.internals.source.functions import HANDLER_FILES, needs_inductor
from kitlib.programs.files.samples import EVERYDAY, LADDER, Sample
from kitlib.programs.files.scripts import Script
from kitlib.review import costs, pool
from kitlib.review.changes import Changes
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.runners import Examiner, Installed
from kitlib.review.seen import Role, Seen
from kitlib.review.verdict import Review, in_ranges

# How many variants, and how many of OpInfo's samples. The slower the route, the fewer.
_BUDGETS = {
    "dynamo": (100, 0),
    "aot_eager": (72, 16),
    "aot_eager_decomp_partition": (72, 16),
    "inductor": (56, 12),
    "onnx-dynamo": (36, 8),
}
_USUAL_BUDGET = (140, 40)
_MOST_TWINS = 4
_NO_GRAPH = "torch.compile captured no graph"
_TRIVIAL = "import torch\nfn = lambda x: x + x\ninputs = lambda: [torch.ones(2)]\n"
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
    """One review. It stops at the first program that fails."""

    def __init__(
        self, bug: ReportedBug, installed: Installed, patched: Examiner, changes: Changes
    ) -> None:
        self._bug, self._installed, self._patched = bug, installed, patched
        self._changes, self._unreached = changes, set(changes.lines)
        self._report = replace(bug.sample, changes=())
        self._ran: Counter[str] = Counter()
        self._right_twice: list[tuple[Seen, Seen]] = []
        self._other_bugs: list[str] = []
        self._twins: list[Sample] = []

    def review(self, name: str, out_of_scope: Sequence[str] = ()) -> Review:
        """A variant is left out if its description has any of the phrases that are out of scope."""
        alive = self._bug.symptom is not None
        try:
            self._try_everything(out_of_scope)
        except _Refusal as refusal:
            seen, runner = refusal.seen, self._patched.runner
            location = runner.locate(seen.traceback)
            heading = _FAILURES[refusal.role] if seen.imported else "`import torch` fails"
            which = f" ({refusal.sample.description})" * bool(refusal.sample.changes)
            reason = f"{heading}{which}: {refusal.problem.rstrip('.')}."
            reason += f" It was at {location}." * bool(location)
            if not seen.imported:
                return Review(name, False, reason, alive, "import", location)
            reason += f" Before it, {self._counts()} passed." * (self._ran.total() > 1)
            program = Script(refusal.sample, seen.symptom)
            return Review(
                name, False, reason, alive, refusal.role, location, program, ran=self._ran
            )
        return Review(
            name,
            True,
            f"The reported program, {self._counts()} all agree with eager.",
            alive,
            ran=self._ran,
            cost=costs.summary(self._right_twice),
            unreached=in_ranges(self._unreached),
            other_bugs=tuple(self._other_bugs),
        )

    def _counts(self) -> str:
        relatives, neighbours = self._ran[Role.RELATIVE], self._ran[Role.NEIGHBOUR]
        return (
            f"{relatives} relative{'s' * (relatives != 1)} and "
            f"{neighbours} neighbour{'s' * (neighbours != 1)}"
        )

    def _try_everything(self, out_of_scope: Sequence[str]) -> None:
        self._before = self._try_the_report()
        route = self._cheapest_route()
        most_variants, most_samples = _BUDGETS.get(route, _USUAL_BUDGET)
        log.info("Making variants of the case")
        variants = self._installed.ask("vary", replace(self._report, route=route), most_variants)
        variants = [x for x in variants if not any(y in x.description for y in out_of_scope)]
        self._try(sorted(variants, key=lambda each: (len(each.kinds), len(each.source))))
        if self._twins and self._ran[Role.NEIGHBOUR] < most_variants // 8:
            log.info("Few variants were right before, so varying one that was")
            self._try(self._right_variants(self._twins[0], variants))
        log.info("Looking for other programs that run the changed lines")
        changes = self._changes
        # A function that ran only as torch was loading may have registered anything.
        if changes.lines and changes.lines == self._unreached:
            changes = replace(changes, is_anywhere=True)
        others = pool.neighbours(
            self._installed, self._report, self._before, route, changes, most_samples
        )
        self._try(sorted(others, key=lambda each: len(each.source)))

    def _right_variants(self, twin: Sample, variants: list[Sample]) -> list[Sample]:
        """The twin with each change that was made to the report, where it stays right."""
        changes = [each.changes[0] for each in variants if len(each.changes) == 1]
        crossed = self._installed.ask("vary_again", twin, changes)
        seen = self._installed.all(crossed)
        return [each for each, before in zip(crossed, seen, strict=True) if before.is_right]

    def _try_the_report(self) -> Seen:
        log.info("Running the reported program in the working copy")
        report = self._report
        samples = [report, costs.canary(report)][: 2 if report.route == LADDER[-1] else 1]
        with contextlib.closing(self._patched.each(samples, self._unreached)) as running:
            after = next(running)
            (before,) = self._installed.all([report])
            self._require_right(Role.REPORTED, report, before, after)
            for beside in running:
                (old,) = self._installed.all(samples[1:])
                if old.costs.get("loops") and beside.costs and not _is_refused(old):
                    may_break = self._bug.first_wrong in LADDER[:2]
                    if problem := costs.switched_off((before, after), (old, beside), may_break):
                        raise _Refusal(Role.CANARY, samples[1], beside, problem)
                    self._ran[Role.CANARY] += 1
        return before

    def _cheapest_route(self) -> str:
        """The first stage that shows the fault, unless the patch needs a later one to act."""
        early, route = self._bug.first_wrong, self._report.route
        if early == route or any(map(needs_inductor, self._patched.runner.edits)):
            return route
        return early if _is_right(self._patched.one(replace(self._report, route=early))) else route

    def _try(self, samples: list[Sample]) -> None:
        seen = dict(zip(samples, self._installed.all(samples), strict=True))
        self._twins += [each for each in samples if seen[each].is_right and _is_twin(each)]
        # Only a variant can be a relative, so the others count only if they were right.
        worth_running = [
            x for x in samples if seen[x].is_right or (seen[x].symptom and x.is_variant)
        ]
        with contextlib.closing(self._patched.each(worth_running, self._unreached)) as running:
            for number, (each, after) in enumerate(zip(worth_running, running, strict=True), 1):
                log.info("Running program %d of %d in the working copy", number, len(worth_running))
                self._weigh(each, seen[each], after)

    def _weigh(self, sample: Sample, before: Seen, after: Seen) -> None:
        self._unreached -= after.reached
        if _is_beyond_the_runtime(before, after):
            return
        if before.symptom is None:
            self._require_right(Role.NEIGHBOUR, sample, before, after)
            self._require_no_slower(sample, before, after)
        elif _is_right(after) or self._is_relative(sample, before):
            self._require_right(Role.RELATIVE, sample, before, after)
        elif _has_edges(sample, before) and (newly := after.wrong - before.wrong):
            where, at = min(newly)
            problem = f"element {at} of {where} was right, and is now wrong"
            raise _Refusal(Role.NEIGHBOUR, sample, after, problem)
        else:
            self._other_bugs.append(f"{sample.description} ({before.symptom.text[:120]})")

    def _require_right(self, role: Role, sample: Sample, before: Seen, after: Seen) -> None:
        self._unreached -= after.reached
        if not _is_right(after):
            problem = after.symptom.text if after.symptom else f"it is skipped: {after.skipped}"
            raise _Refusal(role, sample, after, problem)
        if before.eager and after.eager != before.eager:
            # The program may read a file or the clock, so ask again before blaming the patch.
            (again,) = self._installed.all([sample], afresh=True)
            if again.eager == before.eager:
                raise _Refusal(role, sample, after, "the patch changes what eager itself does")
        self._ran[role] += 1

    def _require_no_slower(self, sample: Sample, before: Seen, after: Seen) -> None:
        """An everyday program may pay for the fix only if it uses what the report does."""
        self._right_twice.append((before, after))
        lost = costs.losses(before.costs, after.costs)
        shared = pool.subjects(sample, before) & pool.subjects(self._report, self._before)
        if EVERYDAY in sample.kinds and lost and not shared:
            self._ran[Role.NEIGHBOUR] -= 1
            problem = f"{costs.in_words(lost)}, though it has nothing to do with the bug"
            raise _Refusal(Role.CANARY, sample, after, problem)

    def _may_be_relative(self, sample: Sample, before: Seen) -> bool:
        """A variant that fails as the report does. What becomes of a NaN is a bug of its own."""
        ours, theirs = self._bug.symptom, before.symptom
        if not (ours and theirs and theirs.repeats(ours)):
            return False
        is_about_values = ours.kind in ("values", "mutation", "gradient")
        return not {"sibling", *["edge"] * is_about_values} & set(sample.kinds)

    def _is_relative(self, sample: Sample, before: Seen) -> bool:
        if not self._may_be_relative(sample, before):
            return False
        log.info("Asking whether a variant that still fails has the same cause")
        return (
            not self._is_wrong_earlier(sample)
            and not self._fails_without_the_bug(sample)
            and self._runs_the_same_code(sample)
        )

    def _is_wrong_earlier(self, sample: Sample) -> bool:
        if self._bug.first_wrong not in LADDER[1:]:
            return False
        earlier = LADDER[LADDER.index(self._bug.first_wrong) - 1]
        return self._installed.all([replace(sample, route=earlier)])[0].symptom is not None

    def _fails_without_the_bug(self, sample: Sample) -> bool:
        """The control: do the changes that set the report right leave this variant wrong?"""
        changes = [each.changes[0] for each in self._twins if each.changes[0] not in sample.changes]
        controls = self._installed.ask("vary_again", sample, changes)[:_MOST_TWINS]
        wrong = [each for each in self._installed.all(controls) if each.symptom]
        return bool(wrong) and 2 * len(wrong) >= len(controls)

    def _runs_the_same_code(self, sample: Sample) -> bool:
        """A changed function that the report runs too, or else all of the report's own handlers."""
        programs = [
            replace(self._report, route=sample.route),
            sample,
            Sample(_TRIVIAL, sample.route),
        ]
        # Each in a process of its own, since PyTorch runs some functions only once.
        ours, theirs, any_program = (
            self._installed.all([each], mapped=True)[0].functions for each in programs
        )
        fixed = self._changes.functions & ours
        files = HANDLER_FILES[self._bug.first_wrong]
        handlers = {each for each in ours - any_program if each[0].startswith(files)}
        return not fixed or bool(fixed & theirs) or handlers <= theirs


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


def _is_twin(sample: Sample) -> bool:
    """A variant with one other argument or dtype. Another float would be right only by luck."""
    if sample.kinds == ("dtype",):
        return sample.changes[0].count("float") < 2
    return sample.kinds == ("argument",)


def _has_edges(sample: Sample, before: Seen) -> bool:
    return "edge" in sample.kinds and bool(before.wrong)
