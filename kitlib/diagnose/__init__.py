"""From "the numbers are off" to a bug report: check, shrink and bisect. See docs/diagnose.md."""

from kitlib.diagnose.bisecting import bisect
from kitlib.diagnose.checking import check, check_file
from kitlib.diagnose.differences import Difference
from kitlib.diagnose.report import Report
from kitlib.diagnose.shrinking import Shrunk, shrink, shrink_file
from kitlib.diagnose.timeline import Timeline
from kitlib.diagnose.upstream import bug_report
from kitlib.diagnose.verdicts import Finding

__all__ = [
    "Difference",
    "Finding",
    "Report",
    "Shrunk",
    "Timeline",
    "bisect",
    "bug_report",
    "check",
    "check_file",
    "shrink",
    "shrink_file",
]
