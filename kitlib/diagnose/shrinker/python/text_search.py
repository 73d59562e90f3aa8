"""Keep every cut after which the program still fails, until a whole round gains nothing."""

import ast
import itertools
import time
from collections.abc import Callable, Iterator

from kitlib.diagnose.shrinker.python.cuts import CUTS, text_after
from kitlib.programs.files import syntax


class TextSearch:
    """`text` is the shortest so far. Candidates that plainly cannot run are not tried."""

    def __init__(self, text: str, still_fails: Callable[[str], bool], deadline: float) -> None:
        self.text = ast.unparse(ast.parse(text)) + "\n"
        self.out_of_time = False
        self._still_fails, self._deadline = still_fails, deadline
        self._is_case, self._undefined = syntax.is_case(text), syntax.undefined_names(text)
        self._tried = {self.text}

    def run(self) -> Iterator[str]:
        """Yields each gain."""
        start = None
        while self.text != start and not self.out_of_time:
            start = self.text
            for cut in CUTS:
                position = 0
                while (position := self._take_first(cut, position)) >= 0:
                    yield self.text

    def _take_first(self, cut: Callable[..., Iterator], start: int) -> int:
        """The position of the edit that was taken, or -1. The edits before `start` have failed."""
        tree = ast.parse(self.text)
        for position, edit in itertools.islice(enumerate(cut(tree)), start, None):
            if time.monotonic() > self._deadline:
                self.out_of_time = True
                break
            candidate = text_after(tree, edit)
            if self._is_worth_a_try(candidate) and self._still_fails(candidate):
                self.text = candidate
                return position
        return -1

    def _is_worth_a_try(self, candidate: str) -> bool:
        is_new = candidate not in self._tried
        self._tried.add(candidate)
        return (
            is_new
            and syntax.is_python(candidate)
            and _size(candidate) < _size(self.text)
            and syntax.is_case(candidate) == self._is_case
            and syntax.undefined_names(candidate) <= self._undefined
        )


def _size(text: str) -> tuple[int, int]:
    return sum(1 for _ in ast.walk(ast.parse(text))), len(text)
