"""A case file as text: read it, ask what it defines, and add to it. This needs no torch."""

import ast
import importlib.util
import re
import symtable
from pathlib import Path

from kitlib.errors import KitError


def read(path: Path) -> str:
    """The text of a case file, shown to be Python."""
    try:
        source = importlib.util.decode_source(path.read_bytes())
        symtable.symtable(source, path.name, "exec")
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}.") from error
    except (SyntaxError, ValueError) as error:
        raise KitError(f"{path} is not valid Python: {type(error).__name__}: {error}.") from error
    return source


def without_main(source: str) -> str:
    """A case without the block that runs it as a script."""
    lines = source.split("\n")
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            del lines[node.lineno - 1 : node.end_lineno]
    return "\n".join(lines).strip() + "\n"


def names_defined(source: str, filename: str = "<case>") -> set[str]:
    """Read without running the case, which may use something that this torch lacks."""
    symbols = symtable.symtable(source, filename, "exec").get_symbols()
    return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}


def defines(source: str, name: str) -> bool:
    return name in names_defined(source)


def compares(source: str, what: str) -> bool:
    """Whether `COMPARE` lists this in the end. A mode may have assigned it again."""
    is_listed = False
    for statement in ast.parse(source).body:
        if re.match(r"COMPARE\b", text := ast.unparse(statement)):
            keeps_the_earlier_list = "+" in text or "*" in text
            is_listed = repr(what) in text or (is_listed and keeps_the_earlier_list)
    return is_listed


def ending_with(source: str, ending: str) -> str:
    """The case with more code at its end."""
    if "torch." in ending and not re.search(r"(?m)^import torch\b(?!.* as )", source):
        ending = f"import torch\n\n{ending}"
    return f"{source}\n\n{ending}\n"
