"""The outlook for a patch: choose a newer torch to ask about its bug, and what to show of it."""

from pathlib import Path

from kitlib.errors import KitError
from kitlib.patch import WorkingCopy, installed
from kitlib.review.changes import Changes
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.upstream.newer_torch import Offer, OtherTorch, last_downloaded, of_environment
from kitlib.review.upstream.news import News, news_of, with_changes
from kitlib.workshop.challenges import hints


def newer_torch(
    download: bool, index_url: str | None, python: str | Path | None
) -> OtherTorch | News:
    """The torch to ask, or else the news that there is none."""
    if python and index_url:
        raise KitError("Name either another environment or an index, and not both.")
    if python:
        return of_environment(python)
    offer = Offer.newest(index_url)
    if offer.held_back and not offer.is_newer:
        return News("unknown", offer.held_back)
    if not offer.is_newer:
        ours = installed.find().version
        return News("alive", f"pip offers no torch newer than yours, {ours}, which has the bug.")
    if offer.needs_a_download and not download:
        agree = "Nothing was downloaded. To agree, add --yes (in Python, download=True)."
        return News("unknown", f"{offer.notice} {agree}")
    return offer.download()


def news_from(other: OtherTorch, bug: ReportedBug, copy: WorkingCopy | None, answer: bool) -> News:
    news = news_of(bug, other)
    if news.state != "fixed":
        return news
    edited = Changes.in_copy(copy).functions if copy else set()
    suspects = hints.suspects_of(bug) if answer else []
    named = [(x["file"], x["function"]) for x in suspects if hints.is_in_the_copy(x["file"])]
    yours = copy.diff() if copy else None
    return with_changes(news, other, dict.fromkeys([*sorted(edited), *named]), yours)


def news_without_a_download(bug: ReportedBug) -> str:
    """What the last torch that was downloaded says, for a hand-over."""
    if other := last_downloaded():
        return news_of(bug, other).summary
    return "The bug was not tried on a newer torch. `kitlib patch upstream` does that."
