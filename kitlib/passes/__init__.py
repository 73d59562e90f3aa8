"""Graph passes that fix the five bug families, and the two ways to apply them all.

    torch.compile(model, backend="kitlib")
    export_onnx(model, args, path)

Any pass also runs alone, and `as_plain_pytorch` makes its result easy to read:

    graph = trace(fn, *args)
    print(*lower_bool_index(graph), as_plain_pytorch(graph).code)
"""

from kitlib.passes.core.mask_uses import is_only_mask
from kitlib.passes.core.printing import plain_source
from kitlib.passes.core.public_api import as_plain_pytorch
from kitlib.passes.core.rewrite import Rewrite, recording
from kitlib.passes.core.tracing import trace
from kitlib.passes.inductor.backend import backend
from kitlib.passes.onnx.export import export_onnx
from kitlib.passes.order import *  # noqa: F403 - `PASSES`, and each pass by its name

__all__ = [name for name, value in globals().items() if callable(value)]
