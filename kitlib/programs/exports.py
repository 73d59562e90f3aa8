"""Export any call, with torch.export or to ONNX, however its inputs and outputs are nested."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from .calls import Call, each_call
from .copies import Copier
from .outcomes import Outcome, observe
from .trees import tensors


class Flat(torch.nn.Module):
    """A call as a module from tensors to tensors, which is all that an ONNX model can be."""

    def __init__(self, call: Call, eager: Outcome) -> None:
        super().__init__()
        self.training = False
        # An exporter takes only the parameters of submodules for weights.
        self.models = torch.nn.ModuleList(_modules_in(call.owners()))
        examples = list(call.arguments().values())
        wanted = list(tensors_of(eager))

        def run(*flat: torch.Tensor) -> tuple[torch.Tensor, ...]:
            copier = Copier()
            for index, example in enumerate(examples):
                copier.use(example, flat[index])
            args, kwargs = copier.copy((call.args, call.kwargs))
            found = tensors(call.fn(*args, **kwargs), "output")
            return tuple(found[path] for path in (found if eager.raised else wanted))

        self.run = run

    def train(self, mode: bool = True) -> Flat:
        """An exporter may not change the model's mode: eager ran it as it is."""
        return self

    def forward(self, *flat: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.run(*flat)


def _modules_in(tree: Any) -> list[torch.nn.Module]:
    if isinstance(tree, (dict, list, tuple)):
        parts = tree.values() if isinstance(tree, dict) else tree
        return [module for part in parts for module in _modules_in(part)]
    return [tree] if isinstance(tree, torch.nn.Module) else []


def tensors_of(outcome: Outcome) -> dict[str, torch.Tensor]:
    """The tensors among the outputs. Their attributes cannot be exported, and are left out."""
    found = {path: x for path, x in outcome.outputs.items() if isinstance(x, torch.Tensor)}
    attributes = tuple(f"{path}." for path in found)
    return {path: x for path, x in found.items() if not path.startswith(attributes)}


def flat_inputs(call: Call) -> dict[str, torch.Tensor]:
    """Copies of the call's tensor arguments, by their names in the exported model."""
    arguments = call.arguments().values()
    return {f"input_{index}": tensor.detach().clone() for index, tensor in enumerate(arguments)}


def run_exported(call: Call, eager: Outcome) -> Outcome:
    """The first call, captured by torch.export and run by PyTorch: what it returns and writes."""

    def exported(fn: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            step = Call(fn, args, kwargs)
            inputs = tuple(step.arguments().values())
            return torch.export.export(Flat(step, eager), inputs).module()(*inputs)

        return run

    later = frozenset(range(1, len(eager.calls)))
    ran = observe(dataclasses.replace(call, gradients=False, left_out=later), exported)
    outputs = dict(zip(tensors_of(eager), ran.outputs.values()))  # noqa: B905
    return Outcome(outputs, ran.before, ran.after, raised=ran.raised)


def export(
    call: Call,
    eager: Outcome,
    path: str,
    *,
    dynamo: bool,
    exporter: Callable[..., Any] | None = None,
    **options: Any,
) -> None:
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    if release >= (2, 5):
        options["dynamo"] = dynamo
    if release < (1, 12):
        options["opset_version"] = 11  # their default, 9, has no ScatterND
    if not dynamo and release >= (1, 8):  # 1.7 crashes on this option
        options["training"] = torch.onnx.TrainingMode.PRESERVE
    with each_call(call) as steps:
        own = next(steps)
        inputs = flat_inputs(own)
        (exporter or torch.onnx.export)(
            Flat(own, eager), tuple(inputs.values()), path, input_names=list(inputs), **options
        )
