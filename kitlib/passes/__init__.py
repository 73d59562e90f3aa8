"""Graph passes that mend the five bug families, and the two ways to apply them all.

    torch.compile(model, backend="kitlib")
    export_onnx(model, args, path)

Any pass also runs alone, and `as_plain_pytorch` makes its result easy to read:

    graph = trace(fn, *args)
    print(*lower_bool_index(graph), as_plain_pytorch(graph).code)
"""

from kitlib.passes.backend import backend
from kitlib.passes.bool_index import lower_bool_index
from kitlib.passes.byte_views import copy_byte_views
from kitlib.passes.cat_layout import keep_cat_layout
from kitlib.passes.cat_operands import separate_cat_operands
from kitlib.passes.cat_split import keep_cat_split
from kitlib.passes.clamp_bounds import fit_clamp_bounds
from kitlib.passes.clamp_onnx import lower_clamp
from kitlib.passes.index_dtype import widen_index
from kitlib.passes.index_overlap import read_before_write
from kitlib.passes.index_range import check_before_loop
from kitlib.passes.int_index import lower_int_index
from kitlib.passes.mask_bytes import bytes_to_mask
from kitlib.passes.mask_fill import fill_with_where
from kitlib.passes.mask_reductions import widen_reductions
from kitlib.passes.mask_uses import is_only_mask
from kitlib.passes.negative_index import reject_negative_index
from kitlib.passes.onnx_export import export_onnx
from kitlib.passes.plain import as_plain_pytorch
from kitlib.passes.promotion import promote_first
from kitlib.passes.read_indices import wrap_read_indices
from kitlib.passes.rejection import first_rejection
from kitlib.passes.returned_copies import keep_returned_copies
from kitlib.passes.returned_writes import keep_results_apart
from kitlib.passes.rewrite import Rewrite, recording
from kitlib.passes.runtime_dtypes import widen_for_runtime
from kitlib.passes.shared_checks import share_index_checks
from kitlib.passes.size_operands import size_to_tensor
from kitlib.passes.source import plain_source
from kitlib.passes.split_cat import keep_split_cat
from kitlib.passes.tracing import trace
from kitlib.passes.view_writes import lower_view_writes

__all__ = [
    "Rewrite",
    "as_plain_pytorch",
    "backend",
    "bytes_to_mask",
    "check_before_loop",
    "copy_byte_views",
    "export_onnx",
    "fill_with_where",
    "first_rejection",
    "fit_clamp_bounds",
    "is_only_mask",
    "keep_cat_layout",
    "keep_cat_split",
    "keep_results_apart",
    "keep_returned_copies",
    "keep_split_cat",
    "lower_bool_index",
    "lower_clamp",
    "lower_int_index",
    "lower_view_writes",
    "plain_source",
    "promote_first",
    "read_before_write",
    "recording",
    "reject_negative_index",
    "separate_cat_operands",
    "share_index_checks",
    "size_to_tensor",
    "trace",
    "widen_for_runtime",
    "widen_index",
    "widen_reductions",
    "wrap_read_indices",
]
