"""Which cells of a notebook a name depends on."""

import ast
import builtins
import symtable
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager


class Names(NamedTuple):
    bound: set[str]
    needed: set[str]  # read before the cell binds them
    syntax_error: SyntaxError | None = None


def names_in(cell: str) -> Names:
    names = Names(set(), set())
    try:
        for statement in ast.parse(TransformerManager().transform_cell(cell)).body:
            scope = symtable.symtable(ast.unparse(statement), "cell", "exec")
            read = set(_globals_read(scope))
            if isinstance(statement, ast.AugAssign):
                read |= set(scope.get_identifiers())
            names.needed.update(read - names.bound)
            names.bound.update(s.get_name() for s in scope.get_symbols() if s.is_local())
    except SyntaxError as error:
        return Names(set(), set(), error)
    return names


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global())
    for child in scope.get_children():
        yield from _globals_read(child)


def needed_for(name: str, cells: Sequence[str], position: int) -> list[str]:
    """The cells, in order, that give `name` the value it has when cell `position` ends."""
    names = [names_in(cell) for cell in cells]
    chosen: set[int] = set()
    wanted = [(name, position + 1)]
    while wanted:
        name, before = wanted.pop()
        binders = [i for i, cell in enumerate(names) if name in cell.bound]
        # A helper may sit below its user, as learners run cells in any order.
        below = [] if hasattr(builtins, name) else binders[:1]
        for i in [i for i in binders if i < before][-1:] or below:
            if i not in chosen:
                chosen.add(i)
                wanted += [(other, i) for other in names[i].needed]
    return [cells[i] for i in sorted(chosen)]
