"""A live bug in PyTorch, with what a learner needs to fix it."""

import contextlib
import dataclasses
import functools
import pickle
import re
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from kitlib import catalog, patch, paths
from kitlib.errors import KitError, Unavailable
from kitlib.formatting import fenced, wrapped
from kitlib.patch import Edit, WorkingCopy, installed
from kitlib.programs.files.samples import META, Sample
from kitlib.programs.files.scripts import Script
from kitlib.review import hand_over
from kitlib.review.changes import Changes, Texts
from kitlib.review.judge import Judge
from kitlib.review.reported_bug import ReportedBug, reproduce
from kitlib.review.runners import STEP_SECONDS, Examiner, Installed, keep
from kitlib.review.verdict import Review
from kitlib.workshop.challenges import shipped

Copy = WorkingCopy | str | Path
WRITTEN_FOR = "2.13.0"  # the torch that the challenges describe
_SCOPE = "This program, and any like it that goes wrong through the same code."
_NOT_TO_SEND = (
    "Please do not send this one: it is a challenge, so everyone who uses the kit writes the same "
    "patch, and each copy would cost a maintainer time."
)
_WHERE_TO_LOOK = {
    "Dynamo": "It is wrong even with `backend='eager'`. Read `TORCH_LOGS=graph_code,guards`.",
    "AOTAutograd": "It is right with `backend='eager'`, and wrong with `backend='aot_eager'`. "
    "Compare `TORCH_LOGS=graph_code` with `TORCH_LOGS=aot_graphs`.",
    "decompositions": "It is right with `backend='aot_eager'`, and wrong with "
    "`backend='aot_eager_decomp_partition'`. Compare `TORCH_LOGS=aot_graphs` under those two.",
    "Inductor": "It is right with `backend='aot_eager_decomp_partition'`. Find the first of "
    "`TORCH_LOGS=aot_graphs,post_grad_graphs,output_code` that is wrong.",
    "meta functions": "No compiler is involved. Ask `torch._C._dispatch_dump` which kernel runs.",
}
_IN_THE_MODEL = "Print the exported model with `onnx.printer.to_text`, and find the wrong node."

_passed_here: set[Path] = set()


class Text(str):
    """Shown in a notebook as it is, without quotes."""

    def __repr__(self) -> str:
        return wrapped(self)


