"""The findings of a check, as text, HTML and JSON."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

from kitlib.compare.findings import Finding
from kitlib.diagnose.render import listings
from kitlib.internals.source.functions import path_of

MOST_DIFFERENCES = 5  # shown for one route; JSON has them all
_NO_VALUE = "no value compared"
MARKS = {"ok": "✓", "mismatch": "✗", "error": "!", "skipped": "○", _NO_VALUE: "○", "untested": "·"}
# Translucent, so that the theme's own text colour reads on them, light or dark.
_TINTS = {"ok": "#0072b233", "mismatch": "#d55e0044", "error": "#cc79a744", "skipped": "#8883"}
_WRAPPER = textwrap.TextWrapper(100, initial_indent=" " * 4, subsequent_indent=" " * 8)
_CELL = "text-align:left;vertical-align:top;padding:4px 10px;overflow-wrap:anywhere"


@dataclass(frozen=True, repr=False)
class Report:
    routes: dict[str, Finding]
    optional: tuple[str, ...] = ()  # routes that nobody asked for by name

    def __getitem__(self, route: str) -> Finding:
        return self.routes[route]

    @property
    def failures(self) -> dict[str, Finding]:
        return {name: finding for name, finding in self.routes.items() if finding.failed}

    @property
    def worst(self) -> str:
        """The route to look into: the first that failed, and eager only if no other did."""
        return min(self.failures or self.routes, key=lambda name: name == "eager")

    @property
    def ok(self) -> bool:
        """Every route was compared with eager, and agreed with it."""
        return not self.objections

    @property
    def exit_status(self) -> int:
        """0 if it is ok, 1 if a route failed, and 2 if one could not be compared."""
        if self.failures:
            return 1
        return 0 if self.ok else 2

    @property
    def objections(self) -> list[str]:
        """Why it is not ok: each failure, and each route that could not be compared."""
        uncompared = {
            name: finding.reason
            for name, finding in self.routes.items()
            if finding.verdict == "skipped" or finding.vacuous
        }
        if not self.routes:
            return ["nothing was compared"]
        if len(uncompared) < len(self.routes):
            for name in (*self.optional, "eager"):  # beside another route, eager has only to run
                uncompared.pop(name, None)
        return [
            *(f"{name}: {finding.verdict}" for name, finding in self.failures.items()),
            *(f"{name} could not be compared: {reason}" for name, reason in uncompared.items()),
        ]

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        return {"routes": {name: finding.to_json() for name, finding in self.routes.items()}}

    def __repr__(self) -> str:
        return as_text(self.routes)

    def _repr_html_(self) -> str:
        return as_html(self.routes)

    def _ipython_display_(self) -> None:
        listings.display_live(
            repr(self), self._repr_html_(), as_html(self.routes, with_source=True)
        )


def as_text(findings: Mapping[str, Finding], width: int = 0) -> str:
    width = max(width, *map(len, findings))
    lines = []
    for name, finding in findings.items():
        lines.append(f"{name:{width}}  {_heading(finding, len(findings))}")
        for fact in _facts(finding):
            lines += _WRAPPER.wrap(fact)
    return "\n".join(lines)


def as_html(findings: Mapping[str, Finding | None], *, with_source: bool = False) -> str:
    """With the source, each suspect opens to show its function."""
    rows = ""
    for name, finding in findings.items():
        verdict = _heading(finding, len(findings)) if finding else "untested"
        facts = _facts_as_html(finding, with_source) if finding else ""
        rows += (
            '<tr style="background:none;border-top:1px solid #8886">'
            f'<th style="{_CELL};white-space:nowrap">{escape(name)}</th>'
            f'<td style="{_CELL};white-space:nowrap;background:{_TINTS.get(verdict, "none")}">'
            f"{MARKS[verdict]} {verdict}</td>"
            f'<td style="{_CELL};max-width:60em">{facts}</td></tr>'
        )
    # The classes stop MathJax from typesetting what lies between two dollar signs of an error.
    return (
        '<table class="tex2jax_ignore mathjax_ignore" '
        f'style="border-collapse:collapse;table-layout:auto;margin-left:0">{rows}</table>'
    )


def _heading(finding: Finding, routes: int) -> str:
    """An "ok" that exits 2 must not read as a pass. Beside another route, eager has only to run."""
    has_only_to_run = finding.route == "eager" and routes > 1
    return _NO_VALUE if finding.vacuous and not has_only_to_run else finding.verdict


def _facts_as_html(finding: Finding, with_source: bool) -> str:
    suspects = dict(zip(_suspects(finding), finding.source, strict=True)) if with_source else {}
    rows = []
    for fact in _facts(finding):
        row = escape(fact)
        if (suspect := suspects.get(fact)) and suspect.line:
            row = listings.opening(row, path_of(suspect.file), suspect.line, suspect.ran)
        rows.append(row)
    return "<br>".join(rows).replace("</details><br>", "</details>")


def _suspects(finding: Finding) -> list[str]:
    rows, previous = [], None
    for rank, suspect in enumerate(finding.source, 1):
        place = f"{suspect.file}:{suspect.line}" if suspect.line else suspect.file
        if pointed_at := next((x for x in suspect.ran if suspect.line in x[:-1]), None):
            place += f"-{pointed_at[-1]}"
        why = suspect.why
        if why == previous:
            why = "a guess too" if why.startswith("a guess") else "likewise"
        rows.append(f"suspect {rank}: {suspect.function} ({place}): {why}")
        previous = suspect.why
    return rows


def _facts(finding: Finding) -> list[str]:
    on_call = finding.which_call and f"on {finding.which_call}"
    facts = [on_call, finding.reason, *map(str, finding.differences[:MOST_DIFFERENCES])]
    if (hidden := len(finding.differences) - MOST_DIFFERENCES) > 0:
        facts.append(f"and {hidden} more differences")
    if finding.failed and finding.eagers_numbers:
        facts.append("compiled with fallback_random, so that it draws eager's random numbers")
    facts += [f"your code: {line}" for line in finding.lines]
    if finding.stage:
        facts.append(f"first wrong stage: {finding.stage}")
    facts += _suspects(finding)
    if finding.cured is not None:
        facts.append(f"the kit's passes {'cure' if finding.cured else 'do not cure'} it")
    facts += [f"related lesson: {bug.notebook} ({bug.title})" for bug in finding.lessons]
    return [fact for fact in facts if fact]
