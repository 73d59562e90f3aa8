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
    """Whether `COMPARE` lists this in the end. A setting may have assigned it again."""
    is_listed = False
    for statement in ast.parse(source).body:
        if re.match(r"COMPARE\b", text := ast.unparse(statement)):
            is_listed = repr(what) in text or (is_listed and bool(re.search(r"\+|\*", text)))
    return is_listed


def settings(source: str) -> dict[str, str]:
    """The case in the other ways that `check` can run it, each spelled out so that a script can."""
    has_calls = defines(source, "calls")
    given, each = ("given = calls\n\n\n", "from given()") if has_calls else ("", "inputs()")
    compared = "*COMPARE, " * defines(source, "COMPARE")
    endings = {
        "called three times": "def calls():\n    return [inputs()] * 3",
        "under no_grad": f"{given}def calls():\n    with torch.no_grad():\n        yield {each}",
        "with its gradients": f'COMPARE = [{compared}"gradients"]',
        "with its strides": f'COMPARE = [{compared}"strides"]',
    }
    if compared:  # comparing gradients makes every float require grad, which is another graph
        endings["without its gradients"] = "COMPARE = []"
    if has_calls:
        del endings["called three times"]
    return {change: ending_with(source, ending) for change, ending in endings.items()}


def ending_with(source: str, ending: str) -> str:
    needs_torch = "torch." in ending and not re.search(r"(?m)^import torch\b(?!.* as )", source)
    return f"{source}\n\n" + "import torch\n\n" * needs_torch + f"{ending}\n"
