"""Run a cell as IPython would: `python driver.py CELL ERROR_FILE`.

This file runs inside old releases, so it keeps to Python 3.8 and imports nothing of the kit.
"""

import ast
import sys
import traceback
from pathlib import Path


def run_cell(path: Path) -> None:
    tree = ast.parse(path.read_text(encoding="utf-8"), path.name)
    echoed = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], ast.Expr) else []
    names = vars(sys.modules["__main__"])  # where pickle and TorchScript look for definitions
    exec(compile(tree, str(path), "exec"), names)
    if echoed:
        exec(compile(ast.Interactive(echoed), str(path), "single"), names)


def main() -> None:
    cell, error_file = map(Path, sys.argv[1:])
    sys.argv, sys.path[0] = [cell.name], str(Path.cwd())
    sys.modules["__main__"] = type(sys)("__main__")
    try:
        run_cell(cell)
    except Exception as error:
        described = "".join(traceback.format_exception_only(type(error), error))
        error_file.write_text(described.strip(), encoding="utf-8")


if __name__ == "__main__":
    main()
