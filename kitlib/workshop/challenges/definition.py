"""A live bug in PyTorch, with what a learner needs to fix it."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path

from kitlib import catalog, patch, paths
from kitlib.errors import KitError, Unavailable
from kitlib.formatting import Text
from kitlib.internals.source.functions import routes_through
from kitlib.patch import Edit, WorkingCopy, installed
from kitlib.programs.files.samples import META, Sample
from kitlib.programs.files.scripts import Script
from kitlib.review.reported_bug import ReportedBug, reproduce
from kitlib.review.request import ReviewRequest
from kitlib.review.runners import STEP_SECONDS, Examiner, Installed
from kitlib.review.upstream.checkout import diff_that_adds, require_checkout
from kitlib.review.upstream.hand_over import HandOver
from kitlib.review.upstream.news import News
from kitlib.review.verdict import Review
from kitlib.workshop.challenges import attempts, model_patches, outlook, shipped
from kitlib.workshop.challenges.attempts import Files
from kitlib.workshop.challenges.complaint import Complaint
from kitlib.workshop.challenges.hints import hints_for

Copy = WorkingCopy | str | Path
WRITTEN_FOR = "2.13.0"  # the torch that the challenges describe
_SCOPE = "This program, and any like it that goes wrong through the same code."
_NOT_TO_SEND = (
    "Please do not send this one: it is a challenge, so everyone who uses the kit writes the same "
    "patch, and each copy would cost a maintainer time."
)


@dataclass(repr=False, kw_only=True)
class LiveBug:
    """A case file. One of the five challenges also has a complaint, hints and a model patch."""

    name: str
    title: str
    source: str
    routes: tuple[str, ...]  # on which it may fail; with none, the edited files decide
    folder: str = ""
    upstream: str | None = None  # its report, as in "pytorch/pytorch#198081"
    scope: str = _SCOPE
    out_of_scope: tuple[str, ...] = ()  # the variants with these in their description
    complaint: str = ""  # in the words of a user who met the bug
    written_hints: tuple[str, ...] = ()  # the stage, the file, the function, and the idea
    model_patch: tuple[Edit, ...] = ()
    hints_shown: int = dataclasses.field(default=0, init=False)

    def __repr__(self) -> str:
        return f"{self.name}: {self.title}"

    @property
    def report(self) -> Complaint:
        # A challenge's report is of the version that it was written for, and needs no run.
        written = shipped.find(self.name, self.samples(), WRITTEN_FOR) if self.complaint else None
        bug, complaint = written or self._as_known, self.complaint
        if bug.symptom and not complaint:
            route = bug.sample.route
            how = "The meta device" if route == META else catalog.ROUTES[route].title
            mode = f" ({bug.sample.description})" if bug.sample.changes else ""
            complaint = f"{how} does not do what eager does{mode}:\n{bug.symptom.text}"
        complaint = "\n\n".join(filter(None, [self.mended, complaint]))
        return Complaint(self.title, complaint, Script(bug.sample, bug.symptom), self.scope)

    @property
    def script(self) -> str:
        """The reported program, as a file that prints the right result and the wrong one."""
        return self.report.program.script

    @property
    def mended(self) -> str | None:
        """A sentence that says so, if the installed torch is known to get the program right."""
        try:
            return None if self._as_known.symptom else self._is_right_here
        except Unavailable:
            return None

    @functools.cached_property
    def hints(self) -> tuple[str, ...]:
        if self.written_hints:
            return self.written_hints
        if self.mended:
            raise KitError(f"{self.mended} So there is nothing to find.")
        return hints_for(self._as_known)

    def hint(self, number: int | None = None) -> Text:
        """The hint with this number, or else the next one."""
        count = len(self.hints)
        if number is None:
            number = self.hints_shown = min(self.hints_shown + 1, count)
        if not 1 <= number <= count:
            raise KitError(f"The hints of {self.name} are numbered from 1 to {count}.")
        return self._with_any_news(f"Hint {number} of {count}. {self.hints[number - 1]}")

    def solution(self) -> Text:
        """The model patch, in words. `model_copy()` has it applied."""
        return self._with_any_news("\n\n".join(map(str, self._require_model_patch())))

    def is_alive(self) -> bool:
        """Whether the installed torch gets the reported program wrong. It is run to find out."""
        return self.reproduction().symptom is not None

    def reproduction(self, edited: list[str] | None = None) -> ReportedBug:
        """On the first of its routes that the installed torch gets wrong, or else on the last."""
        for sample in self.samples(edited):
            (bug,) = reproduce(Installed(installed.find(), sample.route), [sample])
            if bug.symptom:
                break
        return bug

    def samples(self, edited: list[str] | None = None) -> list[Sample]:
        """The case on each of its routes, beginning with the one that these files belong to."""
        likely = routes_through(edited or [])
        routes = sorted(self.routes or likely, key=lambda route: route != likely[0])
        return [Sample(self.source, route, folder=self.folder) for route in routes]

    def working_copy(self, folder: str | Path | None = None) -> WorkingCopy:
        """The learner's own copy for this bug, "pytorch-NAME". One that exists is kept as it is."""
        return patch.new(folder or f"pytorch-{self.name}", exist_ok=True)

    def model_copy(self) -> WorkingCopy:
        """A copy with the model patch. It is in the kit's cache, apart from the learner's own."""
        edits = self._require_model_patch()
        try:
            return model_patches.copy_with(self.name, edits)
        except KitError as error:
            why = self.mended or f"The model patch does not fit this torch: {error}"
            raise KitError(why) from error

    def check(
        self,
        copy: Copy,
        *,
        also: Files = (),
        timeout: float = STEP_SECONDS,
        save_diff: str | Path | None = None,
    ) -> Review:
        """Whether the bug is fixed in this copy. `timeout` is the seconds for each program.

        `also` are files with programs of your own, which the patch must get right too. A pass
        writes the diff to `save_diff`. The verdict says what that file now holds.
        """
        copy = _opened(copy)
        review, diff = self._review(copy, also, timeout, trusts_earlier_runs=False)
        if save_diff:
            return attempts.with_diff_saved(review, copy, diff, Path(save_diff))
        return review

    def hand_over(
        self,
        copy: Copy,
        folder: str | Path | None = None,
        *,
        also: Files = (),
        new_files: bool = False,
        timeout: float = STEP_SECONDS,
    ) -> Review:
        """Review the copy, and on a pass write the diff, a test and a draft into a new folder."""
        copy, target = _opened(copy), Path(folder or f"{self.name}-pull-request").expanduser()
        paths.require_new(target)
        if (added := copy.added()) and not new_files:
            raise KitError(
                f"These files are new, and would go in whole: {', '.join(added)}. "
                "Take a stray one out with `kitlib patch undo`, which keeps it. If they all belong "
                "to the patch, add --new-files (in Python, new_files=True)."
            )
        passed = self._for_handing_over(copy, also, timeout)
        if not passed.review.fixed:
            return passed.review.noting("Nothing was handed over.")
        advice = _NOT_TO_SEND if self.model_patch else outlook.news_without_a_download(passed.bug)
        warnings = passed.write(target, [advice])
        done = f"The diff, a test and a draft of the pull request are in {target}. Read its README."
        return passed.review.noting(*warnings, advice, done)

    def news(
        self,
        copy: Copy | None = None,
        *,
        download: bool = False,
        index_url: str | None = None,
        python: str | Path | None = None,
        answer: bool = False,
    ) -> News:
        """Is the bug still there in the newest torch that pip offers, or in that of `python`?

        Nothing is downloaded unless `download` is true. If the bug has gone, the news shows how the
        functions that `copy` edits have changed, and with `answer` the kit's suspects too.
        """
        opened = None if copy is None else _opened(copy)
        bug = self.reproduction(opened.changed() if opened else None)
        if not bug.symptom:
            return News("fixed", self._is_right_here)
        other = outlook.newer_torch(download, index_url, python)
        return other if isinstance(other, News) else outlook.news_from(other, bug, opened, answer)

    def test_diff(self, copy: Copy, checkout: Path, *, also: Files = ()) -> str:
        """Review the copy, and give the diff that adds its test to a checkout of PyTorch."""
        require_checkout(checkout)
        passed = self._for_handing_over(_opened(copy), also, STEP_SECONDS)
        if not passed.review.fixed:
            raise KitError(f"There is no test until the patch passes. {passed.review.reason}")
        return diff_that_adds(passed.test().method, passed.suite.file, checkout)

    def _for_handing_over(self, copy: WorkingCopy, also: Files, timeout: float) -> HandOver:
        review, _ = self._review(copy, also, timeout, trusts_earlier_runs=True)
        if not review.alive:
            raise KitError(f"{self._is_right_here} So there is nothing to hand over.")
        return HandOver(copy, self.reproduction(copy.changed()), review, self.title, self.upstream)

    def _review(
        self, copy: WorkingCopy, also: Files, timeout: float, trusts_earlier_runs: bool
    ) -> tuple[Review, str]:
        """The verdict, and the diff that it is about."""
        runner = copy.runner()
        edited = sorted(runner.edits)
        Examiner(runner, self.samples(edited)[0].route, timeout).start_early()
        diff, bug = copy.diff(*edited), self.reproduction(edited)
        if bug.symptom or self.model_patch:
            request = ReviewRequest(
                self.name, bug, self.out_of_scope, attempts.own_programs(also, bug)
            )
            review = request.review(copy, runner, diff, timeout, trusts_earlier_runs)
        else:
            reason = f"It is right on the route {bug.sample.route}, so no patch can be judged."
            if not self.routes:
                reason += " If it fails on another, name that one."
            review = Review(self.name, False, reason, alive=False)
        whose = model_patches.whose_patch(copy, self.model_patch)
        news = None if bug.symptom else self._is_right_here
        return attempts.introduced(review, copy, whose, news), diff

    @functools.cached_property
    def _as_known(self) -> ReportedBug:
        return shipped.find(self.name, self.samples()) or self.reproduction()

    @property
    def _is_right_here(self) -> str:
        """Only one of the kit's programs is known to have had a bug."""
        version = installed.find().version
        if Path(self.folder).is_relative_to(paths.DATA.resolve()):
            return f"This bug is already fixed in the installed torch, {version}."
        return f"The installed torch, {version}, gets this program right."

    def _with_any_news(self, text: str) -> Text:
        if self.mended:
            text = f"{self.mended} This was written for torch {WRITTEN_FOR}.\n\n{text}"
        return Text(text)

    def _require_model_patch(self) -> tuple[Edit, ...]:
        if not self.model_patch:
            raise KitError(f"{self.name} has no model patch. Only the five challenges have one.")
        return self.model_patch


def _opened(copy: Copy) -> WorkingCopy:
    return copy if isinstance(copy, WorkingCopy) else patch.load(copy)
