"""Call a learner's code: with a time limit, and keeping only what its latest call printed."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

from kitlib.errors import causes
from kitlib.process.timer import time_limit
from kitlib.workshop.exercises.feedback import Wrong, explain

MAX_PRINTED = 1500  # characters


class LatestPrints(io.StringIO):
    """Stands in for stdout while a check makes hundreds of calls."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, MAX_PRINTED - self.tell())])
        return len(text)


def forget_prints() -> None:
    if isinstance(sys.stdout, LatestPrints):
        sys.stdout.seek(0)
        sys.stdout.truncate()


def call(situation: str, answer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call the learner's code, and say what it was given if it raises."""
    forget_prints()
    try:
        with time_limit():
            return answer(*args, **kwargs)
    except (Exception, SystemExit) as error:
        raise Wrong(f"{situation}\n{explain(error)}") from error


@contextlib.contextmanager
def asking() -> Iterator[None]:
    """For a block in which a compiler calls the learner's code, and wraps what that raises."""
    try:
        yield
    except Exception as error:
        for cause in causes(error):
            if isinstance(cause, Wrong):
                raise Wrong(str(cause)) from cause
        raise
