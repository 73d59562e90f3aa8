"""A piece of the compiler's work, with the operators and the user's lines that it is for.

Run on torch 2.11, 2.13 and 2.16.
"""

import functools
import re
import sysconfig
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import torch

from kitlib import paths

Line = tuple[str, int]  # a file of the user's, and a line in it
Switch = tuple[str, str]  # a task's kind and name

# Where torch.compile keeps the user's stack, and where the TorchScript tracer does.
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)|^(.+)\((\d+)\): ', re.MULTILINE)
_NOT_THE_USERS = (
    f"{torch.__path__[0]}/",
    *(f"{folder}/" for folder in paths.CHECKING_CODE),
    *("<frozen", "<string>", "<eval_with_key"),
)


@dataclass(eq=False)
class Task:
    """One piece of work, such as tracing a line, applying a pattern or lowering an operator."""

    kind: str
    name: str = ""
    lines: tuple[Line, ...] = ()
    operators: tuple[str, ...] = ()
    handlers: list[CodeType] = field(default_factory=list)  # those registered for it
    place: str = ""  # as PyTorch's bisector would name it
    words: set[str] = field(default_factory=set)  # the names that the user's bytecode looks up
    variables: set[str] = field(default_factory=set)  # the local ones that it reads or sets
    can_break: bool = False  # for a line, whether a new graph could start with it

    @property
    def switch(self) -> Switch:
        return self.kind, self.name


def task_for(kind: str, name: str, nodes: Collection[Any]) -> Task:
    return Task(kind, name, lines_of(nodes), operators_of(nodes))


def lines_of(nodes: Iterable[Any]) -> tuple[Line, ...]:
    return tuple(sorted({x for node in nodes for x in line_in(node.meta.get("stack_trace"))}))


def operators_of(nodes: Iterable[Any]) -> tuple[str, ...]:
    """Each node's operator, and the one that it was decomposed from."""
    called = [node for node in nodes if node.op.startswith("call")]
    targets = (x for node in called for x in (node.target, node.meta.get("original_aten")) if x)
    return tuple(dict.fromkeys(map(operator_name, targets)))


def operator_name(target: Any) -> str:
    """Such as "aten.add", without the overload."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target.overloadpacket)
    return str(getattr(target, "__name__", target))


def line_in(stack: str | None, innermost_first: bool = False) -> tuple[Line, ...]:
    frames = [(a or c, int(b or d)) for a, b, c, d in _FRAME.findall(stack or "")]
    users = [frame for frame in frames if is_users(frame[0])]
    return tuple(users[:1] if innermost_first else users[-1:])


@functools.cache
def is_users(file: str) -> bool:
    """The code of a library that the model comes from counts. Python's own does not."""
    is_pythons = file.startswith(sysconfig.get_path("stdlib")) and "-packages/" not in file
    return not is_pythons and not file.startswith(_NOT_THE_USERS)
