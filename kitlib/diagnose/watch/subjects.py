"""One function that a program compiled, or one model that it exported, and its calls."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch

from kitlib.compare.findings import Finding
from kitlib.diagnose.watch.moments import Moment
from kitlib.programs.calls import Call
from kitlib.programs.trees import leaves

FIRST_CALLS = 8  # of a subject. After them, the calls whose number is a power of two.
CALLS_OF_A_NEW_GRAPH = 2
MOST_SIGNATURES = 64
# Each call that is compared keeps a copy of the model. Past this, only new graphs and the calls
# whose number is a power of ten are compared.
MOST_BYTES = 500e6


@dataclass(eq=False)
class Subject:
    route: str
    options: dict[str, Any]  # of torch.compile, but for a backend that the route names
    count: int = 0  # of all its calls
    has_graph: bool = False
    findings: dict[Moment, Finding] = field(default_factory=dict)  # of the calls compared
    obstacle: str = ""  # why a call could not be compared
    _due: int = 0  # calls that are still to be compared since the last new graph
    _signatures: set[Hashable] = field(default_factory=set)
    _bytes: int = 0

    @property
    def has_failed(self) -> bool:
        return any(finding.failed for finding in self.findings.values())

    def wants(self, call: Call, compiled: Hashable) -> bool:
        """Count a call, and say whether to compare it. That must be known before it runs."""
        self.count += 1
        if self.has_failed or self.obstacle:
            return False
        is_large = self._bytes > MOST_BYTES
        is_new = False
        if len(self._signatures) < (FIRST_CALLS if is_large else MOST_SIGNATURES):
            signature = (compiled, _signature(call))
            is_new = signature not in self._signatures
            self._signatures.add(signature)
        if is_large:
            is_sampled = str(self.count).rstrip("0") == "1"
        else:
            is_sampled = self.count <= FIRST_CALLS or self.count.bit_count() == 1
        is_due, self._due = self._due > 0, max(self._due - 1, 0)
        return is_new or is_due or is_sampled

    def note_new_graph(self, was_compared: bool) -> None:
        self.has_graph = True
        self._due = CALLS_OF_A_NEW_GRAPH - 1 if was_compared else CALLS_OF_A_NEW_GRAPH

    def keep(self, moment: Moment, finding: Finding) -> None:
        self.findings[moment] = finding
        tensors = moment.call.inputs().values()
        self._bytes += sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def _signature(call: Call) -> Hashable:
    """What is quick to read, and makes Dynamo compile a new graph when it changes."""
    given = [x for x in (*call.args, *call.kwargs.values()) if not isinstance(x, torch.nn.Module)]
    arguments = tuple(_kind_of(leaf) for _, leaf in leaves(given, ""))
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled()
    return arguments, modes, getattr(call.fn, "training", None)


def _kind_of(leaf: Any) -> str:
    if isinstance(leaf, torch.Tensor):
        shape = leaf.dim() if leaf.is_nested else leaf.shape
        return f"{shape} {leaf.dtype} {leaf.device} {leaf.requires_grad}"
    # A float such as a learning rate changes at every step, and seldom needs a graph of its own.
    return repr(leaf) if isinstance(leaf, int | str) else type(leaf).__name__
