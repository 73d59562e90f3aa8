"""PyTorch's own source, read from the installed copy each time and never stored."""

import ast
import inspect
import re
import textwrap
from html import escape
from pathlib import Path
from typing import Any

import torch

from kitlib.errors import moved
from kitlib.show.text import HighlightedCode

UPSTREAM = "https://github.com/pytorch/pytorch/blob"
_OPERATORS = "aten/src/ATen/native/native_functions.yaml"


def live(text: str, language: str = "python") -> None:
    """Show text that quotes PyTorch. Neither nbval nor a recorded lesson sees it."""
    print("This text comes from your own copy of PyTorch, so it shows only when you run the cell.")
    show_unrecorded(HighlightedCode(text, language).html())


def live_source(target: Any, function: str | None = None, *, mark: str = "") -> None:
    """Show a function of PyTorch with its file, its line and a link to it upstream.

    `target` is the function itself, or a module or file that has one named `function`.
    Lines that hold the text `mark` get an arrow.
    """
    if isinstance(target, str | Path):
        path = Path(target)
    else:
        path = Path(inspect.getfile(inspect.unwrap(target)))
    name = function or target.__qualname__
    text = path.read_text(encoding="utf-8")
    first, last = lines_of(name, text)
    file = re.sub(r".*/(?=torch(gen)?/)", "", path.as_posix())
    show_place(name, file, first, installed_revision())
    show_lines(text, first, last, "python", mark)


def native_functions(*operators: str) -> None:
    """Show the entries of native_functions.yaml for operators such as "index_add.out"."""
    import torchgen

    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    text = path.read_text(encoding="utf-8")
    for operator in operators:
        entry = re.search(rf"^- func: {re.escape(operator)}\(.*(\n  .*)*", text, re.MULTILINE)
        if not entry:
            raise moved(
                f"the entry for {operator} in native_functions.yaml, or never had one of that name"
            )
        first = text.count("\n", 0, entry.start()) + 1
        show_place(operator, _OPERATORS, first, installed_revision())
        show_lines(text, first, first + entry[0].count("\n"), "yaml")


def installed_revision() -> str:
    """The tag of the installed release, or the commit of a nightly build."""
    version = torch.__version__.partition("+")[0]
    return f"v{version}" if re.fullmatch(r"[\d.]+", version) else torch.version.git_version


def lines_of(name: str, text: str) -> tuple[int, int]:
    """The first and last line of a function or a "Class.method", decorators included."""
    node: Any = ast.parse(text)
    for part in name.replace(".<locals>", "").split("."):
        named = [child for child in node.body if getattr(child, "name", None) == part]
        if not named:  # it may be defined in a loop, or under an `if`
            functions = (each for each in ast.walk(node) if isinstance(each, ast.FunctionDef))
            named = [each for each in functions if each.name == part]
        if not named:
            raise moved(f"the function {name}, or never had one of that name")
        node = named[-1]  # earlier ones are overloads
    return min(each.lineno for each in [node, *node.decorator_list]), node.end_lineno


def show_place(name: str, file: str, line: int, revision: str) -> None:
    from IPython.display import display

    place = f"{file}, line {line}"
    link = f'<a href="{escape(f"{UPSTREAM}/{revision}/{file}#L{line}")}">{escape(place)}</a>'
    html = f"<code>{escape(name)}</code> is in {link}, at {escape(revision)}."
    display({"text/html": html, "text/plain": f"{name} is in {place}, at {revision}."}, raw=True)


def show_lines(text: str, first: int, last: int, language: str, mark: str = "") -> None:
    lines = textwrap.dedent("\n".join(text.split("\n")[first - 1 : last])).split("\n")
    if mark:
        lines = [f"{line}  # <-----" if mark in line else line for line in lines]
    listing = HighlightedCode("\n".join(lines), language)
    show_unrecorded(listing.html(linenos="inline", linenostart=first))


def show_unrecorded(html: str) -> None:
    from IPython.display import display

    # nbval and the recorder take a display as it was first made, here empty.
    if handle := display({}, raw=True, display_id=True):
        handle.update({"text/html": html}, raw=True)
