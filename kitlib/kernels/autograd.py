"""How the operators meet autograd: reverse mode, counted writes, and a refusal of all else.

A custom operator that says nothing drops tangents silently, and hides its writes.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from kitlib.internals import dispatcher


def needs_grad(*values: Any) -> bool:
    if torch.is_grad_enabled():
        for value in values:
            if getattr(value, "requires_grad", False):
                return True
    return False


def kernel_for(
    name: str,
    op: Any,
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
    shortcut: Callable[..., Any] | None,
) -> Callable[..., Any]:
    """The kernel that `torch.library.register_autograd` would register, behind the refusals.

    A call that nothing is watching goes straight to `shortcut`, if there is one. That saves
    a second trip through the dispatcher, as cpp/tuning/autograd.h does for C++.
    """
    record = dispatcher.autograd_kernel(op, backward, setup_context)

    def kernel(keyset: Any, *args: Any) -> Any:
        if shortcut and dispatcher.is_plain_call(keyset) and not needs_grad(*args):
            return shortcut(*args)
        refuse_onnx_export(name)
        if feature := _unsupported_feature(args, has_derivative=backward is not None):
            raise NotImplementedError(f"kitlib's {name} does not support {feature}.")
        return record(keyset, *args)

    return kernel


def count_write(run: Callable[..., Any], position: int, *args: Any) -> None:
    """Call `run`, and bump the version of the argument that it writes, so that autograd notices.

    The backends cannot do this: of a subclass that wraps tensors, they see only those inside.
    """
    if args[position].is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("An inference tensor cannot be written outside inference mode.")
    with dispatcher.without_version_counting():
        run(*args)
    torch.autograd.graph.increment_version(args[position])


def refuse_onnx_export(name: str) -> None:
    # Importing torch.onnx takes a while, and nothing is being exported until someone has.
    if "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export():
        raise NotImplementedError(
            f"kitlib's {name} does not support ONNX export: use PyTorch's own operator there."
        )


def _unsupported_feature(args: tuple[Any, ...], has_derivative: bool) -> str | None:
    tensors = (arg for arg in args if isinstance(arg, Tensor))
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        return "forward-mode autograd, which torch.func.jvp and jacfwd use"
    if needs_grad(*args):
        if dispatcher.is_under_func_transform():
            return "torch.func.grad, vjp or jacrev, nor gradients under vmap: use torch.autograd"
        if not has_derivative:
            return "autograd when it is called through torch.ops"
    return None
