"""The parts of PyTorch that a drill's fault can lie in."""

from dataclasses import dataclass

from kitlib.errors import KitError

META, ONNX, INDUCTOR = "meta", "onnx", "inductor"
DECOMPOSED = "decomposed"  # no compile, only the decompositions: a search screens mistakes so
LEVELS = ("easy", "medium", "hard")


@dataclass(frozen=True)
class Ground:
    """Where the faults of one stage lie, and how to look there."""

    title: str
    files: tuple[str, ...]  # patterns, relative to the torch package
    backend: str  # the quickest that runs these files: one of torch.compile's, META or ONNX
    logs: str | None  # the value of TORCH_LOGS that shows what the stage made
    reading: str  # how to read that log
    searching: str  # how to get from the log to the code


STAGES = {
    "dynamo": Ground(
        "Dynamo",
        ("_dynamo/variables/*.py",),
        "eager",
        "graph_code",
        "Dynamo works out the Python itself, and writes the results into the FX graph as "
        "constants. Work them out by hand, and find the first that differs.",
        "Each Python type has a class there that plays it. Search for the name of the method or "
        "builtin that gave the wrong value, in quotes or after `call_`.",
    ),
    "decompositions": Ground(
        "the decompositions",
        ("_decomp/decompositions.py", "_refs/**/*.py", "_inductor/decomposition.py"),
        "aot_eager_decomp_partition",
        "aot_graphs",
        "The operator has been replaced by simpler ones. Follow them by hand, beside the graph "
        "of a call that comes out right. The backend aot_eager logs the operator's own name.",
        "Search for `aten.` and the operator's name, to find where it is registered. Read that "
        "function, and the helpers that it calls.",
    ),
    "meta": Ground(
        "the meta functions",
        ("_meta_registrations.py", "_refs/**/*.py", "_decomp/decompositions.py"),
        META,
        None,
        "A meta function works out a result's shape and dtype, and no values. See which of the "
        "two is wrong, and which argument it depends on.",
        "Search for `aten.` and the operator's name. With no `register_meta` of its own, an "
        "operator runs its decomposition. Read the helpers that it calls, too.",
    ),
    "passes": Ground(
        "Inductor's passes",
        ("_inductor/fx_passes/*.py", "_inductor/constant_folding.py"),
        INDUCTOR,
        "aot_graphs,post_grad_graphs",
        "Compare the two graphs with each other and with your program. Look for an operator that "
        "has gone or changed, though the result depends on it.",
        "Search for `aten.` or `prims.` and the name of the operator that went. A rewrite has a "
        "check that decides when it is safe, and code that builds the replacement.",
    ),
    "lowerings": Ground(
        "Inductor's lowerings",
        ("_inductor/lowering.py", "_inductor/ir.py"),
        INDUCTOR,
        "post_grad_graphs,output_code",
        "The graph is still right, and the loops are not. Compare their bounds, indices and "
        "types with those of a call that comes out right.",
        "Search for `register_lowering` with an operator of the graph. Follow that function "
        "into its helpers, and into the classes of the loop-level IR that it builds.",
    ),
    "codegen": Ground(
        "Inductor's C++ generator",
        ("_inductor/codegen/cpp.py", "_inductor/codegen/cpp_utils.py"),
        INDUCTOR,
        "ir_post_fusion,output_code",
        "The loop-level IR is still right, and the C++ is not. Read the C++ beside the IR, in "
        "the SIMD loop and in the scalar tail.",
        "Search for a piece of the wrong C++ line, such as the function that it calls, or for "
        "the name that the IR gives that step.",
    ),
    "onnx": Ground(
        "the ONNX exporter",
        ("onnx/**/symbolic_*.py",),
        ONNX,
        None,
        "Print the model with `onnx.printer.to_text`, as `symptom.py graph` does. Follow its nodes "
        "by hand, beside those of a call that comes out right.",
        "Search for `aten::` and the operator's name. The newest opset that has it, up to the "
        "model's own, is the one that runs. Read the helpers that it calls, too.",
    ),
}


def choose(given: str | None, names: tuple[str, ...], what: str) -> str | None:
    """The name that was meant. Its first letters will do."""
    if given is None:
        return None
    fitting = [name for name in names if name.startswith(given.lower())]
    if len(fitting) != 1:
        raise KitError(f"No {what} is called {given!r}. Choose from: {', '.join(names)}.")
    return fitting[0]
