"""One of PyTorch's files as a syntax tree, in which each node knows what is around it."""

import ast
import warnings
from collections.abc import Collection, Iterator
from typing import Any

Span = tuple[int, int, int, int]  # the first line and column, and the last
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Outline:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(text)
        except (SyntaxError, ValueError):  # running it will say so
            self.tree = ast.Module([], [])
        self.nodes = list(ast.walk(self.tree))
        self._parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def around(self, node: ast.AST) -> Iterator[Any]:
        """The nodes that hold this one, from the innermost."""
        while node in self._parents:
            node = self._parents[node]
            yield node

    def function_around(self, node: ast.AST) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        return next((each for each in self.around(node) if isinstance(each, FUNCTIONS)), None)

    def name_of(self, definition: Any) -> str:
        """The qualified name of a function or a class, as Python itself writes it."""
        name = definition.name
        for outer in self.around(definition):
            if isinstance(outer, FUNCTIONS):
                name = f"{outer.name}.<locals>.{name}"
            elif isinstance(outer, ast.ClassDef):
                name = f"{outer.name}.{name}"
        return name

    def statements_on(self, lines: Collection[int]) -> list[ast.stmt]:
        """Those that have code on any of these lines. The body of an `if` is no part of it."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.stmt) and not _is_only_text(node):
                first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
                last = node.end_lineno or first
                if inner := getattr(node, "body", None):
                    last = max(node.lineno, inner[0].lineno - 1)
                if any(line in lines for line in range(first, last + 1)):
                    found.append(node)
        return sorted(found, key=span_of)

    def text_of(self, name: str) -> str | None:
        """The function that has this qualified name, with its decorators."""
        functions = [x for x in self.nodes if isinstance(x, FUNCTIONS)]
        named = [each for each in functions if self.name_of(each) == name]
        if not named:
            return None
        last = max(named, key=span_of)  # the earlier ones are overloads
        first = min(each.lineno for each in [last, *last.decorator_list])
        return "\n".join(self.lines[first - 1 : last.end_lineno]) + "\n"


def span_of(node: Any) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _is_only_text(node: ast.stmt) -> bool:
    """As a docstring is. It never runs."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
