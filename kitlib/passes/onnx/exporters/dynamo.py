"""`dynamo=True`. The exporter reads its arguments and saves its result; the passes run between."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram

from kitlib.internals import exporters
from kitlib.passes.onnx.exporters import capture, refusals
from kitlib.passes.onnx.exporters.already_right import IN_DYNAMO, run_where_needed
from kitlib.passes.onnx.refuse_negative_index import NO_SOURCE
from kitlib.passes.order import Stage, at

_ONLY_FOR_TORCHSCRIPT = (
    *("dynamo", "training", "operator_export_type", "do_constant_folding", "custom_opsets"),
    *("export_modules_as_functions", "autograd_inlining"),
)


def export(
    model: Any, args: Any, path: Any, options: dict[str, Any], skipped: Collection[str]
) -> Any:
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    with exporters.around_dynamo_conversion(partial(_convert, skipped)):
        return torch.onnx.export(model, args, path, **options)


def export_for_torchscript(
    model: Any, args: Any, path: Any, options: dict[str, Any], skipped: Collection[str]
) -> Any:
    """Stand in for the other exporter, and keep its habits: eval mode, one file, no progress."""
    args = args if isinstance(args, tuple) else (args,)
    if args and isinstance(args[-1], dict):  # that exporter takes a last dict for keywords
        args, options = args[:-1], options | {"kwargs": args[-1] | (options.get("kwargs") or {})}
    kept = {name: given for name, given in options.items() if name not in _ONLY_FOR_TORCHSCRIPT}
    with capture.in_mode(model, options.get("training")):
        return export(model, args, path, {"external_data": False, "verbose": False} | kept, skipped)


def _convert(
    skipped: Collection[str],
    stock: Callable[..., Any],
    model: Any,
    args: Any,
    kwargs: Any,
    **options: Any,
) -> Any:
    """Stands in for the exporter's step from a model to an ONNX program."""
    if not isinstance(model, ExportedProgram):
        try:
            model = capture.capture(model, args, kwargs, options["dynamic_shapes"], skipped)
        except torch.onnx.OnnxExporterError as error:
            stock(model, args, kwargs, **options)  # It captures alike, and its error says more.
            raise refusals.cannot_judge(error) from error
    capture.raise_as_eager(model, skipped)
    with capture.functional(model) as program:
        passes = at(Stage.ONNX | Stage.ONNX_DYNAMO, skipped)
        rewrites = run_where_needed(passes, program.graph_module, IN_DYNAMO)
    result = stock(program if rewrites else model, args, kwargs, **options)
    for node in result.model.graph:
        if node.metadata_props.get("pkg.torch.onnx.stack_trace") == NO_SOURCE:
            node.metadata_props.clear()
    for each in at(Stage.ONNX_MODEL, skipped):
        each(result.model)
    return result
