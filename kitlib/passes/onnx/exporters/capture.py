"""A model's graph, captured as the ONNX exporters would capture it."""

import inspect
import io
import warnings
from collections.abc import Collection, Iterator
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stderr,
    suppress,
)
from typing import Any

import torch
from torch.export import Dim, ExportedProgram, ShapesCollection

from kitlib.internals import exporters
from kitlib.internals.graphs import tree_map_only
from kitlib.internals.tensors import tree_leaves, tree_map
from kitlib.passes.common.first_rejection import first_rejection
from kitlib.passes.core.rewrite import report
from kitlib.passes.onnx.mask_reads import MaskReads
from kitlib.passes.order import Stage, at

REWRITTEN = "kitlib_rewritten"  # in a captured module's meta: it already differs from the model


def capture(
    model: torch.nn.Module, args: Any, kwargs: Any, shapes: Any, skipped: Collection[str] = ()
) -> ExportedProgram:
    """Try the dynamo exporter's ways in turn. If all fail, raise the first one's error."""
    errors = []
    for attempt in exporters.ways_to_capture():
        reads = MaskReads()
        with reads if MaskReads in at(Stage.CAPTURE, skipped) else nullcontext():
            captured = attempt(model, args, kwargs, shapes)
        if isinstance(captured, ExportedProgram):
            report(reads.rewrites)
            captured.graph_module.meta[REWRITTEN] = bool(reads.rewrites)
            return captured
        errors.append(captured)
    raise torch.onnx.OnnxExporterError(f"torch.export failed: {errors[0]}") from errors[0]


def functional(program: ExportedProgram) -> AbstractContextManager[ExportedProgram]:
    """A functional copy of `program`, for the passes to edit in the block."""
    # The TorchScript exporter has no rule for diff, which transformers uses to build masks.
    diff = torch.ops.aten.diff.default
    return exporters.editing(program, {diff: torch.export.default_decompositions()[diff]})


def raise_as_eager(program: ExportedProgram, skipped: Collection[str]) -> None:
    if first_rejection in at(Stage.CHECK, skipped) and (error := first_rejection(program.graph)):
        raise error


def capture_for_torchscript(
    model: torch.nn.Module,
    args: Any,
    kwargs: Any,
    options: dict[str, Any],
    skipped: Collection[str] = (),
) -> ExportedProgram:
    """The graph with the inputs, in the order and mode, that the TorchScript exporter would use."""
    order = list(inspect.signature(model.forward).parameters)
    kwargs = dict(sorted(kwargs.items(), key=lambda item: [*order, item[0]].index(item[0])))
    inputs = tree_map_only(torch.Tensor, lambda t: t.detach().clone(), (args, kwargs))
    names, axes = options.get("input_names") or order, options.get("dynamic_axes") or {}

    def attempt(*as_tensors: type) -> ExportedProgram:
        given = tree_map(
            lambda leaf: _as_tensor(leaf) if type(leaf) in as_tensors else leaf, inputs
        )
        leaves = [
            leaf for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor | int | float)
        ]
        shapes = ShapesCollection()
        for name, leaf in zip(names, leaves, strict=False):
            if name in axes and isinstance(leaf, torch.Tensor) and leaf.ndim:
                shapes[leaf] = {axis % leaf.ndim: Dim.AUTO for axis in axes[name]}
        dynamic = shapes.dynamic_shapes(model, *given) if axes else None
        with redirect_stderr(io.StringIO()):  # a failed attempt prints the graph that it had so far
            return capture(model, given[0], given[1], dynamic, skipped)

    # That exporter makes a number an input, unless the model needs it in Python.
    numbers = [kind for kind in (float, int) if kind in map(type, tree_leaves(inputs))]
    with in_mode(model, options.get("training")):
        for count in range(len(numbers), -1, -1):
            with suppress(torch.onnx.OnnxExporterError):
                return attempt(*numbers[:count])
        # Like that exporter's tracer, follow the example where Python needs a tensor's value.
        with exporters.following_the_example():
            program = attempt()
        message = "The model branches on its data. The export holds only the example's branches."
        warnings.warn(message, torch.jit.TracerWarning, stacklevel=2)
        return program


def _as_tensor(number: float) -> torch.Tensor:
    return torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else torch.int64)


@contextmanager
def in_mode(model: torch.nn.Module, mode: Any) -> Iterator[None]:
    """`model` in the mode that the TorchScript exporter's `training` asks for: eval by default."""
    before = {module: module.training for module in model.modules()}
    if (asked := getattr(mode, "name", "EVAL")) != "PRESERVE":
        model.train(asked == "TRAINING")
    try:
        yield
    finally:
        for module, training in before.items():
            module.training = training
