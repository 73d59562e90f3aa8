"""What can be said of a program from its text alone. This needs no torch."""

import ast
import builtins
import re
import symtable
import warnings
from collections.abc import Iterator

from kitlib.programs.files.case_text import names_defined

_COMPILER = re.compile(r"(?!re\.)(.*\.)?(compile|export|_?dynamo\.optimize)")
_ALWAYS_DEFINED = {*dir(builtins), "__file__", "__class__"}


def is_python(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "<program>", "exec")
    except (SyntaxError, ValueError):
        return False
    return True


def names_a_compiler(node: ast.AST) -> bool:
    """Whether this is `torch.compile`, `model.compile`, `torch.onnx.export` or the like."""
    is_name = isinstance(node, ast.Name | ast.Attribute)
    return is_name and bool(_COMPILER.fullmatch(ast.unparse(node)))


def compiles(text: str) -> bool:
    return any(map(names_a_compiler, ast.walk(ast.parse(text))))


def is_case(text: str) -> bool:
    """A script may well have an `fn` and a list of `inputs`. In a case, `inputs` is a function."""
    names = names_defined(text)
    if "fn" not in names or not names & {"inputs", "calls"}:
        return False
    is_function = re.search(r"(?m)^(def (inputs|calls)\(\)|(inputs|calls) = lambda:)", text)
    return bool(is_function) or not compiles(text)


def undefined_names(text: str) -> set[str]:
    """The globals that it reads and never binds. After `import *` there is no telling."""
    if re.search(r"(?m)^from \S+ import \*", text):
        return set()
    read, bound = set(), names_defined(text)
    for symbol in _symbols(symtable.symtable(text, "<program>", "exec")):
        if symbol.is_global() and symbol.is_referenced():
            read.add(symbol.get_name())
        if symbol.is_global() and symbol.is_assigned():
            bound.add(symbol.get_name())
    return read - bound - _ALWAYS_DEFINED


def environment_set_by(text: str) -> dict[str, str]:
    """The variables that a script sets at its top level, for torch to read."""
    found = {}
    for statement in ast.parse(text).body:
        setting = re.fullmatch(
            r"os\.environ(?:\['(\w+)'\] = |\.setdefault\('(\w+)', )'([^'\\]*)'\)?",
            ast.unparse(statement),
        )
        if setting:
            found[setting[1] or setting[2]] = setting[3]
    return found


def _symbols(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from table.get_symbols()
    for child in table.get_children():
        yield from _symbols(child)
