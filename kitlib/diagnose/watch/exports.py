"""Compare each model that a program exports with eager: the very one, with its own options."""

import contextlib
import functools
import inspect
import io
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from kitlib.compare import onnx_runtime
from kitlib.compare.findings import Finding, judge_run
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.diagnose.watch.moments import Moment
from kitlib.diagnose.watch.watcher import Judge, RealCall, Watcher
from kitlib.errors import KitError
from kitlib.internals.dynamo import interception
from kitlib.internals.exporters import refuses_its_inputs
from kitlib.programs.calls import Call
from kitlib.programs.outcomes import Outcome, describe, observe, observe_in_place
from kitlib.programs.trees import leaves

Function = Callable[..., Any]
EXPORT = "export"


@contextlib.contextmanager
def watching(watcher: Watcher, namespace: dict[str, Any] | None = None) -> Iterator[None]:
    """Watch all that the block compiles or exports."""
    with watcher.watching_compiles(namespace), _ExportWatcher(watcher).watching():
        yield


class _ExportWatcher:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        # For each ExportedProgram, the call that it was made from.
        self._origins: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        program = torch.export.ExportedProgram
        with (
            interception.intercepting(torch.export, "export", self._export),
            interception.intercepting(program, "run_decompositions", self._decompose),
            interception.intercepting(program, "module", self._module),
            interception.intercepting(torch.onnx, "export", self._export_onnx),
        ):
            yield

    def _export(self, export: Function, *args: Any, **kwargs: Any) -> Any:
        given = _arguments(export, args, kwargs)
        call = Call.of(given["mod"], given["args"], given["kwargs"])
        run = functools.partial(export, *args, **kwargs)
        program = self._make(EXPORT, call, run, _judge_program)
        self._origins[program] = call
        return program

    def _decompose(self, decompose: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        decomposed = decompose(program, *args, **kwargs)
        if program in self._origins:
            self._origins[decomposed] = self._origins[program]
        return decomposed

    def _module(self, make_module: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        """An export is often wrong only for other inputs than its examples."""
        module = make_module(program, *args, **kwargs)

        def handle(run: Function, args: Any, kwargs: Any) -> Any:
            call = Call(model, args, kwargs)
            return self._make(EXPORT, call, functools.partial(run, *args, **kwargs), _judge_module)

        if program in self._origins:
            model = self._origins[program].fn
            interception.intercept_graph_module(module, handle)
        return module

    def _export_onnx(self, export: Function, *args: Any, **kwargs: Any) -> Any:
        given = _arguments(export, args, kwargs)
        call = Call.of(given["model"], given["args"], given["kwargs"])
        if isinstance(call.fn, torch.export.ExportedProgram):
            with self._watcher.busy():
                examples = call.fn.example_inputs or (call.args, call.kwargs)
                call = self._origins.get(call.fn) or Call(call.fn.module(), *examples)
        elif not given["dynamo"] and call.args and isinstance(call.args[-1], dict):
            # The TorchScript exporter takes a dict at the end as keywords.
            call = Call(call.fn, call.args[:-1], {**call.args[-1], **call.kwargs})
        route = "onnx-dynamo" if given["dynamo"] else "onnx-torchscript"
        run = functools.partial(export, *args, **kwargs)
        return self._make(route, call, run, functools.partial(_judge_onnx, given))

    def _make(self, route: str, call: Call, run: Callable[[], Any], judge: Judge) -> Any:
        if not self._watcher.is_ready:
            return run()
        subject = self._watcher.subject(route, call.fn, {})
        subject.has_graph = True
        return self._watcher.make(subject, call, RealCall(run, identity=judge), judge)


def _arguments(function: Function, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def _judge_program(moment: Moment, call: Call, export: RealCall) -> Finding:
    def run(program: Any, eager: Outcome) -> Outcome:
        # The module shares its buffers with the program's model, and `observe` runs a copy.
        outcome = observe(Call(program.module(), moment.call.args, moment.call.kwargs))
        return _of_an_export(outcome, eager)

    return _judged(moment, export, run, onnx=False)


def _judge_module(moment: Moment, call: Call, run: RealCall) -> Finding:
    outcome = observe_in_place(call, lambda *_, **__: run.result())
    if run.error and refuses_its_inputs(run.error):
        return Finding("ok", f"it refuses these inputs ({outcome.raised})", vacuous=True)
    return _judged(moment, run, lambda _, eager: _of_an_export(outcome, eager), onnx=False)


def _of_an_export(outcome: Outcome, eager: Outcome) -> Outcome:
    """Keep the export's outputs, and its writes to arguments.

    An export lays the model's own state out otherwise. So that is taken from eager, and agrees.
    """

    def with_its_arguments(eagers: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        arguments = ("args[", "kwargs[")
        state = {path: x for path, x in eagers.items() if not path.startswith(arguments)}
        return state | {path: x for path, x in own.items() if path.startswith(arguments)}

    before = with_its_arguments(eager.before, outcome.before)
    after = with_its_arguments(eager.after, outcome.after)
    return replace(onnx_runtime.comparable(outcome), before=before, after=after)


def _judge_onnx(given: dict[str, Any], moment: Moment, call: Call, export: RealCall) -> Finding:
    model = moment.call.fn
    keeps_its_mode = given["dynamo"] or given["training"] == torch.onnx.TrainingMode.PRESERVE
    if isinstance(model, torch.nn.Module) and not keeps_its_mode:
        model.train(given["training"] == torch.onnx.TrainingMode.TRAINING)  # as the exporter does

    def run(program: Any, eager: Outcome) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
            file = Path(folder, "model.onnx")
            if program is not None:
                program.save(file)
            elif isinstance(given["f"], io.BytesIO):
                file.write_bytes(given["f"].getvalue())
            else:
                file = Path(given["f"])
            return onnx_runtime.run(file, _feeds(file, moment.call, given["input_names"]), eager)

    return _judged(moment, export, run, onnx=True)


def _judged(
    moment: Moment, real: RealCall, run: Callable[[Any, Outcome], Outcome], onnx: bool
) -> Finding:
    """`run` is given the real call's result and eager's outcome."""
    try:
        result, raised = real.result(), None
    except Exception as error:
        result, raised = None, describe(error)
    with quietly(), moment.restored():
        reference = Reference(moment.call)

        def outcome() -> Outcome:
            return Outcome(raised=raised) if raised else run(result, reference.eager)

        return judge_run(reference, outcome, exported=True, own_random_numbers=not onnx, onnx=onnx)


def _feeds(file: Path, call: Call, input_names: list[str] | None) -> dict[str, torch.Tensor]:
    """An exporter may make a number an input, and may drop a tensor that is not used."""
    import onnx

    graph = onnx.load(file, load_external_data=False).graph
    weights = {each.name for each in graph.initializer}
    names = [each.name for each in graph.input if each.name not in weights]
    given = [leaf for _, leaf in leaves((call.args, call.kwargs), "")]
    only_tensors = [leaf for leaf in given if isinstance(leaf, torch.Tensor)]
    with_numbers = [leaf for leaf in given if isinstance(leaf, torch.Tensor | int | float)]
    for listed in (input_names or [], names):
        for values in (only_tensors, with_numbers):
            if len(listed) == len(values) and set(names) <= set(listed):
                return {n: torch.as_tensor(x).detach() for n, x in zip(listed, values, strict=True)}
    raise KitError("its arguments cannot be matched to the model's inputs. Give input_names")
