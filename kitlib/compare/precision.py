"""Eager runs that round differently: not at all, on nearby inputs, or more than usual."""

from collections.abc import Callable
from typing import Any

import torch

from kitlib.internals.tensors import intercepting, is_functional, tree_leaves, tree_map
from kitlib.programs.noise import kept_in_range, shaken
from kitlib.programs.snapshots import is_dense

_PRODUCTS = ("mm.", "addmm.", "convolution.", "embedding.")
_NARROW = (torch.float16, torch.bfloat16)
# These subtract numbers near 1 on the way, so a tiny result has the error of a result near 1.
_CANCEL_INSIDE = (
    *("gelu", "elu", "celu", "mish", "silu_backward", "softplus", "log_sigmoid", "erfc"),
    *("_log_softmax", "logsumexp", "logaddexp", "binary_cross_entropy", "soft_margin_loss"),
)


@intercepting
def in_float64(operator: Any, args: Any, kwargs: Any) -> Any:
    """Converting the inputs is not enough: a model may cast, or make tensors of its own."""

    def widen(value: Any) -> Any:
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        return value.double() if torch.is_tensor(value) and value.is_floating_point() else value

    def widen_tensor(value: Any) -> Any:
        return widen(value) if torch.is_tensor(value) else value

    if operator is torch.ops.aten.view.dtype:
        raise TypeError("The bits of a float have no float64 counterpart.")
    if torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ()) and _draws(operator):
        return tree_map(widen_tensor, _drawn_as_in_float32(operator, args, kwargs))
    result = operator(*tree_map(widen, args), **tree_map(widen, kwargs))
    return tree_map(widen_tensor, result)


def _draws(operator: Any) -> bool:
    """Attention and recurrent layers are tagged as random only because they can have dropout."""
    return not any(word in operator.__name__ for word in ("attention", "rnn", "lstm", "gru"))


def _drawn_as_in_float32(operator: Any, args: Any, kwargs: Any) -> Any:
    """The same seed gives other numbers in float64."""
    narrow = list(map(_as_float32, args))
    result = operator(*narrow, **kwargs)
    return args[0].copy_(result) if narrow and result is narrow[0] else result


def _as_float32(value: Any) -> Any:
    return value.float() if torch.is_tensor(value) and value.is_floating_point() else value


def shaking(seed: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator under which every operator's floats are moved by more than rounding would."""
    generator = torch.Generator().manual_seed(seed)

    def shake(value: Any, at_least: float = 0.0) -> Any:
        if not (torch.is_tensor(value) and is_dense(value)):
            return value
        if value.is_complex():
            parts = shaken(torch.view_as_real(value.resolve_conj()).contiguous(), generator)
            return torch.empty_like(value).copy_(torch.view_as_complex(parts))
        return shaken(value, generator, at_least) if value.is_floating_point() else value

    def run(operator: Any, args: Any, kwargs: Any) -> Any:
        if not is_functional(operator):
            targets = tree_leaves(args[0]) if _rounds_in_place(operator) else []
            for target in filter(torch.is_tensor, targets):
                target.copy_(shake(target))
            return operator(*args, **kwargs)
        # A sum rounds its terms. In a product, noise in the smaller operand is enough.
        is_product = operator.__name__.startswith(_PRODUCTS)
        operands = [x for x in args if torch.is_tensor(x)]
        spared = max(operands, key=torch.numel) if is_product and len(operands) > 1 else None
        args = [x if x is spared else shake(x) for x in args]
        if is_product and operands[0].dtype in _NARROW:
            # Eager adds these up in float32 too, but slowly on a CPU that lacks the type.
            return shake(operator(*map(_as_float32, args), **kwargs).to(operands[0].dtype))
        at_least = float(operator.__name__.startswith(_CANCEL_INSIDE))
        return tree_map(lambda x: shake(x, at_least), operator(*args, **kwargs))

    return intercepting(run)


def _rounds_in_place(operator: Any) -> bool:
    name = operator.__name__.partition(".")[0]
    is_arithmetic = torch.Tag.pointwise in getattr(operator, "tags", ()) or "add" in name
    return name.endswith("_") and (is_arithmetic or name.startswith("_foreach"))


def nudged(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    """Each element moved by up to two last digits."""
    generator = torch.Generator().manual_seed(seed)
    steps = torch.randint(-2, 3, tensor.shape, generator=generator, device="cpu")
    factor = 1 + steps.double() * torch.finfo(tensor.dtype).eps
    return kept_in_range(tensor, (tensor.cpu().double() * factor).to(tensor))


def has_float64(device: torch.device) -> bool:
    """Apple's GPUs have none."""
    try:
        torch.empty((), dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True
