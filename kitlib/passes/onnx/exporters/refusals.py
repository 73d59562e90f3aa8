"""Models that the passes cannot rewrite. Such a model is exported only if it needs none of them.

A TorchScript module has no FX graph, and torch.export cannot capture every Python model. But either
can be run on its example, and the operators that it calls make a graph. That graph holds only for
the example, so it is never exported. It shows whether a pass would have changed the model.
"""

from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram

from kitlib.errors import KitError
from kitlib.internals import exporters
from kitlib.internals.graphs import trace_a_real_run
from kitlib.internals.tensors import tree_leaves
from kitlib.passes.onnx.exporters import capture

# How the names begin of the operators that the exporter can get wrong without an error.
_AT_RISK = ("index", "scatter", "gather", "masked_", "copy_", "fill_", "clamp", "clip", "prod")


def needs_passes(names: Collection[str], reason: object) -> KitError:
    listed = sorted(names)
    return KitError(
        f"Nothing was exported. The model needs {', '.join(listed)}, but the passes cannot rewrite "
        f"it: {_first_line(reason)}\nExport a Python module that torch.export can capture. If none "
        f"of your inputs meets the faults that these passes fix, pass skip_passes={listed}."
    )


def cannot_judge(reason: object) -> KitError:
    return KitError(
        "Nothing was exported, because the passes cannot tell whether the model needs them: "
        f"{_first_line(reason)}\nExport a Python module that torch.export can capture, or call "
        "torch.onnx.export to do without the passes."
    )


def _first_line(reason: object) -> str:
    return str(reason).partition("\n")[0]


def capture_one_run(model: Any, args: Any, skipped: Collection[str]) -> ExportedProgram:
    """The graph of what `model` does with `args`, which it may write to."""
    if script := getattr(model, "inlined_graph", None):
        for name in _operators_in_branches(script):
            if name.startswith(_AT_RISK):
                raise cannot_judge(f"it is TorchScript, and calls {name} in a branch or a loop.")
    inputs = _tensors_in(args)
    try:
        module = trace_a_real_run(lambda *_: _tensors_in(model(*args)), inputs)
        with exporters.following_the_example():
            return capture.capture(module, inputs, {}, None, skipped)
    except RuntimeError as error:
        raise cannot_judge(error) from error


def _tensors_in(values: Any) -> tuple[torch.Tensor, ...]:
    return tuple(leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))


def _operators_in_branches(block: Any, is_nested: bool = False) -> Iterator[str]:
    """Those of a TorchScript graph that one run may not reach."""
    for node in block.nodes():
        if is_nested:
            yield node.kind().removeprefix("aten::")
        for inner in node.blocks():
            yield from _operators_in_branches(inner, is_nested=True)
