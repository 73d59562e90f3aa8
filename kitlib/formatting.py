"""Text for people to read."""

import re
import textwrap

WIDTH = 96  # of a notebook's output on a laptop
# Level and date, time, process, source line, the compile's number, and the log's name.
_LOG_PREFIX = re.compile(r"(?m)^[A-Z]\d{4} [\d:.]+ \d+ \S+\] (\[[\d/_]+\] )?(\[__\w+\] ?)?")


def wrapped(text: str) -> str:
    """Long lines broken between words, where JupyterLab would break them anywhere."""
    return "\n".join(
        textwrap.fill(line, WIDTH, break_on_hyphens=False) if len(line) > WIDTH else line
        for line in text.splitlines()
    )


class Text(str):
    """Shown in a notebook as it is, without quotes."""

    def __repr__(self) -> str:
        return wrapped(self)


def without_prefixes(log: str) -> str:
    """One of PyTorch's logs, without what begins each of its lines."""
    return _LOG_PREFIX.sub("", log)


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that no backticks in `text` can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
