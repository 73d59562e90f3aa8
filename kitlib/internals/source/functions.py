"""PyTorch's functions, and which of its files make up each part of the compiler.

A function's name means the same in the installed torch and in a working copy. This module imports
no torch, so that a process which only starts others can use it. Run on torch 2.11, 2.13 and 2.16.
"""

import functools
import importlib.util
import linecache
import re
from pathlib import Path
from types import CodeType
from typing import NamedTuple, Self

_TRANSLATIONS = "onnxscript/"  # the dynamo exporter keeps its translations in this package
# From Python 3.14, annotations are worked out by code of the name `__annotate__`.
_NOT_FUNCTIONS = ("<module>", "<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>", "__annotate__")

# A function's part is the first whose pattern fits "file:function". The rest is plumbing.
_PARTS = {
    "": (
        r".*(/|^)_?(config|exc|debug\w*|logging|metrics|registration|decorators)\.py"
        r"|_dynamo/eval_frame\.py:(?!OptimizedModule)"
        r"|_dynamo/output_graph\.py:OutputGraph\.(compile_and_call_fx_graph|_?call_user_compiler)"
    ),
    "caches": r"_inductor/(codecache|output_code)|_functorch/.*cache",
    "Dynamo": r"_dynamo/(?!backends|repro|pgo|trace_rules|callback)|_higher_order_ops/",
    "meta functions": r"_meta_registrations|_subclasses/(fake_impls|fake_tensor|meta_utils)",
    "decompositions": r"_decomp/|_refs/|_prims(_common)?/|_inductor/decomposition",
    "AOTAutograd": r"_functorch/|_subclasses/|fx/experimental/proxy_tensor",
    "symbolic sizes": (
        r"__init__\.py:(Sym|sym_)|fx/experimental/sym|fx/passes/_tensorify|utils/_sympy/"
        r"|_inductor/sizevars"
    ),
    "passes": r"_inductor/(fx_passes/|pattern_matcher|constant_folding|freezing|fx_utils)",
    "lowering": r"_inductor/(\w*lowering\w*\.py|ir\.py|graph\.py|kernel/|mkldnn_ir)",
    "scheduler": r"_inductor/(scheduler|dependencies|memory|choices)\.py",
    "code generation": r"_inductor/(codegen/|loop_body|index_propagation|optimize_indexing|bounds)",
    "export": r"_?export/|jit/_trace",
    "translation": r"onnx/|\.\./onnxscript/function_libs/",
    "ONNX optimizer": r"\.\./onnxscript/(optimizer|rewriter/rules)/",
}
PARTS = tuple(filter(None, _PARTS))
# For each stage of `catalog.LADDER`, the parts whose code may be at fault if it is the first wrong.
PARTS_OF_STAGE = {
    "Dynamo": ("Dynamo", "symbolic sizes"),
    "AOTAutograd": ("AOTAutograd", "symbolic sizes"),
    "decompositions": ("decompositions", "AOTAutograd"),
    "Inductor": ("passes", "lowering", "scheduler", "code generation", "symbolic sizes"),
}
BYTECODE_LOOP = "_dynamo/symbolic_convert.py"
POLYFILLS = "_dynamo/polyfills/"  # Python that Dynamo traces in place of a built-in function
# For the kinds of task whose handlers no table names, the files that hold them.
UNREGISTERED_HANDLERS = {
    "bytecode": ("_dynamo/variables/", POLYFILLS),
    "fusion": ("_inductor/scheduler",),
    "loop": ("_inductor/codegen/cpp.py", "_inductor/codegen/triton.py"),
}
# These run while Dynamo traces, but only to work out shapes.
LATER_THAN_DYNAMO = ("decompositions", "AOTAutograd", "passes", "lowering", "export")
CAPTURE_PARTS = ("export", "decompositions", "meta functions", "AOTAutograd")


class Function(NamedTuple):
    file: str  # relative to the torch package
    function: str  # its qualified name
    line: int  # its first, which may be a decorator's

    @classmethod
    def of(cls, code: CodeType) -> Self | None:
        """None for code that is not one of PyTorch's functions."""
        is_written = code.co_filename.endswith(".py")  # and not generated as PyTorch runs
        if (
            is_written
            and code.co_name not in _NOT_FUNCTIONS
            and (file := relative(code.co_filename))
        ):
            return cls(file, code.co_qualname, code.co_firstlineno)
        return None

    @property
    def key(self) -> tuple[str, str]:
        """What stays the same when an edit above it moves the function."""
        return self.file, self.function

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    @property
    def part(self) -> str:
        return _part_of(f"{self.file}:{self.function}")

    def at_its_def(self) -> Self:
        """With the line of its `def`, where an editor's search for it would stop."""
        lines = linecache.getlines(str(path_of(self.file)))[self.line - 1 :]
        starts = (i for i, text in enumerate(lines) if re.match(r"\s*(async )?def ", text))
        is_decorated = lines and lines[0].lstrip().startswith("@")
        return self._replace(line=self.line + next(starts, 0)) if is_decorated else self


def relative(filename: str) -> str | None:
    if filename.startswith(package := _torch_folder()):
        return filename.removeprefix(package)
    _, found, rest = filename.rpartition(f"/{_TRANSLATIONS}")
    return f"../{_TRANSLATIONS}{rest}" if found else None


def path_of(file: str, package: Path | None = None) -> Path:
    """A working copy has no onnxscript beside it, so that is looked up."""
    if file.startswith("../") and (spec := importlib.util.find_spec("onnxscript")) and spec.origin:
        return Path(spec.origin).parents[1] / file.removeprefix("../")
    return Path(package or _torch_folder(), file)


def cpp_library() -> str:
    """The file that holds eager's kernels for the CPU, relative to the torch package."""
    found = (f"lib/{path.name}" for path in Path(_torch_folder()).glob("lib/*torch_cpu.*"))
    return next(found, "lib")


@functools.cache
def _torch_folder() -> str:
    spec = importlib.util.find_spec("torch")
    assert spec and spec.origin
    return f"{Path(spec.origin).parent}/"


@functools.cache
def _part_of(place: str) -> str:
    return next((part for part, pattern in _PARTS.items() if re.match(pattern, place)), "")


# For the first route that shows a failure, the files that hold the handlers of single operators.
HANDLER_FILES = {
    "dynamo": UNREGISTERED_HANDLERS["bytecode"],
    "aot_eager": ("_functorch/", "_decomp/", "_refs/", "_meta_registrations"),
    "aot_eager_decomp_partition": ("_decomp/", "_refs/", "_inductor/decomposition"),
    "inductor": ("_inductor/lowering", "_inductor/fx_passes/"),
    "export": ("export/", "_export/"),
    "onnx-torchscript": ("onnx/",),
    "onnx-dynamo": ("onnx/",),
    "meta": ("_decomp/", "_refs/", "_meta_registrations"),
}


def needs_inductor(edited: str) -> bool:
    """Whether an edit to a file such as "torch/_inductor/ir.py" acts only when Inductor runs."""
    is_inductors = edited.startswith(("torch/_inductor/", "torch/include/"))
    return is_inductors and "decomposition" not in edited


def routes_through(edited: list[str]) -> list[str]:
    """The routes that a patch to these files is probably meant for, the likeliest first."""
    files = " ".join(edited)
    if re.search("torch/onnx/(_internal/(exporter|fx)|ops)", files):
        return ["onnx-dynamo"]
    likeliest = "onnx-torchscript" if "torch/onnx/" in files else "inductor"
    if re.search("torch/_?export/", files):
        return [likeliest, "export", "onnx-dynamo"]
    return [likeliest]
