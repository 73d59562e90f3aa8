"""Models and faulty backends that the diagnosis tests share."""

import contextlib
import dataclasses
from unittest import mock

import torch
from torch import nn

from kitlib.compare import routes
from kitlib.diagnose import check
from kitlib.paths import DATA
from kitlib.programs.files import cases

CASES = DATA / "cases"


def call_of(name):
    call = cases.load(CASES / f"{name}.py").call
    return call.fn, call.args


@contextlib.contextmanager
def miscompiled(replacements):
    """Make the aot_eager route swap these functions for wrong ones, with no C++ to build."""

    def backend(graph, example_inputs):
        for node in graph.graph.nodes:
            if node.op == "call_function" and node.target in replacements:
                node.target = replacements[node.target]
        graph.recompile()
        return graph.forward

    with mock.patch.dict(routes.ROUTES, aot_eager=_Faulty("aot_eager", wrong=backend)):
        yield


def finding(fn, args=(), replacements=None, explain=False, **options):
    with miscompiled(replacements or {}):
        return check(fn, args, routes="aot_eager", explain=explain, **options)["aot_eager"]


@dataclasses.dataclass(frozen=True)
class _Faulty(routes.Compiled):
    wrong: object = None

    def run(self, reference):
        return routes.Compiled(self.wrong, self.caches).run(reference)

    def with_kit(self):
        return routes.Compiled("eager")


class Block(nn.Module):
    def __init__(self, width, swaps):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.swaps = swaps

    def forward(self, x):
        h = self.down(nn.functional.gelu(self.up(self.norm(x))))
        if self.swaps:
            a, b, c = h.split([4, 8, 4], dim=1)
            h = torch.cat([b, a, c], dim=1)
        # Not tanh first: Inductor would move it before the cat, and its rule would not match.
        return x + torch.tanh(h * 0.5)


def with_planted_swap(blocks, at):
    """A residual network of seven operators a block, one of which reorders a split."""
    torch.manual_seed(0)
    model = nn.Sequential(*(Block(16, swaps=index == at) for index in range(blocks)))
    return model.eval(), (torch.randn(6, 16),)
