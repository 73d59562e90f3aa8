"""Bugs that are alive in PyTorch, to be fixed in a working copy of it."""

from kitlib.review.verdict import Review
from kitlib.workshop.challenges.definition import LiveBug
from kitlib.workshop.challenges.listing import live_bugs
from kitlib.workshop.challenges.loading import challenge, names
from kitlib.workshop.challenges.saved_diffs import check_diff

__all__ = ["LiveBug", "Review", "challenge", "check_diff", "live_bugs", "names"]
