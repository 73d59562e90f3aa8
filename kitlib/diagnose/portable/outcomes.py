"""Run a call once, and note everything that its caller could see."""

from __future__ import annotations

import copy
import dataclasses
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .calls import Call, private_copy
from .trees import leaves, tensors


@dataclasses.dataclass
class Outcome:
    outputs: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The inputs that were written to, as they were before and after the call.
    before: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    after: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    gradients: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    # Pairs of an output and an input or earlier output that overlap in memory.
    aliases: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    raised: str | None = None


def observe(
    call: Call,
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda fn: fn,
    convert: Callable[[torch.Tensor], torch.Tensor] | None = None,
) -> Outcome:
    """Run `wrap(fn)` on a private copy of the call, whose floats went through `convert`."""
    with private_copy(call, convert) as own:
        sources: dict[str, torch.Tensor] = {}
        if own.gradients:
            own, sources = _differentiable(own)
        before = {path: tensor.detach().clone() for path, tensor in own.inputs().items()}
        try:
            with torch.set_grad_enabled(own.gradients or torch.is_grad_enabled()):
                result = wrap(own.fn)(*own.args, **own.kwargs)
                gradients = _gradients(result, sources)
        except Exception as error:
            return Outcome(raised=describe(error))
        inputs = own.inputs()
    written = [p for p in before if p in inputs and not identical(before[p], inputs[p])]
    return Outcome(
        outputs=outputs_of(result),
        before={path: before[path] for path in written},
        after={path: inputs[path].detach() for path in written},
        gradients=gradients,
        aliases=_aliases(tensors(result, "output"), inputs),
    )


def outputs_of(result: Any) -> dict[str, Any]:
    return {path: _plain(leaf) for path, leaf in leaves(result, "output")}


def describe(error: BaseException) -> str:
    """The root cause as "Type: message" on one line, without this machine's paths."""
    while error.__cause__ is not None:
        error = error.__cause__
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # A first line that ends in a colon only introduces the second.
    message = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])
    # Dynamo and the C++ compiler give their reason further down.
    reason = re.search(r"(?:Explanation|: error): (.+)", str(error))
    if reason and reason.group(1) not in message:
        message += f": {reason.group(1)}"
    message = re.sub(r"\x1b\[[\d;]*m| at 0x[0-9a-f]+|(?<![\w:/.])/(?:[\w.+-]+/)+", "", message)
    return f"{type(error).__name__}: {message[:400]}"


def identical(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    a, b = _plain(a), _plain(b)
    return bool((a == b).all() or ((a == b) | ((a != a) & (b != b))).all())


def _plain(leaf: Any) -> Any:
    if isinstance(leaf, (np.ndarray, np.generic)):
        return torch.as_tensor(leaf.copy()) if leaf.dtype.kind in "biufc" else str(leaf)
    if not isinstance(leaf, torch.Tensor):
        return leaf
    leaf = leaf.detach().cpu()
    if leaf.is_quantized:
        return leaf.dequantize()
    return leaf if leaf.layout == torch.strided else leaf.to_dense()


def _differentiable(call: Call) -> tuple[Call, dict[str, torch.Tensor]]:
    """The call with its float arguments under autograd, and the tensors to take gradients for."""
    sources = {path: tensor for path, tensor in call.inputs().items() if tensor.requires_grad}
    memo: dict[int, Any] = {}
    for path, tensor in call.arguments().items():
        if tensor.is_floating_point() and id(tensor) not in memo:
            sources[path] = tensor.detach().requires_grad_()
            with torch.enable_grad():
                memo[id(tensor)] = sources[path].clone()  # a leaf could not be written to
        elif id(tensor) in memo:
            sources.pop(path, None)
    args, kwargs = copy.deepcopy((call.args, call.kwargs), memo)
    return dataclasses.replace(call, args=args, kwargs=kwargs), sources


def _gradients(result: Any, sources: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    outputs = [t for t in tensors(result, "").values() if t.requires_grad] if sources else []
    found: Any = [None] * len(sources)
    if outputs:
        # Equal weights would hide a gradient that lands on the wrong element.
        weights = [(torch.arange(t.numel()) % 7 + 1).to(t).reshape(t.shape) for t in outputs]
        found = torch.autograd.grad(outputs, list(sources.values()), weights, allow_unused=True)
    return {
        path: _plain(torch.zeros_like(source) if found[index] is None else found[index])
        for index, (path, source) in enumerate(sources.items())
    }


def _aliases(
    outputs: dict[str, torch.Tensor], inputs: dict[str, torch.Tensor]
) -> list[tuple[str, str]]:
    footprints = {
        path: _footprint(tensor)
        for path, tensor in {**inputs, **outputs}.items()
        if tensor.layout == torch.strided and tensor.numel() and tensor.data_ptr()
    }
    paths = list(footprints)
    return [
        (path, other)
        for index, path in enumerate(paths)
        if path in outputs
        for other in paths[:index]
        if np.shares_memory(footprints[path], footprints[other])
    ]


def _footprint(tensor: torch.Tensor) -> np.ndarray:
    """An array over the tensor's addresses, never read, for NumPy's exact test of overlap."""
    size = tensor.element_size()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), True),
        "typestr": f"|V{size}",
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * size for stride in tensor.stride()),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))
