"""`dynamo=False`. The exporter traces a replay of the rewritten graph in the place of the model."""

import contextlib
import copy
import functools
import io
import os
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import onnx
import torch
from onnxscript import ir
from torch import fx
from torch.export import ExportedProgram

from kitlib.errors import KitError
from kitlib.internals import exporters
from kitlib.internals.graphs import tree_map_only
from kitlib.passes.core.aliasing import first_operand, is_view
from kitlib.passes.core.indices import SCATTERS
from kitlib.passes.core.nodes import aten, calls, has_an_empty_operand, is_call
from kitlib.passes.core.operator_names import writes
from kitlib.passes.onnx.exporters import capture, refusals
from kitlib.passes.onnx.exporters.already_right import in_torchscript, run_where_needed
from kitlib.passes.onnx.exporters.replay import Replay
from kitlib.passes.onnx.mask_reads import MaskReads
from kitlib.passes.onnx.torchscript_only.lower_view_writes import lower_view_writes
from kitlib.passes.onnx.torchscript_only.spell_out_index_put import added
from kitlib.passes.order import Stage, at

_FIRST_OPSET_THAT_ACCUMULATES = 16
_NO_WEIGHTS: dict[str, Any] = {"export_params": False}


def export(
    model: Any, args: Any, path: Any, options: dict[str, Any], skipped: Collection[str]
) -> None:
    options = options | {"dynamic_axes": dict(options.get("dynamic_axes") or {})}
    tracing = _Tracing(options, skipped)
    file: Any = io.BytesIO() if hasattr(path, "write") else path
    # That option numbers the outputs anew, and leaves hooks on the model that fail a second export.
    twin = copy.deepcopy(model) if options.get("export_modules_as_functions") else None
    with exporters.around_tracing(tracing):
        torch.onnx.export(model, args, file, **options)
    names = tracing.output_names
    if names and twin is not None:
        probe: Any = io.BytesIO()
        with _probing(twin):
            torch.onnx.export(twin, _cloned(args), probe, **options | _NO_WEIGHTS)
        names = [each.name for each in onnx.load_from_string(probe.getvalue()).graph.output]
    if names or tracing.accumulates:
        _finish(file, names, skipped)
    if file is not path:
        path.write(file.getvalue())


class _Tracing:
    """Stands in for the exporter's step from a model and its positional arguments to a graph."""

    def __init__(self, options: dict[str, Any], skipped: Collection[str]) -> None:
        self.options, self.skipped = options, skipped
        self.output_names: list[str] = []  # to be put in the file, if not all were given
        self.accumulates = False

    def __call__(self, stock: Callable[..., Any], *given: Any, **how: Any) -> Any:
        model, args, verbose, ins, outs, *rest = given

        def trace(model: Any, args: Any, ins: Any) -> Any:
            return stock(model, args, verbose, ins, outs, *rest, **how)

        unchanged = functools.partial(trace, model, args, ins)
        args = args if isinstance(args, tuple) else (args,)
        if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            self._refuse_if_faulty(model, args, "it is already TorchScript.")
            return unchanged()
        defaults = functools.cache(
            lambda: _default_names(model, args, lambda a: trace(model, a, ins))
        )

        def input_names() -> list[str]:
            names, count = list(ins or ()), exporters.count_traced_inputs(args)
            return names + [defaults()[0].get(i, f"input_{i}") for i in range(len(names), count)]

        all_named = self.options["dynamic_axes"].keys() <= {*(ins or ()), *(outs or ())}
        options = self.options | {"input_names": ins if all_named else input_names()}
        try:
            captured = capture.capture_for_torchscript(model, args, {}, options, self.skipped)
        except torch.onnx.OnnxExporterError as error:
            self._refuse_if_faulty(model, args, error)
            return unchanged()
        program, needed = self._rewritten(captured)
        if not needed:
            # The replay also spells out a few calls that the tracer fails on, such as `x & True`.
            with exporters.without_graph_dumps(), contextlib.suppress(RuntimeError):
                return unchanged()
        if _indexes_nothing(captured.graph):
            defaults = functools.cache(lambda: ({}, []))  # stock would divide by zero, fatally
        replay = Replay(model, program, bool(self.options.get("export_modules_as_functions")))
        try:
            graph, *others = trace(replay, args, input_names())
        except (RuntimeError, TypeError, IndexError) as error:
            if needed:
                raise refusals.needs_passes(needed, error) from error
            return unchanged()  # It fails again, with the exporter's own error.
        named, results = len(outs or ()), [each.debugName() for each in graph.outputs()]
        if named < len(results) and len(defaults()[1]) == len(results):
            self._move_axes(dict(zip(results[named:], defaults()[1][named:], strict=True)))
            self.output_names = defaults()[1]
        return graph, *others

    def _refuse_if_faulty(self, model: Any, args: Any, reason: object) -> None:
        """For a model that cannot be captured, for `reason`, and so cannot be rewritten."""
        with _probing(model):
            one_run = refusals.capture_one_run(model, _cloned(args), self.skipped)
        if needed := self._rewritten(one_run)[1]:
            raise refusals.needs_passes(needed, reason)

    def _rewritten(self, captured: ExportedProgram) -> tuple[ExportedProgram, set[str]]:
        """The program after the passes, and those without which the exporter would be wrong."""
        capture.raise_as_eager(captured, self.skipped)
        opset = self.options.get("opset_version") or _FIRST_OPSET_THAT_ACCUMULATES
        with capture.functional(captured) as program:
            passes = at(Stage.ONNX | Stage.ONNX_TORCHSCRIPT, self.skipped)
            rewrites = run_where_needed(passes, program.graph_module, in_torchscript(opset))
        if opset < _FIRST_OPSET_THAT_ACCUMULATES and calls(program.graph, aten.scatter_add, added):
            raise KitError(
                f"Opset {opset} has no scatter that adds up repeated indices, which this model "
                f"needs. Pass opset_version={_FIRST_OPSET_THAT_ACCUMULATES} or later."
            )
        self.accumulates = bool(calls(program.graph, added))
        needed = {rewrite.pass_name for rewrite in rewrites}
        if lower_view_writes in passes and _writes_a_view(captured.graph):
            needed.add(lower_view_writes.__name__)
        if captured.graph_module.meta[capture.REWRITTEN]:
            needed.add(MaskReads.__name__)
        return program, needed

    def _move_axes(self, names: dict[str, str]) -> None:
        """A default name is a number, which only the file will take. Its axes are set before."""
        axes = self.options["dynamic_axes"]
        moved = {ours: axes[theirs] for ours, theirs in names.items() if theirs in axes}
        for theirs in names.values():
            axes.pop(theirs, None)
        axes |= moved


