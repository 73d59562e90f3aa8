"""`torch.onnx.export` with the kit's passes."""

from typing import Any

import torch

from kitlib.passes.bool_index import lower_bool_index
from kitlib.passes.index_dtype import widen_index
from kitlib.passes.mask_bytes import bytes_to_mask
from kitlib.passes.plain import as_plain_pytorch
from kitlib.passes.rewrite import run_passes

FOR_ONNX = (bytes_to_mask, widen_index, lower_bool_index)


class _Wrapper(torch.nn.Module):
    def __init__(self, fn: Any) -> None:
        super().__init__()
        self.fn = fn

    def forward(self, *args: Any) -> Any:
        return self.fn(*args)


def export_onnx(model: Any, args: Any = (), f: Any = None, **options: Any) -> Any:
    """Export as `torch.onnx.export` does, with its arguments and its result."""
    model = model if isinstance(model, torch.nn.Module) else _Wrapper(model).eval()
    program = torch.export.export(model, args, dynamic_shapes=options.get("dynamic_shapes"))
    program = program.run_decompositions({})
    run_passes(FOR_ONNX, program.graph_module)
    if options.get("dynamo", True):
        return torch.onnx.export(program, args, f, **options)
    plain = as_plain_pytorch(program.module(check_guards=False))
    return torch.onnx.export(_Wrapper(plain), args, f, **options)
