"""A change to PyTorch, described without quoting it."""

import ast
import textwrap
from dataclasses import dataclass
from typing import Literal, Protocol

from kitlib.errors import KitError


class NoSuchLine(KitError):
    """The source has no such function, or no line with the anchor."""


class Rewording(Protocol):
    """Any change to the text of one file. An `Edit` is one, and so is a drill's mistake."""

    @property
    def file(self) -> str: ...

    def applied_to(self, text: str) -> str: ...


@dataclass(frozen=True)
class Edit:
    """Put `lines` at the first line of `function` that holds `anchor`, indented as that line is.

    With no function, the anchor is looked for in the whole file. "to the end, from" replaces that
    line and the rest of the function.
    """

    file: str
    function: str | None
    anchor: str
    lines: str
    position: Literal["before", "after", "in place of", "to the end, from"] = "before"

    def __str__(self) -> str:
        place = f"{self.file}, in {self.function}" if self.function else self.file
        code = textwrap.indent(self._code(), "    ")
        return f"In {place}, {self.position} the line with `{self.anchor}`:\n\n{code}"

    def applied_to(self, text: str) -> str:
        lines = text.split("\n")
        span = self._span(text)
        at = next((i for i in span if self.anchor in lines[i]), None)
        if at is None:
            raise NoSuchLine(f"{self.function or self.file} has no line with `{self.anchor}`.")
        code = textwrap.indent(self._code(), lines[at].removesuffix(lines[at].lstrip()))
        start, stop = {
            "before": (at, at),
            "after": (at + 1, at + 1),
            "in place of": (at, at + 1),
            "to the end, from": (at, span.stop),
        }[self.position]
        lines[start:stop] = [code]
        return "\n".join(lines)

    def _code(self) -> str:
        return textwrap.dedent(self.lines).strip("\n").rstrip()

    def _span(self, text: str) -> range:
        if self.function is None:
            return range(text.count("\n") + 1)
        try:
            tree = ast.parse(text)
        except SyntaxError as error:
            raise KitError(f"{self.file}, line {error.lineno}: {error.msg}.") from error
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == self.function:
                return range(node.lineno - 1, node.end_lineno or node.lineno)
        raise NoSuchLine(f"{self.file} has no function called {self.function}.")
