"""The steps inside PyTorch's two ONNX exporters, and the state of the TorchScript tracer.

The TorchScript exporter is to be removed, so nothing here imports it until it is asked for.

Run on torch 2.11, 2.13 and 2.16.
"""

import functools
import importlib
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.export import ExportedProgram

_TORCHSCRIPT = "torch.onnx._internal.torchscript_exporter"

_FAILED_ASSUMPTION = re.compile(r"Guard failed: |Tensor \w+ mismatch")


def refuses_its_inputs(error: BaseException) -> bool:
    """Is it an exported module's way to say that it was made for other inputs?"""
    functions = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
    is_from_the_hook = "_check_input_constraints_pre_hook" in functions
    return is_from_the_hook or bool(_FAILED_ASSUMPTION.match(str(error)))


def around_dynamo_conversion(wrapper: Callable[..., Any]) -> AbstractContextManager[Any]:
    """Send the step from a model to an ONNX program to `wrapper(stock, model, args, kwargs)`."""
    from torch.onnx._internal.exporter import _core

    return mock.patch.object(_core, "export", functools.partial(wrapper, _core.export))


def ways_to_capture() -> list[Callable[..., ExportedProgram | Exception]]:
    """The dynamo exporter's, in the order that it tries them. Each returns what it would raise."""
    from torch.onnx._internal.exporter import _capture_strategies, _dynamic_shapes, _flags

    @_flags.set_onnx_exporting_flag
    def capture(strategy: Any, model: Any, args: Any, kwargs: Any, shapes: Any) -> Any:
        shapes, _ = _dynamic_shapes.convert_str_to_export_dim(shapes)
        result = strategy(verbose=False)(model, args, kwargs, shapes)
        return result.exception or result.exported_program

    return [functools.partial(capture, each) for each in _capture_strategies.CAPTURE_STRATEGIES]


@contextmanager
def editing(program: ExportedProgram, decompositions: Any) -> Iterator[ExportedProgram]:
    """A functional copy of `program`, whose signature follows the edits made in the block."""
    from torch.fx.experimental import _config

    # As in the exporter: an example size of 0 or 1 says nothing about a dynamic dim.
    with _config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        program = program.run_decompositions(decompositions)
        with program.graph_module._set_replace_hook(program.graph_signature.get_replace_hook()):
            yield program


def following_the_example() -> AbstractContextManager[Any]:
    """In this block, a capture takes a tensor's value from the example where Python needs one."""
    from torch._functorch import config

    return config.patch(fake_tensor_propagate_real_tensors=True)


def has_torchscript_exporter() -> bool:
    try:
        _torchscript_utils()
    except ImportError:
        return False
    return True


def _torchscript_utils() -> Any:
    importlib.import_module(_TORCHSCRIPT)
    return importlib.import_module(f"{_TORCHSCRIPT}.utils")


def around_tracing(wrapper: Callable[..., Any]) -> AbstractContextManager[Any]:
    """Send the step from a model to a graph to `wrapper(stock, model, args, verbose, ...)`."""
    utils = _torchscript_utils()
    step = functools.partial(wrapper, utils._model_to_graph)
    return mock.patch.object(utils, "_model_to_graph", step)


def count_traced_inputs(args: Any) -> int:
    return len(torch.jit._flatten(args)[0])


def enter_scope(module: torch.nn.Module) -> None:
    """Tell the tracer that a call of this submodule begins."""
    names = torch.jit._trace._trace_module_map or {}
    torch._C._get_tracing_state().push_scope(names[module])


def leave_scope(module: torch.nn.Module, as_function: bool) -> None:
    """Tell the tracer that the call has ended. A function keeps its module's attributes."""
    tracer = torch._C._get_tracing_state()
    tracer.pop_scope()
    if as_function:
        attributes = _torchscript_utils()._get_module_attributes(module)
        torch._C._jit_pass_onnx_track_scope_attributes(tracer.graph(), attributes)


@contextmanager
def without_graph_dumps() -> Iterator[None]:
    """The TorchScript exporter prints the whole graph of a model that it fails on."""
    # It switches its log on at each export, and leaves it on. So the switch is held at off.
    switch = "_jit_set_onnx_log_enabled"
    getattr(torch._C, switch, lambda _: None)(False)
    with mock.patch.object(torch._C, switch, create=True):
        yield
