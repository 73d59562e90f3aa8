"""The map of a program's way through PyTorch, as text, HTML and JSON."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from kitlib.diagnose.render import listings
from kitlib.diagnose.source.line_map import Handling
from kitlib.internals.source.functions import path_of

WHOLE = "the program as a whole"
_IN_CPP = "(in C++)"
_ROW = "display:inline-block;min-width:{}em;padding-right:1em"


@dataclass(frozen=True, repr=False)
class Trace:
    """For each of the user's lines, the functions of PyTorch that handled it, stage by stage."""

    route: str
    lines: dict[str, list[Handling]]  # under keys such as "model.py:7: return x.min()"
    package: Path  # the torch that ran it
    raised: str | None = None

    @property
    def functions(self) -> set[str]:
        return {each.function for found in self.lines.values() for each in found if each.function}

    def to_json(self) -> dict[str, Any]:
        lines = [
            {"code": line, "handlers": [each._asdict() for each in found]}
            for line, found in self.lines.items()
        ]
        return {"route": self.route, "raised": self.raised, "lines": lines}

    def __repr__(self) -> str:
        rows = [each for found in self.lines.values() for each in found]
        stage = max((len(each.stage) for each in rows), default=0)
        text = []
        for line, found in self.lines.items():
            text.append(line)
            text += [f"    {each.stage:{stage}}  {_name(each)}  {_place(each)}" for each in found]
        return "\n".join([*map(str.rstrip, text), *self._notes()])

    def html(self, *, with_source: bool) -> str:
        """With the source, each row opens to show its function as the file is now."""
        parts = []
        for line, found in self.lines.items():
            rows = "".join(self._row(each, with_source) for each in found)
            parts.append(
                f'<div style="padding:3px 8px;background:#8882"><code>{escape(line)}</code></div>'
                f'<div style="margin:2px 0 8px 1em;padding-left:8px;border-left:3px solid #0072b2">'
                f"{rows}</div>"
            )
        parts += [f"<p>{escape(note)}</p>" for note in self._notes()]
        # The classes stop MathJax from typesetting what lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _ipython_display_(self) -> None:
        listings.display_live(repr(self), self.html(with_source=False), self.html(with_source=True))

    def _notes(self) -> list[str]:
        if self.raised:
            return [f"It got no further, since it raised {self.raised}"]
        return [] if self.lines else ["None of PyTorch's Python handled a line of this program."]

    def _row(self, handling: Handling, with_source: bool) -> str:
        row = (
            f'<span style="{_ROW.format(9)}">{escape(handling.stage)}</span>'
            f'<span style="{_ROW.format(26)}"><code>{escape(_name(handling))}</code></span>'
            f'<span style="opacity:0.75">{escape(_place(handling))}</span>'
        )
        if not (with_source and handling.file):
            return f"<div>{row}</div>"
        return listings.opening(row, path_of(handling.file, self.package), handling.line)


def _name(handling: Handling) -> str:
    return ": ".join(filter(None, [handling.operator, handling.function or _IN_CPP]))


def _place(handling: Handling) -> str:
    return f"{handling.file}:{handling.line}" if handling.file else ""
