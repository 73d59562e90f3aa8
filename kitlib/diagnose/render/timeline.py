"""The result of a bisection, as text, HTML and JSON."""

import itertools
import textwrap
from dataclasses import dataclass
from html import escape
from typing import Any

from kitlib.compare.findings import Finding
from kitlib.diagnose.render.report import MARKS, as_html


@dataclass(frozen=True, repr=False)
class Timeline:
    route: str
    releases: dict[str, Finding]  # those with a verdict, oldest first
    known: tuple[str, ...]  # every release that could have been tested

    @property
    def verdicts(self) -> dict[str, str]:
        return {version: finding.verdict for version, finding in self.releases.items()}

    @property
    def changes(self) -> list[tuple[str, str]]:
        """Each pair of releases, one run after the other, whose verdicts differ."""
        pairs = itertools.pairwise(self._ran)
        return [(old, new) for old, new in pairs if self.verdicts[old] != self.verdicts[new]]

    @property
    def summary(self) -> str:
        ran, verdicts = self._ran, self.verdicts
        if not ran:
            return f"No release that was tried can run this case on {self.route}."
        if len(ran) == 1:
            return f"{self.route}: {verdicts[ran[0]]} on {ran[0]}, the only release that ran it."
        sentences = [
            f"{self.route}: {verdicts[old]} on {old}, {verdicts[new]} on {new}"
            + (", with untested releases between them." if self._has_gap(old, new) else ".")
            for old, new in self.changes
        ]
        if not sentences:
            sentences = [f"{self.route}: {ran[0]} and {ran[-1]} agree ({verdicts[ran[0]]})."]
            if self._has_gap(ran[0], ran[-1]):
                sentences.append("A bug can come and go between them: --all runs every release.")
        return "\n".join(sentences)

    def to_json(self) -> dict[str, Any]:
        return {
            "releases": {version: found.to_json() for version, found in self.releases.items()},
            "route": self.route,
            "untested": [version for version in self.known if version not in self.releases],
            "changes": [{"from": old, "to": new} for old, new in self.changes],
            "summary": self.summary,
        }

    def __repr__(self) -> str:
        lines = []
        for span, finding in self._spans():
            verdict = finding.verdict if finding else "untested"
            detail = textwrap.shorten(finding.summary, 160, placeholder=" ...") if finding else ""
            lines.append(f"{span:16}  {MARKS[verdict]} {verdict:8}  {detail}".rstrip())
        return "\n".join([*lines, "", self.summary])

    def _repr_html_(self) -> str:
        summary = "<br>".join(map(escape, self.summary.splitlines()))
        return f"{as_html(dict(self._spans()))}<p>{summary}</p>"

    @property
    def _ran(self) -> list[str]:
        return [version for version, verdict in self.verdicts.items() if verdict != "skipped"]

    def _has_gap(self, old: str, new: str) -> bool:
        between = self.known[self.known.index(old) : self.known.index(new)]
        return any(version not in self.releases for version in between)

    def _spans(self) -> list[tuple[str, Finding | None]]:
        """A row for each release that ran, and one for each stretch that did not."""
        rows: list[tuple[str, Finding | None]] = []
        for finding, group in itertools.groupby(self.known, self.releases.get):
            versions = list(group)
            if (finding is None or finding.verdict == "skipped") and len(versions) > 1:
                versions = [f"{versions[0]} to {versions[-1]}"]
            rows += [(version, finding) for version in versions]
        return rows
