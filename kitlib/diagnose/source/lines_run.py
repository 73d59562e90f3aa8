"""In a long function, find the lines to read: its `def` may be hundreds of lines above them."""

import itertools
from collections.abc import Mapping
from types import CodeType

from kitlib.diagnose.source.weights import LONGEST_FUNCTION


def is_long(code: CodeType) -> bool:
    return max(_lines_of(code), default=0) - code.co_firstlineno > LONGEST_FUNCTION


def stretches(code: CodeType, counts: Mapping[int, int]) -> list[range]:
    """The function's unbroken runs of lines that ran, given how often each line did."""
    groups = itertools.groupby(_lines_of(code), key=lambda line: line in counts)
    runs = (list(lines) for has_run, lines in groups if has_run)
    return [range(lines[0], lines[-1] + 1) for lines in runs]


def most_particular(found: list[range], counts: Mapping[int, int]) -> range:
    """The stretch that says most about this program.

    Every call goes through the function's first lines, and through a test for each branch that it
    does not take. The branch that matters is a long stretch that few of the calls ran.
    """
    return max(found, key=lambda lines: sum(1 / counts[x] for x in lines if x in counts))


def _lines_of(code: CodeType) -> list[int]:
    return sorted({line for _, _, line in code.co_lines() if line and line > code.co_firstlineno})
