"""Exercises of 04_onnx_bool_index."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import onnx
import torch
from torch import fx

from kitlib.bugs.onnx_bool_index import OPSET, as_index_put, export, forward, run_onnx
from kitlib.workshop.exercises.checks.examples import agrees_with
from kitlib.workshop.exercises.checks.toy_graphs import ToyGraph, check_guard
from kitlib.workshop.exercises.feedback import Wrong, describe, require_same
from kitlib.workshop.exercises.kinds import FindIt, Predict, WriteTheFix, WriteTheTest
from kitlib.workshop.exercises.learner_code import asking, call


class Put(NamedTuple):
    x: torch.Tensor
    indices: list[torch.Tensor]
    value: torch.Tensor
    accumulate: bool

    def __str__(self) -> str:
        indices = ", ".join(_spell(index) for index in self.indices)
        return (
            f"    x = tensor({self.x.tolist()})\n"
            f"    x.index_put([{indices}], tensor({self.value.tolist()}), {self.accumulate})"
        )

    @property
    def must_fire(self) -> bool:
        mask, *others = self.indices
        is_whole_mask = mask.dtype == torch.bool and mask.shape == self.x.shape and not others
        return is_whole_mask and self.value.ndim == 0 and not self.accumulate

    def build(self, graph: ToyGraph) -> fx.Node:
        indices = [graph.input("index", index) for index in self.indices]
        x, value = graph.input("x", self.x), graph.input("value", self.value)
        return graph.call(torch.ops.aten.index_put.default, x, indices, value, self.accumulate)

    def require_sound(self, expected: torch.Tensor) -> None:
        situation = f"Your check let this become masked_fill:\n{self}"
        try:
            yours = self.x.masked_fill(self.indices[0], self.value)
        except RuntimeError as error:
            raise Wrong(f"{situation}\nand that raises {describe(error)}") from None
        require_same(situation, expected, yours)


def _spell(index: torch.Tensor) -> str:
    usual = index.dtype in (torch.bool, torch.int64)
    return f"tensor({index.tolist()}{'' if usual else f', dtype={index.dtype}'})"


def _mask(shape: Sequence[int], start: int = 0) -> torch.Tensor:
    return ((start + torch.arange(torch.Size(shape).numel())) % 3 != 1).reshape(shape)


def _counting(shape: Sequence[int]) -> torch.Tensor:
    return torch.arange(1.0, 1 + torch.Size(shape).numel()).reshape(shape)


def _puts() -> Iterator[Put]:
    """Smallest first: each kind of index, of value and of x."""
    shapes = [[2], [3], [2, 2], [2, 3], [2, 1], [1, 2], [3, 3], [2, 2, 2], [2, 2, 1], [1]]
    for dtype, shape in itertools.product([torch.float32, torch.int64], shapes):
        x = _counting(shape).to(dtype)
        masks = [_mask(shape[:rank]) for rank in range(len(shape), 0, -1)]
        choices = [[mask] for mask in masks]
        choices += [[torch.zeros(shape, dtype=kind)] for kind in (torch.int64, torch.int32)]
        choices += [[torch.zeros(1, dtype=torch.int64)]]
        if len(shape) > 1:
            first = torch.arange(shape[1]) == 0
            choices += [[masks[-1], first], [masks[-1], torch.zeros(1, dtype=torch.int64)]]
        for indices, accumulate in itertools.product(choices, [False, True]):
            selected = x[tuple(indices)]
            for value in (torch.tensor(9), torch.tensor([9]), selected * 10):
                yield Put(x, indices, value.to(dtype), accumulate)


def check_in_exporter(symbolic: Callable[..., Any]) -> str:
    stand_in = "This is from a stand-in for 1.7.1: today's exporter, with dynamo=False."
    shapes = [[3], [3, 3], [2, 3], [2, 2, 2], [2, 3, 1], [2, 1, 2, 2]]
    kinds = [(False, torch.float32), (True, torch.float32), (True, torch.int64)]
    puts = [
        Put(_counting(shape).to(dtype), [_mask(shape[:rank])], torch.tensor(-9, dtype=dtype), adds)
        for adds, dtype in kinds
        for shape in shapes
        for rank in range(len(shape), 0, -1)
    ]
    for put in puts:
        _export_and_compare(symbolic, put, OPSET, stand_in)
    message = f"{stand_in}\nONNX Runtime agrees with eager on all {len(puts)} of your files."

    # The exercise was set for 1.7.1's opset, so today's costs no mark.
    try:
        _export_and_compare(symbolic, puts[-1], None, "")
    except Wrong:
        message += (
            f"\nBut that was at opset {OPSET}. At today's default, your function writes a wrong or "
            "invalid model. Since opset 13, Unsqueeze takes its axes as an input, and "
            "unsqueeze(g, p, k) knows both forms."
        )
    return message


def _export_and_compare(
    symbolic: Callable[..., Any], example: Put, opset: int | None, heading: str
) -> None:
    program = partial(_put, accumulate=example.accumulate)
    with asking(), as_index_put(partial(call, f"{heading}\n{example}", symbolic)):
        file = export(program, example.x, *example.indices, example.value, opset=opset)
    if len(onnx.load_from_string(file).graph.input) < 3:
        raise Wrong(
            f"{heading}\n{example}\nYour file does not read all of x, the mask and the value."
        )
    for put in _other_inputs(example):
        situation, inputs = f"{heading}\n{put}", (put.x, *put.indices, put.value)
        try:
            yours = run_onnx(file, *inputs)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise Wrong(f"{situation}\nONNX Runtime refuses your file: {describe(error)}") from None
        require_same(situation, program(*inputs), yours)


def _other_inputs(put: Put) -> Iterator[Put]:
    """The example first. An exporter can bake that in, and arithmetic can pass for a choice."""
    (mask,) = put.indices
    yield put
    yield put._replace(x=-put.x, indices=[_mask(mask.shape, 1)], value=-put.value)
    yield put._replace(indices=[mask & False])
    if put.x.is_floating_point():
        yield put._replace(value=torch.tensor(-torch.inf))
        yield put._replace(x=put.x * torch.inf)
    else:
        yield put._replace(x=put.x + 2**60)  # no float holds these exactly


def _put(
    x: torch.Tensor, mask: torch.Tensor, value: torch.Tensor, accumulate: bool
) -> torch.Tensor:
    return x.index_put((mask,), value, accumulate)


def _assign(
    fault: str | None,
    x: torch.Tensor,
    mask: torch.Tensor,
    value: torch.Tensor | float,
    accumulate: bool = False,
) -> torch.Tensor:
    """What an exported x.index_put((mask,), value, accumulate) returns."""
    value = torch.as_tensor(value, dtype=x.dtype)
    if fault == "invalid":
        raise RuntimeError("INVALID_GRAPH: Type 'tensor(bool)' of ScatterND's indices is invalid")
    if fault == "columns" and value.ndim == 0 and not accumulate:
        return x.masked_fill(mask, value)
    if fault == "first":
        value = value.flatten()[:1]
    if fault == "empty" and not mask.any():
        raise RuntimeError("Gather: index 0 is out of range for an empty tensor")
    return x.index_put((mask,), value, accumulate and fault != "overwrites")


def _to_cap() -> Iterator[tuple[torch.Tensor]]:
    yield (torch.arange(6.0),)
    yield (torch.tensor([2.5, 2.0, -7.0, 100.0]),)
    yield (torch.tensor([[torch.inf, -torch.inf], [torch.nan, 3.0]]),)


EXERCISES = (
    WriteTheFix(
        number="4.0",
        marked=False,
        answer="cap_without_assigning",
        checker=agrees_with(forward, _to_cap),
        hints=(
            "The condition is the mask that cap assigns under.",
            "Where it holds, the result is -1.0. Everywhere else it is x.",
            "Return torch.where(x > 2, -1.0, x).",
        ),
    ),
    Predict(
        number="4.1",
        right="c",
        explanations={
            "a": "That would be kindest, but the exporter never checked the index's type.",
            "b": "Nothing converts the mask to positions, and ScatterND takes nothing else.",
            "c": "The exporter writes what it is given. The runtime checks types, and refuses.",
            "d": "ONNX never converts types by itself: a bool is not read as 0 or 1.",
        },
        hints=(
            "Two programs handle the file: the exporter, then the runtime. Which checks types?",
            "ONNX gives each input of each operator a list of allowed types, with no conversion.",
            "The exporter did not run that check, and a runtime does so when it loads a file.",
        ),
    ),
    WriteTheFix(
        number="4.2",
        answer="can_fill",
        checker=lambda can_fill: check_guard(can_fill, _puts(), "a plain fill"),
        hints=(
            "masked_fill takes one bool mask and one value, and it overwrites.",
            "masked_fill broadcasts its mask from the last dim, but an index covers the first "
            "dims. For which masks is that the same thing?",
            "Require one index, of dtype torch.bool and with x's own shape, a value with "
            "ndim == 0, and not accumulate.",
        ),
    ),
    WriteTheTest(
        number="4.3",
        answer="test_assign",
        fixed=partial(_assign, None),
        faults={
            "cannot be loaded at all (the original bug)": partial(_assign, "invalid"),
            "applies a mask of rows to the columns": partial(_assign, "columns"),
            "overwrites when asked to accumulate": partial(_assign, "overwrites"),
            "writes the first value into every selected element": partial(_assign, "first"),
            "fails when the mask selects nothing": partial(_assign, "empty"),
        },
        hints=(
            "Each condition in your check stands for a program that goes wrong without it.",
            "Vary the mask (all of x, rows only, all False), the value (one, several) and "
            "accumulate. x.index_put((mask,), value, accumulate) gives the right answer.",
            "With a 2 x 2 x of non-zero values: a row mask with one value, the same with "
            "accumulate, the same with two different values, and an all-False mask.",
        ),
    ),
    WriteTheFix(
        number="4.4",
        answer="index_put",
        edition=2,
        checker=check_in_exporter,
        hints=(
            'Start with g.op("Where", mask, value, x), and let the check show what is missing.',
            "Where broadcasts from the last dim, so a mask with fewer dims than x needs a new "
            "last dim for each one that it lacks. To accumulate, choose between x + value and x.",
            "For each axis in range(mask.type().dim(), x.type().dim()), set "
            "mask = unsqueeze(g, mask, axis). If accumulate, set "
            'value = g.op("Add", x, value). Then return the Where.',
        ),
    ),
    FindIt(
        number="4.5",
        right="index_put index_put_",
        wanted="The answer is a symbolic function, which is named after an operator in the trace.",
        around="symbolic_opset11 exporter export",
        evidence={
            "index_put index_put_": "It is the only operator in the trace that writes, and its "
            "translation hands a bool tensor to ScatterND, which takes only int64.",
            "ScatterND ScatterND_15 scatter scatter_nd": "That is the node that is refused, but "
            "it is ONNX's operator. Which of PyTorch's, in the trace, was turned into it?",
            "gt Greater": "x > 2 should give a bool tensor, and 1.8.0's file has the same Greater. "
            "The fault is in what is done with that tensor.",
            "to Cast": "That step is in the trace, and was translated faithfully: a "
            "mask goes in, and a mask comes out. Which step takes the mask for positions?",
            "Reshape Unsqueeze Shape Slice Concat": "The trace has no such step. The exporter "
            "added that node to prepare the inputs of ScatterND. For which operator?",
            "clone": "That left no node in either file, and has nothing to do with the mask.",
            "masked_fill masked_scatter Where": "1.7.1's trace has no such operator. That is how "
            "the file that works is made.",
            "onnxruntime runtime ort run_onnx": "The runtime is right to refuse: ONNX allows only "
            "int64 indices in ScatterND. It also runs 1.8.0's file, so look at who wrote this one.",
            "export exporter symbolic_opset11 symbolic_opset11.py": "The fault is in there. Name "
            "the one function.",
        },
        hints=(
            "Start from the node that the refusal names. Which of its inputs is the bool?",
            "Go through the trace, and find each operator's nodes in 1.7.1's picture. One "
            "operator accounts for ScatterND, and for the nodes that prepare its inputs.",
            "Only one operator of the trace writes to y. Its name ends in an underscore.",
        ),
    ),
    FindIt(
        number="4.6",
        edition=4,
        right="_is_bool",
        wanted="The answer is one Python function under torch/onnx.",
        around="symbolic_helper exporter",
        evidence={
            "_is_bool": "It says no of a bool tensor. So the symbolic function that asks it "
            "takes the mask for a list of positions.",
            "index_put index_put_": "That wrote the node, so you are close. But it has a branch "
            "for this very kind of index. Stop there, and see why the branch is not taken.",
            "ScatterND": "That is the node that is refused, but it is ONNX's operator. Which "
            "function of PyTorch wrote it, and why?",
            "masked_scatter masked_fill": "That would have been the right way to go. Stop in it, "
            "and you will see that it never runs.",
            "from_value JitScalarType": "Print what it returns for the mask. That is right.",
            "_unsqueeze_helper _reshape_helper _slice_helper": "That prepares an input as it was "
            "asked to. The wrong turn came earlier.",
            "lt Less cumsum clone abs": "Its node is sound, and the runtime does not object to it.",
            "onnxruntime runtime InferenceSession": "The runtime is right to refuse: the file "
            "breaks ONNX's rules. It loads the file that your installed torch writes.",
            "symbolic_helper symbolic_opset11 exporter export": "Name the one function.",
        },
        hints=(
            "The refusal names a node, and the type of one input. Search torch/onnx for the "
            "node's name, in quotes.",
            "Read the function that wrote the node. It has a branch that should have taken this "
            "input another way.",
            "Stop at that branch's `if`, and print its condition. Then read what that calls.",
        ),
    ),
)
