"""The ONNX bool index: the exporter handed a mask to an operator that takes positions."""

import contextlib
import inspect
import io
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph

from kitlib import kernels, passes, releases
from kitlib.bugs.reproduction import NEVER_FIRED, Reproduction, on_each_backend
from kitlib.catalog import Label
from kitlib.compare import onnx_runtime
from kitlib.errors import KitError, Unavailable
from kitlib.internals.exporters import has_torchscript_exporter
from kitlib.patch import Edit
from kitlib.process.timer import limited

OPSET = 11  # the one that 1.7.1 and today's exporter have in common

# For the lesson's search: only a uint8 tensor counts as a mask, as before PyTorch had bool.
MISTAKE = Edit(
    "torch/onnx/_internal/torchscript_exporter/symbolic_helper.py",
    "_is_bool",
    "JitScalarType.BOOL",
    "== _type_utils.JitScalarType.UINT8",
    "in place of",
)

EXPORT = """
class Model(torch.nn.Module):
    forward = staticmethod(forward)

torch.onnx.export(Model(), torch.arange(6.0), "model.onnx", opset_version=11)
"""


def forward(x: torch.Tensor) -> torch.Tensor:
    y = x.clone()
    y[x > 2] = -1.0
    return y


def run_onnx(model: str | Path | bytes, *inputs: torch.Tensor) -> torch.Tensor:
    """An ONNX model's first output, from ONNX Runtime."""
    session = onnx_runtime.load(model)
    names = [slot.name for slot in session.get_inputs()]
    feeds = {name: x.numpy(force=True) for name, x in zip(names, inputs, strict=True)}
    return torch.from_numpy(session.run(None, feeds)[0])


def require_torchscript() -> None:
    """Raise Unavailable if this PyTorch has removed the exporter that the bug was in."""
    if not has_torchscript_exporter():
        raise Unavailable(
            f"torch {torch.__version__} no longer has the TorchScript exporter (dynamo=False). "
            "The cells that only export a model use the newer exporter, dynamo=True, instead."
        )


def export(
    function: Callable[..., torch.Tensor], *inputs: torch.Tensor, opset: int | None = OPSET
) -> bytes:
    """The file that today's `torch.onnx.export(..., dynamo=False)` writes for a function.

    `opset=None` is the exporter's default. Where that exporter has been removed, the other one
    writes the file, at its own default.
    """

    class AsModule(torch.nn.Module):
        def forward(self, *args: torch.Tensor) -> torch.Tensor:
            return function(*args)

    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # that this exporter is the older one
        if has_torchscript_exporter():
            torch.onnx.export(AsModule(), inputs, file, opset_version=opset, dynamo=False)
        else:
            program: Any = torch.onnx.export(AsModule().eval(), inputs, dynamo=True, verbose=False)
            file.write(program.model_proto.SerializeToString())
    return file.getvalue()


@contextlib.contextmanager
def as_index_put(symbolic: Callable[..., Any]) -> Iterator[None]:
    """Make this the symbolic function of index_put in today's exporter, for one block."""
    require_torchscript()
    errors: list[Exception] = []

    def translate(g: Any, x: Any, indices: Any, value: Any, accumulate: Any) -> Any:
        try:
            result = limited(symbolic)(g, x, indices, value, accumulate)
            if not isinstance(result, torch.Value):
                raise KitError(f"A symbolic function must return what g.op made, not {result!r}.")
        except Exception as error:
            errors.append(error)  # raised here, it would make the exporter print its whole graph
            return x
        return result

    torch.onnx.register_custom_op_symbolic("aten::index_put", translate, OPSET)
    try:
        yield
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::index_put", OPSET)
        if errors:
            raise errors[0]


def _outcome(exported: releases.Result, x: torch.Tensor) -> str:
    try:
        return exported.error or str(run_onnx(exported.files["model.onnx"], x).tolist())
    except InvalidGraph as refusal:
        return str(refusal)


def reproduce() -> Reproduction:
    x = torch.arange(6.0)
    graph = passes.trace(forward, x)
    rewrites = passes.lower_bool_index(graph)
    old = releases.replay_or_run("1.7.1", f"import torch\n{inspect.getsource(forward)}{EXPORT}")
    cured = releases.replay_or_run("1.7.1", passes.plain_source(graph) + EXPORT)
    return Reproduction(
        program="y[x > 2] = -1.0, exported to ONNX and loaded by today's ONNX Runtime",
        labels=(Label.RELEASED,),
        origin=old.origin,
        expected=str(forward(x).tolist()),
        wrong=_outcome(old, x),
        documented="Type 'tensor(bool)' of input parameter",
        fixed={
            f"lower_bool_index pass, {cured.origin}": _outcome(cured, x)
            if rewrites
            else NEVER_FIRED,
            **on_each_backend(kernels.masked_scatter, x, x > 2, torch.full((3,), -1.0)),
        },
    )
