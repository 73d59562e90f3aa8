"""A learner's attempt at a bug: whose patch was judged, and what became of its diff."""

from dataclasses import replace
from pathlib import Path

from kitlib.patch import WorkingCopy
from kitlib.paths import write_whole
from kitlib.review.verdict import Review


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
