"""The shape of the package, as docs/architecture.md gives it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import kitlib

LAYERS = [
    {"__main__"},
    {"cli"},
    {"workshop"},
    {"bugs", "bench"},
    {"diagnose"},
    {"releases"},
    {"show", "passes"},
    {"kernels"},
    {"catalog", "paths", "process", "prose", "recorded"},
    {"errors"},
]
PACKAGE = Path(kitlib.__file__).parent


def parts_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "kitlib":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("kitlib."):
            yield node.module.split(".")[1]


def test_imports_run_one_way():
    depth = {part: i for i, layer in enumerate(LAYERS) for part in layer}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for imported in set(parts_imported_by(path)) - {part}:
            assert depth[imported] > depth[part], f"{path.name} in {part} imports {imported}"


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("kitlib, kitlib.cli, kitlib.releases, kitlib.workshop.lab", {"torch", "matplotlib"}),
        ("kitlib.kernels, kitlib.passes", {"matplotlib", "IPython", "nbformat"}),
    ],
)
def test_imports_are_light(modules, absent):
    program = f"import sys, {modules}; print(*sys.modules)"
    assert not absent & set(
        subprocess.check_output([sys.executable, "-c", program], text=True).split()
    )
