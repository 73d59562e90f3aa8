"""Rows of HTML that open to show one of PyTorch's functions, as its file is now."""

import ast
import textwrap
import tokenize
from collections.abc import Collection
from pathlib import Path

_MOST_LINES = 200  # of one function's source
_LINES_ABOVE = 20  # shown before the line that is pointed at, where a function is cut


def opening(row: str, path: Path, line: int, marked: Collection[range] = ()) -> str:
    """The row, and behind it the function that holds the line, with some lines highlighted."""
    summary = f'<summary style="display:list-item;cursor:pointer">{row}</summary>'
    return f"<details>{summary}{_listing(path, line, marked)}</details>"


def display_live(text: str, stored_html: str, live_html: str) -> None:
    """nbval and the recorder take a display as it was first made, here without PyTorch's source."""
    from IPython.display import display

    first = {"text/plain": text, "text/html": stored_html}
    if handle := display(first, raw=True, display_id=True):
        handle.update({**first, "text/html": live_html}, raw=True)


def _listing(path: Path, line: int, marked: Collection[range]) -> str:
    from kitlib.show.text import HighlightedCode

    try:
        with tokenize.open(path) as file:
            text = file.read()
        whole = _function_around(line, text)
    except (OSError, ValueError, SyntaxError):
        return "Its file has changed or gone since this was made."
    shown = whole
    if len(whole) > _MOST_LINES:
        first = max(whole.start, line - _LINES_ABOVE)
        shown = range(first, whole.stop)[:_MOST_LINES]
    code = textwrap.dedent("\n".join(text.split("\n")[shown.start - 1 : shown.stop - 1]))
    if rest := whole.stop - shown.stop:
        code += f"\n# and {rest} more lines"
    places = [i for i, number in enumerate(shown, 1) if any(number in lines for lines in marked)]
    return HighlightedCode(code, "python").html(
        linenos="inline", linenostart=shown.start, hl_lines=places
    )


def _function_around(line: int, text: str) -> range:
    """The lines of the innermost one."""
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, kinds)]
    spans = [range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in functions]
    return min((span for span in spans if line in span), key=len)