def _default_names(
    model: torch.nn.Module, args: Any, trace: Callable[[Any], Any]
) -> tuple[dict[int, str], list[str]]:
    """What the stock exporter calls each input, by position, and each output, if it can."""
    try:
        with _probing(model):
            graph, *_ = trace(_cloned(args))
    except (RuntimeError, TypeError):
        return {}, []
    inputs = {v.unique(): v.debugName() for v in graph.inputs() if not v.debugName().isdigit()}
    return inputs, [each.debugName() for each in graph.outputs()]


def _cloned(args: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), args)


@contextlib.contextmanager
def _probing(model: Any) -> Iterator[None]:
    """An extra run of the model, which is silent and leaves its buffers as they were."""
    buffers = model.buffers() if isinstance(model, torch.nn.Module) else []
    saved = [(buffer, buffer.detach().clone()) for buffer in buffers]
    try:
        with exporters.without_graph_dumps(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for buffer, before in saved:
            buffer.data.copy_(before)


def _writes_a_view(graph: fx.Graph) -> bool:
    written = [first_operand(node) for node in graph.nodes if writes(node) and node.all_input_nodes]
    return any(is_view(node) or any(map(is_view, node.users)) for node in written)


def _indexes_nothing(graph: fx.Graph) -> bool:
    """The stock exporter makes an index_put of a write to a slice too."""
    indexed = (aten.index_put, aten.index, *SCATTERS)
    found = [node for node in graph.nodes if writes(node) or is_call(node, *indexed)]
    return any(map(has_an_empty_operand, found))


def _finish(file: Any, defaults: list[str], skipped: Collection[str]) -> None:
    """Run the passes on the saved model, and give its outputs their default names."""
    if isinstance(file, io.BytesIO):
        proto = onnx.load_from_string(file.getvalue())
        file.truncate(file.seek(0))
    else:
        proto = onnx.load(os.fspath(file), "protobuf", load_external_data=False)
    output_names = dict(zip((each.name for each in proto.graph.output), defaults, strict=False))
    declared = {each.name: ir.from_proto(each) for each in proto.graph.output}
    model = ir.from_proto(onnx.shape_inference.infer_shapes(proto, data_prop=True))
    for each in at(Stage.ONNX_MODEL, skipped):
        each(model)
    for node in model.graph:
        for result in node.outputs:  # inferred shapes would only make the file larger
            known = declared.get(result.name)
            result.shape, result.type = (known.shape, known.type) if known else (None, None)
            if result.name in output_names:
                result.name = output_names[result.name]
            elif result.name in output_names.values():
                result.name = f"{result.name}_inner"
    onnx.save(ir.to_proto(model), file, "protobuf")
