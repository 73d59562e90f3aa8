"""Graph passes that mend the five bug families, and the two ways to apply them all.

    torch.compile(model, backend="kitlib")
    export_onnx(model, args, path)

Any pass also runs alone, and `as_plain_pytorch` makes its result easy to read:

    graph = trace(fn, *args)
    print(*lower_bool_index(graph), as_plain_pytorch(graph).code)
"""

from kitlib.passes.backend import backend
from kitlib.passes.bool_index import lower_bool_index
from kitlib.passes.cat_split import keep_cat_split
from kitlib.passes.index_dtype import widen_index
from kitlib.passes.mask_bytes import bytes_to_mask
from kitlib.passes.mask_uses import is_only_mask
from kitlib.passes.onnx_export import export_onnx
from kitlib.passes.plain import as_plain_pytorch
from kitlib.passes.rewrite import Rewrite, recording
from kitlib.passes.split_cat import keep_split_cat
from kitlib.passes.tracing import trace

__all__ = [
    "Rewrite",
    "as_plain_pytorch",
    "backend",
    "bytes_to_mask",
    "export_onnx",
    "is_only_mask",
    "keep_cat_split",
    "keep_split_cat",
    "lower_bool_index",
    "recording",
    "trace",
    "widen_index",
]
