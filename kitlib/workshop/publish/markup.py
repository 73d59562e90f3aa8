"""A lesson's cells as HTML that fetches nothing.

nbconvert's own templates load scripts from the network and lay code out for an editor, so only its
Markdown and ANSI filters are used. Cells and pictures keep JupyterLab's class names.
"""

import itertools
import re
from collections.abc import Iterator
from html import escape
from pathlib import Path

import pygments
from nbconvert.filters import ansi2html
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from kitlib.formatting import WIDTH
from kitlib.workshop.stubs import without_solutions

GENERATOR = '<meta name="generator" content="kitlib site">'
_MAGIC_LANGUAGES = {"%%cpp": "cpp", "%%yaml": "yaml"}
# What a cell with such a call shows only while it runs.
_IN_THE_NOTEBOOK = {
    r"\bplay\(": "The controls to choose with are in the notebook. This is their first picture.",
    r"\b(live|live_source|native_functions|release_source)\(": (
        "PyTorch's own lines, and any marks on them, are shown only in the notebook, as it runs."
    ),
}
_SENTENCE = re.compile(r"(?<!\S)([A-Za-z][a-z']*[,:]? ){3}")
_CODE = re.compile(r"^\s|\S  +\S| = |[;{}]$")


def asset(name: str) -> str:
    return (Path(__file__).with_name("assets") / name).read_text(encoding="utf-8")


def document(title: str, style: str, body: str) -> str:
    colours = HtmlFormatter(style="default").get_token_style_defs(".highlight")
    sheets = "\n".join([*colours, asset("cells.css"), style])
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{GENERATOR}
<title>{escape(title)}</title>
<link rel="icon" href="data:,">
<style>{sheets}</style>
</head>
<body>
<script>{asset("scrolling.js")}</script>
{body}
</body>
</html>
"""


def link(target: str, words: str) -> str:
    return f'<a href="{escape(target)}">{escape(words)}</a>'


def has_answer(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and without_solutions(cell.source) != cell.source


def question(cell: NotebookNode) -> str:
    """The cell as a learner gets it."""
    return code(without_solutions(cell.source))


def whole(cell: NotebookNode) -> str:
    if cell.cell_type == "code":
        return f'<div class="jp-Cell">{code(cell.source)}{outputs(cell)}</div>'
    text = _markdown(cell.source, cell.get("attachments")) if cell.cell_type == "markdown" else ""
    return f'<div class="jp-Cell prose">{text}</div>'


def code(source: str) -> str:
    language = _MAGIC_LANGUAGES.get(re.split(r"\s", source)[0], "python")
    formatter = HtmlFormatter(cssclass="highlight input")
    return pygments.highlight(source, get_lexer_by_name(language), formatter)


def outputs(cell: NotebookNode) -> str:
    shown = [f'<div class="output">{html}</div>' for html in _outputs(cell.outputs)]
    asides = [words for call, words in _IN_THE_NOTEBOOK.items() if re.search(call, cell.source)]
    return "".join([*shown, *(f'<p class="aside">{words}</p>' for words in asides if shown)])


def _outputs(stored: list[NotebookNode]) -> Iterator[str]:
    for position, output in enumerate(stored):
        data = output.get("data", {})
        if "image/png" in data:
            caption = "".join(map(_text, stored[position + 1 : position + 2]))
            alt = output.metadata.get("image/png", {}).get("alt") or caption or _text(output)
            image = f'<img src="data:image/png;base64,{data["image/png"]}" alt="{escape(alt)}">'
            yield f'<div class="jp-RenderedImage" data-prevent-swipe>{image}</div>'
        elif "text/html" in data:
            yield data["text/html"]
        elif "text/markdown" in data:
            yield _markdown(data["text/markdown"])
        elif "application/vnd.jupyter.widget-view+json" not in data and _text(output):
            yield f"<pre>{_printed(_text(output))}</pre>"


def _printed(text: str) -> str:
    """Sentences wrap to the reader's width, and not a notebook's. Code and columns never do."""
    lines: list[str] = []
    for above, line in itertools.pairwise(["", *text.split("\n")]):
        next_word = line.partition(" ")[0]
        was_broken = 0 < len(above) <= WIDTH and len(f"{above} {next_word}") > WIDTH
        if was_broken and line[:1].strip() and not _CODE.search(above):
            lines[-1] += f" {line}"
        else:
            lines.append(line)
    return "\n".join(
        ansi2html(line)
        if _CODE.search(line) and not _SENTENCE.search(line)
        else f'<span class="sentence">{ansi2html(line)}</span>'
        for line in lines
    )


def _text(output: NotebookNode) -> str:
    if output.output_type == "error":
        return f"{output.ename}: {output.evalue}"
    return (output.get("text") or output.get("data", {}).get("text/plain", "")).rstrip()


def _markdown(text: str, attachments: dict | None = None) -> str:
    renderer = IPythonRenderer(escape=False, attachments=attachments)
    html = MarkdownWithMath(renderer=renderer).render(text)
    return re.sub(r'href="([\w./]+)\.ipynb\b', r'href="\1.html', html)
