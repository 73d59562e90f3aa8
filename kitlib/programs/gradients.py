"""Run a backward after a call, so that its gradients can be compared."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import torch

from .calls import Call
from .copies import Copier
from .devices import without_autocast
from .trees import tensors


class Differentiated(NamedTuple):
    """A tensor to take a gradient for."""

    tensor: torch.Tensor
    edge: Any  # its place in autograd's graph before the call, which may write to it


def differentiable(call: Call) -> tuple[Call, dict[str, Differentiated]]:
    """The call to make, and the tensors to take gradients for, by their paths."""
    found = {path: tensor for path, tensor in call.inputs().items() if tensor.requires_grad}
    if call.every_float:
        call = _with_floats_that_require_grad(call, found)
    return call, {path: Differentiated(tensor, _edge(tensor)) for path, tensor in found.items()}


def gradients_of(result: Any, sources: dict[str, Differentiated]) -> dict[str, torch.Tensor]:
    """The gradients of a weighted sum of the outputs. There are none if no output requires grad."""
    outputs = [output for output in tensors(result, "").values() if output.requires_grad]
    if not (outputs and sources):
        return {}
    # Equal weights would hide a gradient that lands on the wrong element.
    weights = [(torch.arange(y.numel()) % 7 + 1).to(y).reshape(y.shape) for y in outputs]
    edges = [source.edge for source in sources.values()]
    with without_autocast(outputs):  # as a training loop does
        found = torch.autograd.grad(outputs, edges, weights, allow_unused=True)
    return {
        path: torch.zeros_like(source.tensor) if found[index] is None else found[index]
        for index, (path, source) in enumerate(sources.items())
    }


def _with_floats_that_require_grad(call: Call, sources: dict[str, torch.Tensor]) -> Call:
    """Replace each float argument by the copy of a new leaf, which is added to `sources`."""
    copier, seen = Copier(), set()
    for path, tensor in call.arguments().items():
        is_float = tensor.is_floating_point() or tensor.is_complex()
        if isinstance(tensor, torch.nn.Parameter) or not is_float:
            copier.use(tensor, tensor)
        elif id(tensor) not in seen:
            seen.add(id(tensor))
            sources[path] = tensor.detach().requires_grad_()
            with torch.enable_grad():
                new = copier.use(tensor, sources[path].clone())  # a leaf could not be written to
            vars(new).update(vars(tensor))  # such as what mark_dynamic noted
        else:
            sources.pop(path, None)
    args, kwargs = copier.copy((call.args, call.kwargs))
    return dataclasses.replace(call, args=args, kwargs=kwargs)


def _edge(tensor: torch.Tensor) -> Any:
    graph = getattr(torch.autograd, "graph", None)
    if tensor.is_leaf or not hasattr(graph, "get_gradient_edge"):  # it came with torch 2.2
        return tensor
    return torch.autograd.graph.get_gradient_edge(tensor)
