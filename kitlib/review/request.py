"""What a review is asked to judge. A pass is kept, so that one diff is not judged twice."""

import pickle
from dataclasses import dataclass
from pathlib import Path

from kitlib.errors import KitError
from kitlib.patch import WorkingCopy
from kitlib.patch.commands import Runner
from kitlib.programs.files.samples import Sample
from kitlib.review.changes import Changes
from kitlib.review.judge import Judge
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.runners import Examiner, Installed, keep
from kitlib.review.verdict import Review

_passed_here: set[Path] = set()


@dataclass(frozen=True)
class ReviewRequest:
    name: str
    bug: ReportedBug
    out_of_scope: tuple[str, ...] = ()  # the variants with these phrases in their description
    own: tuple[Sample, ...] = ()  # the programs that the learner adds

    def review(
        self, copy: WorkingCopy, runner: Runner, diff: str, timeout: float, trusts_others: bool
    ) -> Review:
        """A pass of this very diff is used again, if it was this process's or `trusts_others`."""
        route = self.bug.sample.route
        installed = Installed(copy.origin, route)
        own = [installed.file(each) for each in self.own]
        passed = installed.file(self.bug.sample, "passed", self.name, self.out_of_scope, own, diff)
        if passed.exists() and (trusts_others or passed in _passed_here):
            return pickle.loads(passed.read_bytes())
        changes = Changes.in_copy(copy)
        patched = Examiner(runner, route, timeout)
        judge = Judge(self.bug, installed, patched, changes, self.own, self.out_of_scope)
        review = judge.review(self.name)
        if copy.diff() != diff:
            raise KitError("The copy was edited during the review. Run it again.")
        if review.fixed:
            keep(passed, review)
            _passed_here.add(passed)
        return review
