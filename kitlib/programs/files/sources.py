"""Read any file that holds a program: a case file, a script or a report. This needs no torch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kitlib.errors import KitError
from kitlib.programs.files import case_text, syntax

_MARKDOWN = (".md", ".markdown")


@dataclass(frozen=True)
class Source:
    """A program's Python, and how to run it."""

    text: str
    path: Path  # of the file that it came from, whose line numbers it keeps
    args: tuple[str, ...] = ()  # a script's `sys.argv[1:]`
    is_report: bool = False  # and so a stranger's code
    unconfined: bool = False  # the user has asked for no sandbox
    cwd: Path = field(default_factory=Path.cwd)  # a child in a sandbox starts in another folder

    @property
    def is_case(self) -> bool:
        return syntax.is_case(self.text)

    @property
    def filename(self) -> str:
        """As a script's frames name it."""
        if self.is_report:  # Dynamo opens a file that exists, and this one is not Python
            return f"/report/{self.path.name}"
        return str(self.cwd / self.path)

    @property
    def folder(self) -> Path:
        """Where the modules that it imports may lie."""
        return (self.cwd / self.path).resolve().parent


File = str | os.PathLike[str] | Source


def read(
    file: File, args: Sequence[str] = (), *, block: int | None = None, unconfined: bool = False
) -> Source:
    """`block` chooses among the programs of a report."""
    if isinstance(file, Source):
        return file
    path = Path(file)
    is_report = path.suffix.lower() in _MARKDOWN
    if block is not None and not is_report:
        raise KitError(f"--block chooses a program in a Markdown report, and {path} is not one.")
    text = _program_of_report(path, block) if is_report else case_text.read(path)
    source = Source(text, path, tuple(args), is_report, unconfined)
    if args and source.is_case:
        raise KitError(f"{path} is a case file, which takes no arguments: {' '.join(args)}")
    return source


def _program_of_report(path: Path, block: int | None) -> str:
    from kitlib.programs.files import markdown

    try:
        report = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise KitError(f"Cannot read {path}: it is not in UTF-8.") from error
    return markdown.program_in(report, str(path), block)
