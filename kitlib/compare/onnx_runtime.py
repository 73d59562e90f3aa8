"""Run an exported model in ONNX Runtime."""

import ctypes
import math
from pathlib import Path
from typing import Any

import numpy
import torch

from kitlib.errors import Unavailable
from kitlib.programs.exports import tensors_of
from kitlib.programs.outcomes import Outcome, describe

_FATAL_ONLY = 4


def load(model: str | Path | bytes, *, optimize: bool = True) -> Any:
    """A session on the CPU, with torch's number of threads. It raises errors and prints none."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, torch.get_num_threads()
    # Its idle threads would spin on the cores while something else runs, or is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(
    model: Path, feeds: dict[str, torch.Tensor], eager: Outcome, *, optimize: bool = True
) -> Outcome:
    """The model's outputs, under the names of eager's."""
    from onnxruntime import RunOptions

    run_options = RunOptions()
    run_options.log_severity_level = _FATAL_ONLY
    try:
        session = load(model, optimize=optimize)
        used = {node.name: _to_runtime(feeds[node.name]) for node in session.get_inputs()}
        outputs = session.run_with_ort_values(None, used, run_options)
    except Exception as error:
        message = describe(RuntimeError(str(error).replace(str(model), model.name)))
        message = message.removeprefix("RuntimeError: ")
        if _lacks_bfloat16(message, [*feeds.values(), *tensors_of(eager).values()]):
            raise Unavailable(f"ONNX Runtime cannot run it in bfloat16: {message}") from error
        return Outcome(raised=message)
    names = [*tensors_of(eager), *(f"extra output {index}" for index in range(len(outputs)))]
    found = dict(zip(names, map(_from_runtime, outputs), strict=False))
    for name, tensor in tensors_of(eager).items():
        if tensor.is_complex() and name in found and found[name].shape[-1:] == (2,):
            found[name] = torch.view_as_complex(found[name])
    return Outcome(found)


def comparable(eager: Outcome) -> Outcome:
    """The part of an outcome that ONNX can express: tensor outputs, or a refusal."""
    return Outcome(tensors_of(eager), raised=eager.raised)


def _lacks_bfloat16(message: str, tensors: list[torch.Tensor]) -> bool:
    no_kernel = "NOT_IMPLEMENTED" in message and any(t.dtype == torch.bfloat16 for t in tensors)
    return no_kernel or "Type 'tensor(bfloat16)' of input" in message


def _to_runtime(tensor: torch.Tensor) -> Any:
    import onnx
    from onnxruntime import OrtValue

    tensor = tensor.cpu().contiguous()
    if tensor.is_complex():  # as the exporter writes it
        tensor = torch.view_as_real(tensor)
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type
        bits = tensor.view(torch.int16).numpy()
        return OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    return OrtValue.ortvalue_from_numpy(tensor.numpy())


def _from_runtime(value: Any) -> torch.Tensor:
    if value.data_type() == "tensor(bfloat16)":  # ONNX Runtime has DLPack only from 1.26
        bits = ctypes.string_at(value.data_ptr(), 2 * math.prod(value.shape()))
        words = numpy.frombuffer(bits, numpy.int16).reshape(value.shape())
        return torch.from_numpy(words.copy()).view(torch.bfloat16)
    return torch.from_numpy(value.numpy().copy())
