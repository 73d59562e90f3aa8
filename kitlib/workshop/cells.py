"""Read a notebook's cells without running them: their names, and the exercises that they check."""

import ast
import contextlib
import re
import symtable
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

_RUN_THEIR_BODY = {"time", "timeit", "prun", "capture"}
_BIND_THEIR_ARGUMENT = {"cpp", "yaml", "capture"}


class Names(NamedTuple):
    bound: set[str]
    needed: set[str]  # read before the cell binds them
    syntax_error: SyntaxError | None = None


def checks_in(cell: str) -> list[str]:
    """The numbers of the exercises that a cell checks. The cell need not be valid Python."""
    code = re.sub(r"(?m)(^|\s)#.*", "", cell)
    numbers = re.findall(r"\bexercise\(\s*[\"']?(\d+\.\d+)[\"']?\s*\)(?!\.hint|\.solution)", code)
    return numbers if re.search(r"\.check\s*\(", code) else []


def names_in(cell: str) -> Names:
    names = Names(set(), set())
    try:
        for statement in _statements(cell):
            scope = symtable.symtable(ast.unparse(statement), "cell", "exec")
            read = set(_globals_read(scope))
            if isinstance(statement, ast.AugAssign):
                read |= set(scope.get_identifiers())
            names.needed.update(read - names.bound)
            names.bound.update(s.get_name() for s in scope.get_symbols() if s.is_local())
    except SyntaxError as error:
        return Names(set(), set(), error)
    except (ValueError, RuntimeError, MemoryError) as error:  # a null byte, or endless nesting
        return Names(set(), set(), SyntaxError(str(error)))
    return names


def variables_in(cell: str) -> set[str]:
    """The names that a cell binds to data, and not by `import`, `def` or `class`."""
    if not (bound := names_in(cell).bound):
        return set()
    nodes = (node for statement in _statements(cell) for node in ast.walk(statement))
    return bound & {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _statements(cell: str) -> Iterator[ast.stmt]:
    """The cell's statements, with what each magic does to names put as plain Python."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(TransformerManager().transform_cell(cell))
    for statement in tree.body:
        for node in ast.walk(statement):
            match node:
                case ast.Call(ast.Attribute(_, "run_cell_magic" | "run_line_magic"), args):
                    texts = [str(arg.value) for arg in args if isinstance(arg, ast.Constant)]
                    yield from _effects_of_magic(*texts[:3])
        yield statement


def _effects_of_magic(magic: str = "", line: str = "", body: str = "") -> Iterator[ast.stmt]:
    plain = []
    if magic in _RUN_THEIR_BODY:
        plain += [re.sub(r"^(\s*-[nr] ?\d+|\s*-\w)*\s*", "", line), body]
    if magic in _BIND_THEIR_ARGUMENT:
        plain += [f"{name} = ..." for name in line.split()[-1:]]
    if magic == "on_release":
        plain += re.findall(r"--after[ =]+(\w+)", line)
        plain += [f"{name} = ..." for name in re.findall(r"--into[ =]+(\w+)", line)]
    for code in plain:
        with contextlib.suppress(SyntaxError):
            yield from _statements(code)


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global())
    for child in scope.get_children():
        yield from _globals_read(child)