@dataclass(frozen=True)
class Complaint:
    title: str
    complaint: str
    program: Script
    scope: str

    def __repr__(self) -> str:
        code = textwrap.indent(self.program.listing, "    ")
        scope = wrapped(f"Scope: {self.scope}")
        return f"{self.title}\n\n{wrapped(self.complaint)}\n\n{code}\n\n{scope}"

    def _repr_markdown_(self) -> str:
        code = fenced(self.program.listing, "python")
        return f"**{self.title}**\n\n{self.complaint}\n\n{code}\n\n*Scope:* {self.scope}"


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
    def entry(self) -> catalog.Challenge:
        return catalog.find_challenge(self.name)

    @property
    def report(self) -> Complaint:
        # A challenge's report is of the version that it was written for, and needs no run.
        written = shipped.find(self.name, self.samples(), WRITTEN_FOR) if self.complaint else None
        bug, complaint = written or self._as_known, self.complaint
        if bug.symptom and not complaint:
            route = bug.sample.route
            how = "The meta device" if route == META else catalog.ROUTES[route].title
            setting = f" ({bug.sample.description})" * bool(bug.sample.changes)
            complaint = f"{how} does not do what eager does{setting}:\n{bug.symptom.text}"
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
            return None if self._as_known.symptom else _already_fixed()
        except Unavailable:
            return None

    @functools.cached_property
    def hints(self) -> tuple[str, ...]:
        """Those of a case come from `check`, which takes a while the first time."""
        if self.written_hints:
            return self.written_hints
        if self.mended:
            raise KitError(f"{self.mended} So there is nothing to find.")
        bug, torch = self._as_known, installed.find()
        stage = f"The stage is: {bug.stage}. {_WHERE_TO_LOOK.get(bug.stage, _IN_THE_MODEL)}"
        is_traced = bug.sample.route != META
        found = Installed(torch, bug.sample.route).ask("suspects", bug.sample) if is_traced else []
        # A working copy holds neither the C++ libraries nor onnxscript.
        outside = [each for each in found if each["file"].startswith(("lib/", "../"))]
        if found[:1] == outside[:1] != []:
            stage += (
                f" The likeliest cause, `{found[0]['function']}`, is outside the copy's Python."
            )
        if not (found := [each for each in found if each not in outside]):
            return (stage,)
        first, others = found[0], ", ".join(f"`{each['function']}`" for each in found[1:])
        return (
            stage,
            f"The likeliest file is `torch/{first['file']}`. That is the kit's guess, from running "
            "the program.",
            f"The likeliest function is `{first['function']}`, at line {first['line']}. The "
            f"evidence: {first['why'].rstrip('.')}." + f" If not, try {others}." * bool(others),
        )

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
        files = " ".join(edited or [])
        likely = (
            "onnx-dynamo" if re.search("torch/onnx/(_internal/(exporter|fx)|ops)", files) else ""
        )
        likely = likely or ("onnx-torchscript" if "torch/onnx/" in files else "inductor")
        exports = ("onnx-dynamo",) * bool(re.search("torch/_?export/", files))
        routes = sorted(self.routes or (likely, *exports), key=lambda route: route != likely)
        return [Sample(self.source, route, folder=self.folder) for route in routes]

    def working_copy(self, folder: str | Path | None = None) -> WorkingCopy:
        """The learner's own copy for this bug, "pytorch-NAME". One that exists is kept as it is."""
        return patch.new(folder or f"pytorch-{self.name}", exist_ok=True)

    def model_copy(self) -> WorkingCopy:
        """A copy with the model patch. It is in the kit's cache, apart from the learner's own."""
        edits, folder = self._require_model_patch(), paths.writable_cache("patch", "models")
        target = folder / f"{self.name}-{paths.digest(installed.find())}"
        with FileLock(target.with_suffix(".lock")):
            copy = patch.new(target, exist_ok=True)
            if self._whose({name: copy.texts(name) for name in copy.changed()}) != "model":
                for file in copy.changed():
                    copy.undo(file)
                try:
                    copy.edit(*edits)
                except KitError as error:
                    why = self.mended or f"The model patch does not fit this torch: {error}"
                    raise KitError(why) from error
        return copy

    def check(
        self, copy: Copy, *, timeout: float = STEP_SECONDS, save_diff: str | Path | None = None
    ) -> Review:
        """Whether the bug is fixed in this copy. `timeout` is the seconds for each program.

        A pass writes the diff to `save_diff`. The verdict says what that file now holds.
        """
        copy = _opened(copy)
        review, diff = self._review(copy, timeout, trusts_earlier_runs=False)
        if not save_diff:
            return review
        notes = _save(Path(save_diff), diff if review and review.patch == "yours" else "", copy)
        return replace(review, notes=(*review.notes, *notes))

    def hand_over(
        self,
        copy: Copy,
        folder: str | Path | None = None,
        *,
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
        review, _ = self._review(copy, timeout, trusts_earlier_runs=True)
        if not review.alive:
            raise KitError(f"{_already_fixed()} So there is nothing to hand over.")
        if not review.fixed:
            return replace(review, notes=(*review.notes, "Nothing was handed over."))
        warning = _NOT_TO_SEND * bool(self.model_patch)
        bug = self.reproduction(copy.changed())
        hand_over.write(target, copy, bug, review, upstream=self.upstream, warning=warning)
        note = f"The diff, a test and a draft of the pull request are in {target}. Read its README."
        return replace(review, notes=(*review.notes, note))

    def _review(
        self, copy: WorkingCopy, timeout: float, trusts_earlier_runs: bool
    ) -> tuple[Review, str]:
        """The verdict, and the diff that it is about."""
        runner = copy.runner()
        edited = sorted(runner.edits)
        # The copy's torch is imported while the rest is made ready.
        Examiner(runner, self.samples(edited)[0].route, timeout).python.warm()
        texts = {name: copy.texts(name) for name in edited}
        diff, bug = copy.diff(*edited), self.reproduction(edited)
        route, whose = bug.sample.route, self._whose(texts)
        if bug.symptom or self.model_patch:
            stock = Installed(copy.origin, route)
            # Only a pass of this very diff is used again, by this process or by a hand-over.
            passed = stock.file(bug.sample, "passed", self.name, self.out_of_scope, diff)
            if passed.exists() and (trusts_earlier_runs or passed in _passed_here):
                review = pickle.loads(passed.read_bytes())
            else:
                patched = Examiner(runner, route, timeout)
                judge = Judge(bug, stock, patched, Changes.of(texts))
                review = judge.review(self.name, self.out_of_scope)
                if copy.diff() != diff:
                    raise KitError("The copy was edited during the review. Run it again.")
                if review.fixed:
                    keep(passed, review)
                    _passed_here.add(passed)
        else:
            other = " If it fails on another, name that one." * (not self.routes)
            reason = f"It is right on the route {route}, so no patch can be judged.{other}"
            review = Review(self.name, False, reason, alive=False)
        opening = {
            "none": f"No saved edit was found in {copy.folder.name}. Is the file saved?",
            "model": "This is the kit's model patch, and not your own.",
            "yours": f"This is your patch to {', '.join(edited)}.",
        }[whose]
        reason = "\n".join([_already_fixed()] * (not bug.symptom) + [opening, review.reason])
        added = ", ".join(name for name, (old, _) in texts.items() if old is None)
        notes = (f"These files are new: {added}.",) * bool(added)
        return replace(review, reason=reason, patch=whose, notes=notes), diff

    @functools.cached_property
    def _as_known(self) -> ReportedBug:
        return shipped.find(self.name, self.samples()) or self.reproduction()

    def _with_any_news(self, text: str) -> Text:
        news = self.mended and f"{self.mended} This was written for torch {WRITTEN_FOR}.\n\n"
        return Text((news or "") + text)

    def _require_model_patch(self) -> tuple[Edit, ...]:
        if not self.model_patch:
            raise KitError(f"{self.name} has no model patch. Only the five challenges have one.")
        return self.model_patch

    def _whose(self, texts: Texts) -> str:
        if not texts:
            return "none"
        if set(texts) != {edit.file for edit in self.model_patch}:
            return "yours"
        model = {file: old or "" for file, (old, _) in texts.items()}
        with contextlib.suppress(KitError):  # it does not fit this torch
            for edit in self.model_patch:
                model[edit.file] = edit.applied_to(model[edit.file])
        return "model" if all(model[file] == new for file, (_, new) in texts.items()) else "yours"


def _opened(copy: Copy) -> WorkingCopy:
    return copy if isinstance(copy, WorkingCopy) else patch.load(copy)


def _already_fixed() -> str:
    return f"This bug is already fixed in the installed torch, {installed.find().version}."


def _save(path: Path, diff: str, copy: WorkingCopy) -> list[str]:
    """Write the diff of a pass. With no diff, say that an older file is not what was judged."""
    older = path.read_bytes() if path.is_file() else None
    if not diff:
        stale = f"{path} is left as it was saved earlier. This verdict is not about that file."
        return [stale] * (older is not None)
    notes = [f"Your diff is saved as {path}."]
    if older not in (None, diff.encode()):
        notes.append(f"What that file held is kept in {copy.keep(older or b'', '.diff')}.")
    path.write_bytes(diff.encode())
    return notes
