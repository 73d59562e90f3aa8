"""Which lines and functions of PyTorch a patch changed."""

import difflib
import inspect
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from types import CodeType

from kitlib.review.seen import Line, Place

Texts = Mapping[str, tuple[str | None, str | None]]  # each edited file, as it was and as it is
_OPERATOR = re.compile(r"\b(?:aten|prims)(?:\.|::)(\w+)")


@dataclass
class Changes:
    lines: set[Line] = field(default_factory=set)  # in the copy, and inside a function
    functions: set[Place] = field(default_factory=set)  # of the installed torch
    operators: list[str] = field(default_factory=list)  # that the changed code may serve
    words: set[str] = field(default_factory=set)  # of the changed lines and their functions' names
    is_anywhere: bool = False  # it changed a setting, a table or a header, which no map shows

    @classmethod
    def of(cls, texts: Texts) -> "Changes":
        changes = cls()
        for name, (old, new) in texts.items():
            path = PurePosixPath(name)
            if path.suffix != ".py":
                changes.is_anywhere = True
            elif path.stem.isidentifier():  # nothing can import a stray "lowering-Copy1.py"
                changes._add(name.removeprefix("torch/"), old or "", new or "")
        changes.operators = list(dict.fromkeys(changes.operators))
        return changes

    def _add(self, file: str, old: str, new: str) -> None:
        before, after = old.split("\n"), new.split("\n")
        removed, added = _differing(before, after)
        old_owners, new_owners = _owners(old), _owners(new)
        self.lines |= {(file, line) for line in added if new_owners.get(line)}
        owners = [*map(old_owners.get, removed), *map(new_owners.get, added)]
        self.is_anywhere |= "" in owners
        functions = sorted({each for each in owners if each} & set(old_owners.values()))
        self.functions |= {(file, each) for each in functions}
        names = [part for each in functions for part in re.findall(r"(?<![<\w])\w+", each)]
        text = "\n".join([*(before[at - 1] for at in removed), *(after[at - 1] for at in added)])
        self.words |= words_of(" ".join([text, *names]))
        self.operators += [*_served(new, names), *_OPERATOR.findall(text)]


def words_of(text: str) -> set[str]:
    """Its names, whole and in their parts."""
    names = [each.strip("_") for each in re.findall(r"[a-z_]\w+", text.lower())]
    return {*names, *(part for name in names for part in name.split("_"))} - {""}


def _differing(old: list[str], new: list[str]) -> tuple[list[int], list[int]]:
    """The numbers of the lines that were removed, and of those that were added."""
    removed: list[int] = []
    added: list[int] = []
    for action, *ends in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if action != "equal":
            removed += range(ends[0] + 1, ends[1] + 1)
            added += range(ends[2] + 1, ends[3] + 1)
    return removed, added


def _owners(text: str) -> dict[int, str]:
    """The function of each line that has code, or "" for a line that runs on import."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(text, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # running it will say so
        return {}
    owners: dict[int, str] = {}
    for code in _nested(module):
        is_function = code.co_flags & inspect.CO_OPTIMIZED
        for *_, line in code.co_lines():
            if line:  # the line of a `def` or a lambda belongs to what is around it
                owners.setdefault(line, code.co_qualname if is_function else "")
    return owners


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _served(text: str, functions: list[str]) -> Iterator[str]:
    """The operators that these functions are named or registered for, and then their callers'."""
    blocks = [block.partition("def ") for block in text.split("\n\n\n")]
    for name in functions:
        yield name
        for decorators, _, body in blocks:
            if body.startswith(f"{name}("):
                yield from _OPERATOR.findall(decorators)
    for name in functions:
        for decorators, _, body in blocks:
            if re.search(rf"[ (]{name}\(", body):
                yield from _OPERATOR.findall(decorators)
