"""Source code and side-by-side text, for notebooks."""

import inspect
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

MAX_CHARACTERS = 6000  # of one panel
# JupyterLab's own style would break a line in the middle of a word.
_WRAP = "white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere"
# Code is never wrapped: that would also part a compiler's caret from what it points at.
_SCROLL = "white-space:pre;word-break:normal;overflow-x:auto;margin:0;padding:6px 8px"
_NUMBER = "padding-right:1em;opacity:0.6;user-select:none"  # JupyterLab has no style for these


@dataclass(frozen=True)
class HighlightedCode:
    text: str
    language: str

    def __repr__(self) -> str:
        return self.text

    def html(self, **options: Any) -> str:
        """Highlighted in the colours of JupyterLab's theme. `options` go to Pygments."""
        formatter = HtmlFormatter(prestyles=_SCROLL, **options)
        html = highlight(self.text, get_lexer_by_name(self.language or "text"), formatter)
        return html.replace('<span class="linenos"', f'<span class="linenos" style="{_NUMBER}"')

    def _repr_html_(self) -> str:
        return self.html()


def source(code: Any, language: str = "python") -> HighlightedCode:
    """Highlighted code: a string, or a function read from its real source file."""
    text = code if isinstance(code, str) else inspect.getsource(code)
    return HighlightedCode(textwrap.dedent(text).strip("\n"), language)


@dataclass(frozen=True)
class Panels:
    """Texts side by side, each under a heading."""

    texts: Mapping[str, str]

    def __repr__(self) -> str:
        return "\n\n".join(f"[{heading}]\n{_cut(text)}" for heading, text in self.texts.items())

    def _repr_html_(self) -> str:
        panels = "".join(
            '<div style="flex:1 1 19em;min-width:0;border:1px solid #8888;border-radius:4px">'
            f'<div style="padding:3px 8px;background:#8882"><b>{escape(heading)}</b></div>'
            f'<pre style="margin:0;padding:6px 8px;{_WRAP}">{escape(_cut(text))}</pre></div>'
            for heading, text in self.texts.items()
        )
        return f'<div style="display:flex;flex-wrap:wrap;gap:8px">{panels}</div>'


def _cut(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]}\n... {len(text) - 2 * half:,} characters left out ...\n{text[-half:]}"
