"""Exercises of the primers. They have no marks."""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import fx

from kitlib.workshop.exercises.checks import triton_steps
from kitlib.workshop.exercises.checks.toy_graphs import ToyGraph
from kitlib.workshop.exercises.feedback import Wrong, require_same
from kitlib.workshop.exercises.kinds import WriteTheFix
from kitlib.workshop.exercises.learner_code import call

aten = torch.ops.aten


def check_place(place: Callable[[torch.Tensor, int, int], Any]) -> str:
    """The values here are not their own places, so reading `view[i, j]` does not pass."""
    x = 100 + torch.arange(12).view(3, 4)
    views = {
        "x": x,
        "x.T": x.T,
        "x[1:]": x[1:],
        "x[1:, ::2]": x[1:, ::2],
        "x.T[1:, 1:]": x.T[1:, 1:],
        "x[2].expand(3, 4)": x[2].expand(3, 4),
    }
    for name, view in views.items():
        for i, j in itertools.product(*map(range, view.shape)):
            situation = (
                f"For element [{i}, {j}] of {name}, with the strides {view.stride()} and the "
                f"offset {view.storage_offset()}:"
            )
            yours, expected = call(situation, place, view, i, j), int(view[i, j]) - 100
            if not isinstance(yours, int | torch.Tensor) or torch.as_tensor(yours).ndim:
                raise Wrong(f"{situation}\nReturn one integer, and not {yours!r}.")
            if yours != expected:
                raise Wrong(f"{situation}\n  expected: {expected}\n  yours:    {yours}")
    return f"Your function finds every element of {len(views)} views."


# Each takes the operators to use for + and for the others, so that it can be traced or run.
_PROGRAMS: dict[str, Callable[..., Any]] = {
    "a + b": lambda add, op, a, b: add(a, b),
    "a * b + a": lambda add, op, a, b: add(op(aten.mul.Tensor, a, b), a),
    "(a + b) * (b + a)": lambda add, op, a, b: op(aten.mul.Tensor, add(a, b), add(b, a)),
    "(a - b) + b": lambda add, op, a, b: add(op(aten.sub.Tensor, a, b), b),
    "addcmul(a, a, b)": lambda add, op, a, b: op(aten.addcmul.default, a, a, b),
}


def check_pass(subtract_instead: Callable[[fx.Graph], Any]) -> str:
    a, b = torch.tensor([1.0, 5.0, -2.0]), torch.tensor([3.0, 2.0, 7.0])
    for title, program in _PROGRAMS.items():
        toy = ToyGraph()
        inputs = toy.input("a", a), toy.input("b", b)
        toy.graph.output(program(partial(toy.call, aten.add.Tensor), toy.call, *inputs))
        module = fx.GraphModule({}, toy.graph)
        call(f"On the graph of {title}:", subtract_instead, module.graph)

        situation = f"After your pass, the graph of {title} is not right:"
        call(situation, module.recompile)
        expected = program(torch.sub, operator.call, a, b)
        require_same(situation, expected, call(situation, module, a, b), a=a, b=b)
    return f"In {len(_PROGRAMS)} graphs, your pass changed each addition and nothing else."


EXERCISES = (
    WriteTheFix(
        number="0.1",
        notebook="primers/tensors_and_tracing",
        marked=False,
        answer="place",
        checker=check_place,
        hints=(
            "Start from the place of view[0, 0], which is the offset.",
            "Each step along dim 0 moves view.stride(0) places, and each step along dim 1 moves "
            "view.stride(1).",
            "Return view.storage_offset() + i * view.stride(0) + j * view.stride(1).",
        ),
    ),
    WriteTheFix(
        number="0.2",
        notebook="primers/tensors_and_tracing",
        marked=False,
        answer="subtract_instead",
        checker=check_pass,
        hints=(
            "graph.nodes lists the nodes in order. A graph may have any number of additions.",
            "A node is edited in place, by assigning to its target. Nothing need be returned.",
            "In a loop over graph.nodes: if node.target == aten.add.Tensor, set "
            "node.target = aten.sub.Tensor.",
        ),
    ),
    WriteTheFix(
        number="0.3",
        notebook="primers/triton_kernels",
        marked=False,
        answer="flip_kernel",
        checker=triton_steps.check_flip,
        hints=(
            "Start from masked_add_kernel. Only the addresses of the load need to change.",
            "A lane that stores out[i] must load x[n - 1 - i]. Both need mask=offsets < n.",
            "values = tl.load(x_ptr + (n - 1 - offsets), mask=offsets < n), and then "
            "tl.store(out_ptr + offsets, values, mask=offsets < n).",
        ),
    ),
    WriteTheFix(
        number="0.4",
        notebook="primers/triton_kernels",
        marked=False,
        answer="total_kernel",
        checker=triton_steps.check_total,
        hints=(
            "All three mistakes wait here: the mask, the filler and the race.",
            "Load with mask=offsets < n and a filler that adds nothing. Then one call takes the "
            "place of the load and the store of out[0].",
            "values = tl.load(x_ptr + offsets, mask=offsets < n, other=0.0), and then "
            "tl.atomic_add(out_ptr, tl.sum(values)).",
        ),
    ),
)
