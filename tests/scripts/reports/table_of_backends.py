"""Prints a table of backends, and exits with the number that are wrong."""
import copy
import sys
import warnings
from dataclasses import dataclass

import torch
import torch.nn as nn

warnings.filterwarnings("ignore")


@dataclass
class Result:
    backend: str
    diff: float


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.v = nn.Parameter(torch.tensor([3.0, -4.0, 12.0]))
        self.g = nn.Parameter(torch.tensor([1.0, 2.0, 3.0]))
        self.proj = nn.Linear(3, 3)

    def forward(self, x):
        h = self.proj(x).tanh()
        w = torch._weight_norm(self.v, self.g, 0)
        return h * w


def run(backend, model, x):
    torch._dynamo.reset()
    candidate = copy.deepcopy(model)
    candidate.forward = torch.compile(candidate.forward, backend=backend)
    with torch.inference_mode():
        return Result(backend, (candidate(x) - model(x)).abs().max().item())


def main() -> int:
    model, x = Gain().eval(), torch.randn(4, 3)
    results = [run(b, model, x) for b in ("eager", "aot_eager_decomp_partition")]
    for r in results:
        print(f"{r.backend:30s} max_diff={r.diff:.3e} {'BUG' if r.diff > 1e-4 else 'ok'}")
    return sum(r.diff > 1e-4 for r in results)


sys.exit(main())
