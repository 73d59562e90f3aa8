"""The ways to make Python shorter. Each is a function from a tree to the edits that it offers."""

import ast
from collections.abc import Iterator
from typing import Any

from kitlib.diagnose.shrinker.python import blocks

Edit = list[tuple[ast.AST, str, Any]]  # new values for some fields of some nodes
_LISTS = ("elts", "args", "keywords", "decorator_list", "names", "ifs", "handlers")


def fewer_statements(tree: ast.Module) -> Iterator[Edit]:
    """Long runs first, and the last first, since nothing depends on those."""
    for node, field, body in _bodies(tree):
        size = len(body)
        while size:
            for start in reversed(range(0, len(body), size)):
                rest = body[:start] + body[start + size :]
                yield [(node, field, rest or ([ast.Pass()] if field == "body" else []))]
            size //= 2


def opened_blocks(tree: ast.Module) -> Iterator[Edit]:
    for node, field, body in _bodies(tree):
        for index, statement in enumerate(body):
            for inner in blocks.opened(statement):
                yield [(node, field, body[:index] + inner + body[index + 1 :])]


def parts_of_expressions(tree: ast.Module) -> Iterator[Edit]:
    """`f(a).g(b) + c` becomes `f(a).g(b)` or `c`, and `f(a).g(b)` becomes `f(a)` or `b`."""
    for node in ast.walk(tree):
        if isinstance(
            node, ast.Call | ast.BinOp | ast.BoolOp | ast.UnaryOp | ast.IfExp | ast.Subscript
        ):
            for part in _operands(node):
                yield _replacing(tree, node, part)


def fewer_elements(tree: ast.Module) -> Iterator[Edit]:
    """Of a list, a dict, a call or an import."""
    for node in ast.walk(tree):
        for field in _LISTS:
            items = getattr(node, field, None)
            if isinstance(items, list):
                if len(items) > 4:
                    yield [(node, field, items[: len(items) // 2])]
                    yield [(node, field, items[len(items) // 2 :])]
                yield from ([_without(node, field, i)] for i in reversed(range(len(items))))
        if isinstance(node, ast.Dict):
            for index in range(len(node.keys)):
                yield [_without(node, "keys", index), _without(node, "values", index)]


def fewer_variables(tree: ast.Module) -> Iterator[Edit]:
    """A variable that is read once, or that only renames another, gives way to its value."""
    for node, field, body in _bodies(tree):
        for index, statement in enumerate(body):
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    later = (x for each in body[index + 1 :] for x in ast.walk(each))
                    uses = [x for x in later if isinstance(x, ast.Name) and x.id == name]
                    if len(uses) == 1 or isinstance(value, ast.Name):
                        edits = [change for x in uses for change in _replacing(tree, x, value)]
                        yield [*edits, _without(node, field, index)]


def fewer_parameters(tree: ast.Module) -> Iterator[Edit]:
    """A parameter of a case's `fn` goes together with its argument in each call."""
    functions = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
    makers = [functions[name] for name in ("inputs", "calls") if name in functions]
    gives = (x for each in makers for x in ast.walk(each) if isinstance(x, ast.Return | ast.Yield))
    tuples = [each.value for each in gives if isinstance(each.value, ast.Tuple)]
    if fn := functions.get("fn"):
        for index in range(len(fn.args.args)):
            yield [_without(fn.args, "args", index), *(_without(x, "elts", index) for x in tuples)]


CUTS = (
    fewer_statements,
    opened_blocks,
    parts_of_expressions,
    fewer_parameters,
    fewer_elements,
    fewer_variables,
)


def text_after(tree: ast.Module, edit: Edit) -> str:
    """The tree itself is left as it was."""
    before = [(node, field, getattr(node, field)) for node, field, _ in edit]
    for node, field, value in edit:
        setattr(node, field, value)
    try:
        return ast.unparse(tree) + "\n"
    finally:
        for node, field, value in before:
            setattr(node, field, value)


def _bodies(tree: ast.Module) -> Iterator[tuple[ast.AST, str, blocks.Statements]]:
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(body := getattr(node, field, None), list):
                yield node, field, body


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        is_method = isinstance(node.func, ast.Attribute) and "torch" not in ast.unparse(
            node.func
        ).split(".")
        return [*([node.func.value] if is_method else []), *node.args]  # type: ignore[attr-defined]
    if isinstance(node, ast.Subscript):
        return [node.value]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _without(node: ast.AST, field: str, index: int) -> tuple[ast.AST, str, Any]:
    items = getattr(node, field)
    return node, field, items[:index] + items[index + 1 :]


def _replacing(tree: ast.Module, old: ast.expr, new: ast.expr) -> Edit:
    for node in ast.walk(tree):
        for field, value in ast.iter_fields(node):
            if value is old:
                return [(node, field, new)]
            if isinstance(value, list) and old in value:
                return [(node, field, [new if each is old else each for each in value])]
    return []
