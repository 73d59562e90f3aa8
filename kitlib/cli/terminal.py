"""What the commands share for writing to a terminal."""

import contextlib
import logging
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

# No markup: file names and error messages hold square brackets.
console = Console(markup=False, highlight=False, emoji=False)


@contextlib.contextmanager
def progress(doing: str) -> Iterator[None]:
    """A spinner on stderr, beside the kit's latest log message."""
    log = logging.getLogger("kitlib")
    with Console(stderr=True).status(Text(doing)) as status:

        class Latest(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                status.update(Text(record.getMessage()))

        log.setLevel(logging.INFO)
        log.addHandler(handler := Latest())
        try:
            yield
        finally:
            log.removeHandler(handler)
