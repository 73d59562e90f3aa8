"""Is a patch still worth sending? See what a newer torch does with the bug, and what it changed."""

import difflib
import logging
import re
import sys
import tempfile
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kitlib import patch
from kitlib.formatting import wrapped
from kitlib.patch import installed
from kitlib.programs.files.companions import companions_of, put_beside
from kitlib.programs.files.samples import gist
from kitlib.programs.files.scripts import Script
from kitlib.review.outline import Outline
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.seen import Place
from kitlib.review.upstream.newer_torch import OtherTorch

_SCRIPT_SECONDS = 900

log = logging.getLogger("kitlib")


@dataclass(frozen=True)
class News:
    state: Literal["alive", "fixed", "unknown"]  # of the bug in the newer torch
    summary: str
    # Each is a title and a diff. They quote PyTorch, so a notebook must not store them.
    diffs: tuple[tuple[str, str], ...] = ()

    def __repr__(self) -> str:
        shown = [
            f"{wrapped(title)}\n\n{textwrap.indent(diff, '    ')}" for title, diff in self.diffs
        ]
        return "\n\n".join(each.rstrip() for each in [wrapped(self.summary), *shown])


def news_of(bug: ReportedBug, other: OtherTorch) -> News:
    """Run the bug's script in both torches. It needs nothing of the kit's."""
    ours, theirs = installed.find().version, other.torch.version
    with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
        put_beside(companions_of([bug.sample]), Path(folder))
        script = Path(folder, "kitlib_case.py")
        script.write_text(Script(bug.sample, bug.symptom).asserting, encoding="utf-8")
        log.info("Running the case in the installed torch")
        here = patch.run_installed([sys.executable, script], timeout=_SCRIPT_SECONDS)
        if here.ok:
            reason = f"As a plain script, the case does not fail even in torch {ours}"
            return News("unknown", f"{reason}, so torch {theirs} cannot be asked about it.")
        log.info("Running the case in torch %s", theirs)
        there = other.run(script, _SCRIPT_SECONDS)
    if not there.fault:
        return News(
            "fixed", f"The bug is fixed in torch {theirs}, so a patch for it is not needed."
        )
    known, error = _error(here.stderr, here.fault), _error(there.stderr, there.fault)
    if gist(error) != gist(known):
        return News("unknown", f"In torch {theirs} the case fails in another way: {error}")
    advice = "Search the open pull requests too, since a fix may be on its way."
    return News("alive", f"The bug is still there in torch {theirs}. {advice}")


def with_changes(
    news: News, other: OtherTorch, functions: Iterable[Place], yours: str | None
) -> News:
    """Add how these functions changed between the two torches, and the learner's own diff."""
    ours, theirs = installed.find(), other.torch
    summary, diffs = [news.summary], []
    for file, name in functions:
        old, new = (_text_of(Path(each.folder, file), name) for each in (ours, theirs))
        if not new:
            summary.append(f"`{name}` is no longer in torch/{file}.")
        elif old == new:
            summary.append(f"`{name}` has not changed.")
        else:
            lines = difflib.unified_diff(old, new, ours.version, theirs.version, lineterm="")
            diffs.append((f"How `{name}` in torch/{file} changed:", "\n".join(lines)))
    if yours:
        diffs.append(("Your patch:", yours))
    return News(news.state, " ".join(summary), tuple(diffs))


def _text_of(file: Path, function: str) -> list[str]:
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    return (Outline(text).text_of(function) or "").splitlines()


def _error(stderr: str, fault: str | None) -> str:
    """The line of a traceback that names its error, or else how the script ended."""
    errors = re.findall(r"(?m)^[\w.]+(?:Error|Exception|Failed|Unsupported)\b.*", stderr)
    return errors[-1] if errors else f"it {fault}."
