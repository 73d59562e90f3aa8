"""Bugs that are alive in PyTorch, to be fixed in a working copy of it."""

from pathlib import Path

from kitlib import patch
from kitlib.errors import KitError, Unavailable
from kitlib.review.runners import STEP_SECONDS
from kitlib.review.verdict import Review
from kitlib.workshop.challenges.definition import LiveBug
from kitlib.workshop.challenges.listing import live_bugs
from kitlib.workshop.challenges.loading import challenge, names

__all__ = ["LiveBug", "Review", "challenge", "check_diff", "live_bugs", "names"]


def check_diff(name: str, diff_path: str | Path, *, timeout: float = STEP_SECONDS) -> Review:
    """Apply a saved diff to a temporary copy, and check that. This runs the code in the diff.

    A diff that cannot be read or applied is a result too, whose `failed` is "diff".
    `Unavailable` is raised if this machine cannot run the check.
    """
    chosen = challenge(name)
    with patch.temporary() as copy:
        try:
            copy.apply(diff_path)
            copy.runner()
            copy.diff()
        except Unavailable:
            raise
        except (KitError, OSError) as error:
            return Review(chosen.name, False, str(error), failed="diff")
        return chosen.check(copy, timeout=timeout)
