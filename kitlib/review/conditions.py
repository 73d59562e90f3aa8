"""The conditions that decide which way a program takes through a patch."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum

from kitlib.review.outline import Outline, Span, span_of

_EXITS = (ast.Return, ast.Continue, ast.Break)


class Bearing(IntEnum):
    """How a condition bears on the patch. The closest comes first."""

    ADDED = 0  # the patch wrote it
    ENCLOSING = 1  # the changed lines are under it
    EARLIER_EXIT = 2  # it can leave the function before the changed lines
    OTHER = 3  # it is merely in a changed function


@dataclass(frozen=True)
class Condition:
    """One part of a test: `a and not b` has the parts `a` and `not b`."""

    file: str  # relative to the torch package
    span: Span
    text: str
    bearing: Bearing
    is_tested: bool  # by an `if` or a `while`. Otherwise its value is kept, and may be a tensor.

    @property
    def line(self) -> int:
        return self.span[0]


Way = tuple[Condition, bool]  # a condition, and how it came out


def conditions_of(
    file: str, outline: Outline, added: Collection[int], statements: list[ast.stmt]
) -> list[Condition]:
    """Those on the added lines, those that guard the statements, and others in their functions."""
    found: dict[Span, Condition] = {}

    def note(test: ast.expr, bearing: Bearing, is_tested: bool = True) -> None:
        for part in _parts(test):
            condition = Condition(file, span_of(part), ast.unparse(part), bearing, is_tested)
            found.setdefault(condition.span, condition)

    functions = dict.fromkeys(filter(None, map(outline.function_around, statements)))
    tests = [test for function in functions for test in _tests_in(function)]
    for test in tests:
        if _is_on(test, added):
            note(test, Bearing.ADDED)
    for node in (each for function in functions for each in _walk(function)):
        if isinstance(node, ast.Compare | ast.BoolOp) and _is_on(node, added):
            note(node, Bearing.ADDED, is_tested=False)
    for statement in statements:
        for outer in outline.around(statement):
            if isinstance(outer, ast.If | ast.While):
                note(outer.test, Bearing.ENCLOSING)
    for statement in statements:
        for earlier in _earlier_exits(outline, statement):
            note(earlier.test, Bearing.EARLIER_EXIT)
    for test in tests:
        note(test, Bearing.OTHER)
    return list(found.values())


def named_sets(outline: Outline, statements: list[ast.stmt]) -> list[tuple[str, ...]]:
    """What one branch or one function serves, such as `name in ("add", "sub")` or its operators."""
    constants = {
        ast.unparse(node.targets[0]): node.value
        for node in outline.tree.body
        if isinstance(node, ast.Assign)
    }
    found = []
    for statement in statements:
        for outer in [statement, *outline.around(statement)]:
            decorators = getattr(outer, "decorator_list", [])
            found.append([name for each in decorators for name in _members(each, constants)])
            if isinstance(outer, ast.If):
                found.append(_members(outer.test, constants))
    return list(dict.fromkeys(tuple(dict.fromkeys(names)) for names in found if len(names) > 1))


def _members(expression: ast.expr, constants: dict[str, ast.expr]) -> list[str]:
    """The words that it lists: `aten.add.Tensor`, `operator.add` and "add" each give add."""
    names = []
    for node in ast.walk(expression):
        if isinstance(node, ast.Name) and node.id in constants:
            names += _members(constants[node.id], {})
        listed = getattr(node, "elts", []) + getattr(node, "comparators", [])
        for each in listed + (
            node.args if node is expression and isinstance(node, ast.Call) else []
        ):
            if isinstance(each, ast.Constant) and isinstance(each.value, str):
                names.append(each.value)
            elif isinstance(each, ast.Name | ast.Attribute) and ast.unparse(each) not in constants:
                _, is_operator, rest = ast.unparse(each).rpartition("aten.")
                names.append(rest.split(".")[0 if is_operator else -1])
    return names


def _parts(test: ast.expr) -> Iterator[ast.expr]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.operand, ast.BoolOp):
        yield from _parts(test.operand)
    elif isinstance(test, ast.BoolOp):
        for each in test.values:
            yield from _parts(each)
    elif not isinstance(test, ast.Constant):
        yield test


def _tests_in(function: ast.AST) -> Iterator[ast.expr]:
    for node in _walk(function):
        if isinstance(node, ast.If | ast.While | ast.IfExp):
            yield node.test
        elif isinstance(node, ast.comprehension):
            yield from node.ifs


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """In the order of the text. An assertion has only one way, and an f-string no true columns."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.Assert | ast.JoinedStr):
            yield from _walk(child)


def _earlier_exits(outline: Outline, statement: ast.stmt) -> Iterator[ast.If]:
    """Each `if` before the statement, in its block or an outer one, that leaves. Nearest first."""
    inner: ast.AST = statement
    for outer in outline.around(statement):
        for block in (getattr(outer, "body", []), getattr(outer, "orelse", [])):
            earlier = block[: block.index(inner)] if inner in block else []
            for each in reversed(earlier):
                if isinstance(each, ast.If) and isinstance(each.body[-1], _EXITS):
                    yield each
        inner = outer


def _is_on(node: ast.expr, lines: Collection[int]) -> bool:
    first, _, last, _ = span_of(node)
    return any(line in lines for line in range(first, last + 1))
