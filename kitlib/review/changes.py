"""What a patch changed in PyTorch: its lines and functions, and what bears on them."""

import ast
import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kitlib.patch import WorkingCopy
from kitlib.review.conditions import Condition, conditions_of, named_sets
from kitlib.review.nearby import repeats_of_the_corrected
from kitlib.review.outline import FUNCTIONS, Outline
from kitlib.review.seen import Line, Place

Texts = Mapping[str, tuple[str | None, str | None]]  # each edited file, as it was and as it is
_INEXACT = ("float32", "complex64")  # a test for one of these sorts often forgets the other
_OPERATOR = re.compile(r"\b(?:aten|prims)(?:\.|::)(\w+)")


@dataclass
class Changes:
    lines: set[Line] = field(
        default_factory=set
    )  # where statements in functions begin, in the copy
    functions: set[Place] = field(default_factory=set)  # of the installed torch
    operators: list[str] = field(default_factory=list)  # that the changed code may serve
    words: set[str] = field(default_factory=set)  # of the changed lines and their functions' names
    conditions: list[Condition] = field(default_factory=list)
    named_sets: list[tuple[str, ...]] = field(default_factory=list)  # that the changed code serves
    nearby: list[str] = field(default_factory=list)  # where a corrected expression also stands
    functions_nearby: set[Place] = field(default_factory=set)  # the functions of those places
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

    @classmethod
    def in_copy(cls, copy: WorkingCopy) -> "Changes":
        return cls.of({name: copy.texts(name) for name in copy.changed()})

    def _add(self, file: str, old_text: str, new_text: str) -> None:
        old, new = Outline(old_text), Outline(new_text)
        removed, added, gaps = _differing(old.lines, new.lines)
        gone, written = old.statements_on(removed), new.statements_on(added)
        self.lines |= {(file, each.lineno) for each in written if new.function_around(each)}

        owners = [*(_owner(old, each) for each in gone), *(_owner(new, each) for each in written)]
        self.is_anywhere |= None in owners
        known = {old.name_of(each) for each in old.nodes if isinstance(each, FUNCTIONS)}
        functions = sorted(each for each in known if each in owners)
        self.functions |= {(file, each) for each in functions}

        names = [part for each in functions for part in re.findall(r"(?<![<\w])\w+", each)]
        lines = [
            *(old.lines[at - 1] for at in sorted(removed)),
            *(new.lines[at - 1] for at in sorted(added)),
        ]
        self.words |= words_of(" ".join([*lines, *names]))
        self.operators += [*_served(new_text, names), *_OPERATOR.findall(" ".join(lines))]

        nearby = repeats_of_the_corrected(old, removed, new, added)
        for statement, text in nearby.items():
            self.nearby.append(f"`{text}` at torch/{file}, line {statement.lineno}")
            self.functions_nearby.add((file, _owner(new, statement) or ""))
        guarded = [*written, *new.statements_on(gaps), *nearby]
        guarded = [each for each in guarded if new.function_around(each)]
        self.conditions += conditions_of(file, new, added, guarded)
        self.named_sets += named_sets(new, guarded)
        if re.search("is_float|is_complex", " ".join(lines)):
            self.named_sets.append(_INEXACT)


def words_of(text: str) -> set[str]:
    """Its names, whole and in their parts."""
    names = [each.strip("_") for each in re.findall(r"[a-z_]\w+", text.lower())]
    return {*names, *(part for name in names for part in name.split("_"))} - {""}


def _differing(old: list[str], new: list[str]) -> tuple[set[int], set[int], set[int]]:
    """The numbers of the removed lines, of the added ones, and of those that follow a deletion."""
    removed: set[int] = set()
    added: set[int] = set()
    gaps = set()
    for action, *ends in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if action != "equal":
            removed.update(range(ends[0] + 1, ends[1] + 1))
            added.update(range(ends[2] + 1, ends[3] + 1))
        if action == "delete":
            gaps.add(ends[2] + 1)
    return _with_code(old, removed), _with_code(new, added), gaps


def _with_code(lines: list[str], numbers: set[int]) -> set[int]:
    return {at for at in numbers if lines[at - 1].partition("#")[0].strip()}


def _owner(outline: Outline, statement: ast.stmt) -> str | None:
    """The function that it is in, or None if it runs on import."""
    function = outline.function_around(statement)
    return outline.name_of(function) if function else None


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
