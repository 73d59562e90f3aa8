"""A learner's attempt at a bug: their own programs, whose patch it is, and its saved diff."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kitlib.errors import KitError
from kitlib.patch import WorkingCopy, installed
from kitlib.paths import write_whole
from kitlib.programs.files.case_text import read, without_main
from kitlib.programs.files.samples import OWN, Sample
from kitlib.review.reported_bug import ReportedBug, reproduce
from kitlib.review.runners import Installed
from kitlib.review.verdict import Review

Files = str | Path | Sequence[str | Path]


def own_programs(files: Files, bug: ReportedBug) -> tuple[Sample, ...]:
    """Each on the bug's route, and in a mode in which it fails, if there is one."""
    route, found = bug.sample.route, []
    for path in map(Path, [files] if isinstance(files, str | Path) else files):
        source = without_main(read(path.expanduser()))
        sample = Sample(source, route, folder=str(path.expanduser().resolve().parent))
        try:
            (own,) = reproduce(Installed(installed.find(), route), [sample])
        except KitError as error:
            raise KitError(f"{path}: {error}") from error
        changes = (f"your program {path.name}", *own.sample.changes)
        found.append(replace(own.sample, changes=changes, kinds=(OWN,)))
    return tuple(found)


def introduced(review: Review, copy: WorkingCopy, whose: str, news: str | None) -> Review:
    """The verdict, opening with any news of the bug and with whose patch it is about."""
    opening = {
        "none": f"No saved edit was found in {copy.folder.name}. Is the file saved?",
        "model": "This is the kit's model patch, and not your own.",
        "yours": f"This is your patch to {', '.join(copy.changed())}.",
    }[whose]
    reason = "\n".join(filter(None, [news, opening, review.reason]))
    review = replace(review, reason=reason, patch=whose)
    if added := copy.added():
        review = review.noting(f"These files are new: {', '.join(added)}.")
    return review


def with_diff_saved(review: Review, copy: WorkingCopy, diff: str, path: Path) -> Review:
    """Write the diff if it is the learner's own and has passed. Never lose what the file held."""
    older = path.read_bytes() if path.is_file() else None
    if not (review.fixed and review.patch == "yours"):
        if older is None:
            return review
        return review.noting(
            f"{path} is left as it was saved earlier. This verdict is not about that file."
        )
    review = review.noting(f"Your diff is saved as {path}.")
    if older is not None and older != diff.encode():
        review = review.noting(f"What that file held is kept in {copy.keep(older, '.diff')}.")
    write_whole(path, diff)
    return review
