"""Look for the same mistake nearby: what a patch corrected, elsewhere in its class or file."""

import ast
import re
from collections.abc import Collection

from kitlib.review.outline import Outline

_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Call)
_MOST_REPEATS = 3  # what stands in more places than this is an idiom, and no mistake
_MOST_PLACES = 3


def repeats_of_the_corrected(
    old: Outline, removed: Collection[int], new: Outline, added: Collection[int]
) -> dict[ast.stmt, str]:
    """Each unchanged statement that holds an expression of the removed lines, with its text."""
    corrected: dict[tuple[str, str], None] = {}
    for node in old.nodes:
        if isinstance(node, _OPERATIONS) and node.lineno in removed and (form := _form_of(node)):
            corrected[_class_around(old, node), form] = None
    if not corrected:
        return {}
    places: dict[tuple[str, str], list[ast.expr]] = {key: [] for key in corrected}
    for node in new.nodes:
        if isinstance(node, _OPERATIONS) and node.lineno not in added and new.function_around(node):
            places.get((_class_around(new, node), _form_of(node)), []).append(node)
    found: dict[ast.stmt, str] = {}
    for key in sorted(places, key=lambda key: -len(key[1])):  # the longest is the least by chance
        if len(places[key]) <= _MOST_REPEATS:
            for node in places[key]:
                statement = next(each for each in new.around(node) if isinstance(each, ast.stmt))
                found.setdefault(statement, ast.unparse(node))
    return dict(list(found.items())[:_MOST_PLACES])


def _class_around(outline: Outline, node: ast.AST) -> str:
    return next((each.name for each in outline.around(node) if isinstance(each, ast.ClassDef)), "")


def _form_of(node: ast.expr) -> str:
    """Its text, however each value is fetched: `-self.size.get()` and `-size` have one form.

    It is empty for a lone name, and for what holds only constants.
    """
    is_operation = isinstance(_unfetched(node), _OPERATIONS)
    has_names = any(isinstance(each, ast.Name) for each in ast.walk(node))
    if not (is_operation and has_names):
        return ""
    return re.sub(r"\bself\.|\.\w+\(\)", "", ast.unparse(node))


def _unfetched(node: ast.expr) -> ast.expr:
    """`x` for `x.get().value()`."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not node.args:
        node = node.func.value
    return node
