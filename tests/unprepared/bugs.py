"""The bugs of bugs.toml, which have no challenge: their guilty functions, and patches for them."""

import ast
import tomllib
from dataclasses import dataclass
from pathlib import Path

from kitlib.patch import Edit
from kitlib.paths import DATA

KINDS = ("right", "half", "narrow", "breaking")


@dataclass(frozen=True)
class Patch:
    """An `Edit` in a function given by its qualified name, since many methods share a name."""

    file: str
    function: str
    anchor: str
    lines: str
    position: str = "before"
    shown_by: str | None = None  # a case file on which a wrong patch fails, less `import torch`
    more: tuple["Patch", ...] = ()  # its edits in other functions

    def apply(self, copy):
        path = copy.folder / "torch" / self.file
        text = path.read_text(encoding="utf-8")
        node = ast.parse(text)
        for name in self.function.split("."):
            node = next(each for each in node.body if getattr(each, "name", None) == name)
        lines, span = text.split("\n"), slice(node.lineno - 1, node.end_lineno)
        edit = Edit(self.file, None, self.anchor, self.lines, self.position)
        lines[span] = [edit.applied_to("\n".join(lines[span]))]
        path.write_text("\n".join(lines), encoding="utf-8")
        for each in self.more:
            each.apply(copy)


@dataclass(frozen=True)
class LiveBug:
    name: str
    stage: str
    file: str
    function: str
    fixed_upstream: bool
    patches: dict[str, Patch]
    route: str = "inductor"
    set_aside: bool = False
    new_to_review: bool = False

    @property
    def case(self):
        return DATA / "cases" / f"{self.name}.py"

    def is_in(self, file, function):
        """Whether this is the guilty function, or one that is defined inside it."""
        return file == self.file and f"{function}.".startswith(f"{self.function}.")


def _bug(name, entry):
    place = {"file": entry["file"], "function": entry["function"]}
    patches = {kind: _patch(place | entry.pop(kind)) for kind in KINDS if kind in entry}
    return LiveBug(name, patches=patches, **entry)


def _patch(fields):
    place = {"file": fields["file"], "function": fields["function"]}
    more = tuple(Patch(**place | each) for each in fields.pop("more", ()))
    return Patch(**fields, more=more)


_ENTRIES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
BUGS = [_bug(name, entry) for name, entry in _ENTRIES.items()]


def undo_all(copy):
    for file in copy.changed():
        copy.undo(file)
