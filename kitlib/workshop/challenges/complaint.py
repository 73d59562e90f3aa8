"""A bug's report, as a notebook or a terminal shows it."""

import textwrap
from dataclasses import dataclass

from kitlib.formatting import fenced, wrapped
from kitlib.programs.files.scripts import Script


@dataclass(frozen=True)
class Complaint:
    title: str
    complaint: str
    program: Script
    scope: str

    def __repr__(self) -> str:
        code = textwrap.indent(self.program.listing, "    ")
        scope = wrapped(f"Scope: {self.scope}")
        return f"{self.title}\n\n{wrapped(self.complaint)}\n\n{code}\n\n{scope}"

    def _repr_markdown_(self) -> str:
        code = fenced(self.program.listing, "python")
        return f"**{self.title}**\n\n{self.complaint}\n\n{code}\n\n*Scope:* {self.scope}"
