"""The shape of the package, as docs/architecture.md gives it."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kitlib
from kitlib import catalog
from kitlib.diagnose.history import release_case
from kitlib.passes import PASSES, Stage

LAYERS = [
    {"__main__"},
    {"cli", "pytest_plugin"},
    {"workshop"},
    {"bugs", "bench", "testing"},
    {"review"},
    {"diagnose"},
    {"compare"},
    {"programs"},
    {"releases", "patch"},
    {"show", "passes"},
    {"kernels"},
    {"internals", "process"},
    {"recorded"},
    {"catalog", "paths", "cxx", "formatting"},
    {"errors"},
]
DIAGNOSIS = [
    {"history"},
    {"checker", "shrunk", "loader", "launcher"},
    {"render"},
    {"watch"},
    {"explain"},
    {"source"},
    {"shrinker"},
    {"servers"},
]
SENT_TO_OLD_RELEASES = [f"programs/{path.name}" for path in release_case.harness_files()]
PACKAGE = Path(kitlib.__file__).parent


def parts_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "kitlib":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("kitlib."):
            yield node.module.split(".")[1]


def names_used_by(path):
    """The dotted name of everything that a file imports, and of each attribute that it reads."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    imported = {}
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            name = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
            imported[alias.asname or alias.name] = name
            yield name
    for node in nodes:
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", text := ast.unparse(node)):
            root, _, rest = text.partition(".")
            if root in imported:
                yield f"{imported[root]}.{rest}"


def test_imports_run_one_way():
    depth = {part: i for i, layer in enumerate(LAYERS) for part in layer}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for imported in set(parts_imported_by(path)) - {part}:
            assert depth[imported] > depth[part], f"{path.name} in {part} imports {imported}"


def test_diagnosis_flows_one_way():
    depth = {part: i for i, layer in enumerate(DIAGNOSIS) for part in layer}
    for path in (PACKAGE / "diagnose").glob("*/**/*.py"):
        part = path.relative_to(PACKAGE).parts[1]
        inner = (name.split(".") for name in names_used_by(path))
        for imported in {name[2] for name in inner if name[:2] == ["kitlib", "diagnose"]} - {part}:
            assert depth[imported] > depth[part], f"{path.name} in {part} imports {imported}"


def files_outside(*rooms):
    inside = [PACKAGE / room for room in rooms]
    return [path for path in PACKAGE.rglob("*.py") if not any(map(path.is_relative_to, inside))]


def is_private(name):
    root, *parts = name.split(".")
    if root not in ("torch", "triton") or parts[:1] == ["ops"]:  # a pass may name any operator
        return False
    is_tritons = root == "triton" and parts[:1] == ["runtime"]
    return is_tritons or any(re.fullmatch(r"_(?!_.*__$).*", part) for part in parts)


def test_private_api_and_patches_stay_in_internals():
    # startup/ runs before the kit can be imported.
    found = [
        f"{path.relative_to(PACKAGE)}: {name}"
        for path in files_outside("internals", *SENT_TO_OLD_RELEASES, "patch/startup")
        for name in set(names_used_by(path))
        if is_private(name) or name.startswith("unittest.mock")
    ]
    # That one patches Python's builtins, and nothing of PyTorch.
    assert [each for each in found if "variants/annotated.py: unittest.mock" not in each] == []
    assert is_private("torch._inductor.config") and not is_private("torch.__version__")


def test_each_file_of_internals_names_the_releases_that_it_was_run_on():
    for path in (PACKAGE / "internals").rglob("[!_]*.py"):
        docstring = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8")))
        assert re.search(r"Run on (torch|Triton) \d", docstring), path.name


def test_children_are_started_only_in_process():
    # These ask a tool one quick question, or run where the kit is not yet installed.
    excused = ("bootstrap.py", "workshop/publish/hosted.py", "cxx.py", "patch/diffs.py")
    for path in files_outside("process", *excused):
        roots = {name.partition(".")[0] for name in names_used_by(path)}
        assert not roots & {"subprocess", "multiprocessing"}, path


def test_a_common_name_means_one_class():
    files = (ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py"))
    classes = [node.name for file in files for node in file.body if isinstance(node, ast.ClassDef)]
    for name in ("Case", "Challenge", "Model", "Outcome", "Program", "Report", "Result"):
        assert classes.count(name) <= 1, name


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


def test_no_folder_is_crowded():
    for init in PACKAGE.rglob("__init__.py"):
        assert len(list(init.parent.glob("*.py"))) <= 16, init.parent


def test_each_pass_is_in_a_file_of_its_name_in_the_folder_of_its_stage():
    stages = [each for each in Stage if Stage.DYNAMO.value <= each.value <= Stage.SCHEDULER.value]
    for run, stage, family, *_ in PASSES:
        *_, folder, file = run.__module__.split(".")
        assert file.replace("_", "") == run.__name__.replace("_", "").lower()
        if stage in stages:
            assert folder == f"stage{stages.index(stage) + 1}_{stage.name.lower()}"
        elif stage is Stage.ONNX_TORCHSCRIPT:
            assert folder == "torchscript_only"
        else:
            assert folder == ("common" if len(stage) > 1 or stage is Stage.CHECK else "onnx")
        assert catalog.find(family)


def test_every_public_name_in_the_docs_exists():
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(kitlib[\w.]*)` \| (.*) \|$", page, re.MULTILINE)
    assert len(rows) > 10
    for module, names in rows:
        for name in re.findall(r"`(\w+)`", names):
            assert hasattr(importlib.import_module(module), name), f"{module}.{name}"
