"""`torch.onnx.export` with the kit's passes."""

import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from kitlib.internals.exporters import has_torchscript_exporter
from kitlib.passes.order import pass_names

# An export replaces a step of the exporter for the whole process, so only one may run at a time.
_exporting = threading.RLock()


def export_onnx(
    model: Any,
    args: Any = (),
    path: Any = None,
    *,
    skip_passes: str | Iterable[str] = (),
    **options: Any,
) -> Any:
    """Export as `torch.onnx.export` does, with its arguments and its result.

    `model` may also be a plain function. The passes named in `skip_passes` do not run.
    """
    from kitlib.passes.onnx.exporters import dynamo, torchscript  # the backend has no use for ONNX

    skipped, path = pass_names(skip_passes), options.pop("f", path)
    if not isinstance(model, torch.nn.Module | ExportedProgram) and not _is_a_script(model):
        model = _as_module(model)
    only_dynamo = (ExportedProgram, getattr(torch.onnx, "ExportableModule", ExportedProgram))
    if options.get("dynamo", True) is True or isinstance(model, only_dynamo):
        export = dynamo.export
    elif has_torchscript_exporter():
        export = torchscript.export
    else:
        warnings.warn(
            f"torch {torch.__version__} has no TorchScript exporter (dynamo=False), "
            "so this model is exported with dynamo=True.",
            stacklevel=2,
        )
        export = dynamo.export_for_torchscript
    with _exporting, _draft_for(path) as draft:
        return export(model, args, draft, options, skipped)


@contextmanager
def _draft_for(path: Any) -> Iterator[Any]:
    """Where to export, so that what is at `path` is replaced only by a finished model."""
    if not isinstance(path, str | os.PathLike):
        yield path
        return
    final = Path(path).resolve()
    if final.exists() and not final.is_file():  # A device or a pipe cannot be replaced.
        yield path
        return
    # The weights may go into other files, which the model finds by their names beside it.
    with tempfile.TemporaryDirectory(prefix=".kitlib-", dir=final.parent) as folder:
        draft = Path(folder, final.name)
        yield str(draft)
        for weights in set(Path(folder).iterdir()) - {draft}:
            weights.replace(final.with_name(weights.name))
        draft.replace(final)


def _is_a_script(function: Any) -> bool:
    return isinstance(function, getattr(torch.jit, "ScriptFunction", ()))


def _as_module(forward: Callable[..., Any]) -> torch.nn.Module:
    if not callable(forward):
        raise TypeError(f"export_onnx takes a module or a function, not {type(forward).__name__}")
    module = torch.nn.Module().eval()
    module.forward = forward
    return module
