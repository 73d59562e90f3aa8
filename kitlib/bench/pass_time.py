"""How the time spent in the backend's passes grows with the graph."""

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from kitlib.passes import first_rejection, trace
from kitlib.passes.core.rewrite import run_passes
from kitlib.passes.order import Stage, at

_ON_FX_GRAPHS = Stage.DYNAMO | Stage.JOINT | Stage.BEFORE_PATTERNS | Stage.AFTER_PATTERNS


def measure_pass_time(sizes: Sequence[int] = (1_000, 3_000, 10_000)) -> list[dict]:
    """CPU time of all the backend's FX passes, on graphs of about these many nodes."""
    rows = []
    for size in sizes:
        graph = _graph_full_of_hazards(size)
        nodes, start = len(graph.nodes), time.process_time()
        first_rejection(graph)
        rewrites = run_passes(at(_ON_FX_GRAPHS), graph)
        rows.append(
            {"nodes": nodes, "rewrites": len(rewrites), "seconds": time.process_time() - start}
        )
    return rows


def _graph_full_of_hazards(nodes: int) -> fx.Graph:
    def step(x: torch.Tensor, i: torch.Tensor, flags: torch.Tensor) -> torch.Tensor:
        left, right = x.split([1, 3], 1)
        x = torch.cat([right, left], 1).index_add(0, i, x)
        x = x.index_put((i,), x.flip(0))
        return torch.where(flags.view(torch.bool), x, x + flags.amin())

    # Copying one traced step is much quicker than tracing them all.
    once = trace(step, torch.ones(4, 4), torch.arange(4), torch.ones(4, dtype=torch.uint8)).graph
    graph, names = fx.Graph(), once.find_nodes(op="placeholder")
    inputs: list[Any] = [graph.node_copy(node) for node in names]
    while len(graph.nodes) < nodes:
        inputs[0] = graph.graph_copy(once, dict(zip(names, inputs, strict=True)))
    graph.output(inputs[0])
    return graph
