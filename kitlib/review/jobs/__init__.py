"""What a review does in a child, with the installed torch or with a working copy's.

A job is a generator, and `runners` calls it by its name here.
"""

from kitlib.review.jobs.examination import examine, suspects
from kitlib.review.jobs.opinfo_samples import from_opinfo
from kitlib.review.jobs.variation import vary, vary_again, vary_members, vary_towards

__all__ = [
    "examine",
    "from_opinfo",
    "suspects",
    "vary",
    "vary_again",
    "vary_members",
    "vary_towards",
]
