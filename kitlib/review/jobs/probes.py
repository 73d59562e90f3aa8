"""Have PyTorch's changed functions report which lines run, and how each condition comes out.

A function is compiled again with a call before each watched statement and around each watched
condition, and its code object is replaced. Nothing undoes that, so it is only for a child.
"""

import ast
import contextlib
import gc
import importlib
import types
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from kitlib.internals.source import hooks
from kitlib.internals.source.functions import POLYFILLS, path_of
from kitlib.review.conditions import Condition
from kitlib.review.outline import span_of
from kitlib.review.seen import Line, Watch

_PROBE = "kitlib_probe"  # the name under which a watched module finds `_report`
_watched: list[Line | Condition] = []  # a probe passes its position in this list
_reports: set[tuple[int, bool]] = set()


def install(watch: Watch) -> None:
    hooks.hide_from_dynamo(_report)
    for file in {file for file, _ in watch.lines} | {each.file for each in watch.conditions}:
        if not file.startswith(POLYFILLS):  # Dynamo traces those, and never runs them
            _install_in(file, watch)


@contextlib.contextmanager
def listening() -> Iterator[dict[str, Any]]:
    """The `reached` and `ways` of a `Seen`, which are filled in as the block ends."""
    found: dict[str, Any] = {}
    _reports.clear()
    yield found
    heard = [(_watched[number], outcome) for number, outcome in _reports]
    found["reached"] = frozenset(what for what, _ in heard if not isinstance(what, Condition))
    found["ways"] = frozenset(way for way in heard if isinstance(way[0], Condition))


def _report(number: int, value: Any) -> Any:
    # Where Dynamo traces the watched function, a note would be a side effect of the program.
    if not torch.compiler.is_dynamo_compiling() and isinstance(value, bool):
        _reports.add((number, value))
    return value


def _install_in(file: str, watch: Watch) -> None:
    name = f"torch/{file}".removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    try:
        module = importlib.import_module(name)
    except Exception:  # if a program needs the module, it will meet the same error
        return
    tree = ast.fix_missing_locations(_Probing(file, watch).visit(_watched_part(file, watch)))
    code = compile(tree, module.__file__ or "", "exec", dont_inherit=True)
    inside = list(_nested(code))
    counts = Counter(map(_identity, inside))  # two lambdas on one line cannot be told apart
    probed = {_identity(x): x for x in inside if counts[_identity(x)] == 1 and _has_a_probe(x)}
    setattr(module, _PROBE, _report)
    gc.unfreeze()  # or `get_objects` would leave out all that the server loaded
    for each in gc.get_objects():
        if type(each) is types.FunctionType and each.__globals__ is vars(module):
            each.__code__ = probed.get(_identity(each.__code__), each.__code__)
    gc.freeze()


def _watched_part(file: str, watch: Watch) -> ast.Module:
    """The file's definitions that have something to watch, and its imports, for `__future__`."""
    lines = [line for name, line in watch.lines if name == file]
    lines += [each.line for each in watch.conditions if each.file == file]
    kept = [
        each
        for each in ast.parse(path_of(file).read_bytes()).body
        if isinstance(each, ast.ImportFrom)
        or any(each.lineno <= line <= span_of(each)[2] for line in lines)
    ]
    return ast.Module(kept, [])


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _nested(each)


def _identity(code: types.CodeType) -> tuple[object, ...]:
    return code.co_filename, code.co_qualname, code.co_firstlineno, code.co_freevars


def _has_a_probe(code: types.CodeType) -> bool:
    return any(_PROBE in each.co_names for each in _nested(code))


class _Probing(ast.NodeTransformer):
    def __init__(self, file: str, watch: Watch) -> None:
        self._file, self._lines = file, watch.lines
        self._conditions = {each.span: each for each in watch.conditions if each.file == file}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.JoinedStr):
            return node
        self.generic_visit(node)
        if isinstance(node, ast.stmt) and (self._file, node.lineno) in self._lines:
            probe = self._probe((self._file, node.lineno), ast.Constant(True))
            return [ast.copy_location(ast.Expr(probe), node), node]
        if isinstance(node, ast.expr) and (condition := self._conditions.get(span_of(node))):
            value = node
            if condition.is_tested:  # its truth is asked for once, just as the `if` would
                value = ast.IfExp(node, ast.Constant(True), ast.Constant(False))
            return ast.copy_location(self._probe(condition, value), node)
        return node

    def _probe(self, what: Line | Condition, value: ast.expr) -> ast.Call:
        _watched.append(what)
        return ast.Call(ast.Name(_PROBE, ast.Load()), [ast.Constant(len(_watched) - 1), value], [])
