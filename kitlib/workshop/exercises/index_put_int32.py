"""Exercises of 02_index_put_int32."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from kitlib.bugs.index_put_int32 import as_index_add, cpu_kernels
from kitlib.workshop.exercises.checks import triton_steps
from kitlib.workshop.exercises.checks.examples import agrees_with
from kitlib.workshop.exercises.feedback import Wrong, require_same
from kitlib.workshop.exercises.kinds import FindIt, Predict, WriteTheFix, WriteTheTest
from kitlib.workshop.exercises.learner_code import call


def _additions() -> Iterator[tuple[torch.Tensor, int, torch.Tensor, torch.Tensor, float]]:
    """Smallest first."""
    indices: list[list[int]] = [[2, 2, 0], [1], [], [0, 1, 2, 1, 1]]
    kinds = [(torch.float32, 1), (torch.float32, -0.5), (torch.int64, 2), (torch.float64, 3)]
    for shape, (dtype, alpha) in itertools.product([(3,), (3, 3), (4, 3), (3, 4, 3)], kinds):
        x = torch.arange(1, 1 + torch.Size(shape).numel()).reshape(shape).to(dtype)
        dims = [*range(x.ndim), -1]
        for dim, slots, width in itertools.product(dims, indices, (torch.int32, torch.int64)):
            index = torch.tensor(slots, dtype=width)
            size = x.index_select(dim, index).shape
            yield (
                x,
                dim,
                index,
                10 * torch.arange(1, 1 + size.numel()).reshape(size).to(dtype),
                alpha,
            )


def check_in_dispatcher(kernel: Callable[..., torch.Tensor]) -> str:
    def refuse(*_: Any, **__: Any) -> None:
        raise Wrong("That is the built-in kernel by another name. Build yours on index_put.")

    calls = [(*each, each[0].index_add(*each[1:4], alpha=each[4])) for each in _additions()]
    with as_index_add(kernel), cpu_kernels({"index_add_": refuse, "index_add.out": refuse}):
        for x, dim, index, source, alpha, expected in calls:
            situation = (
                f"In torch.index_add(x, {dim}, index, source, alpha={alpha}), where x has the "
                f"shape {list(x.shape)} and index is {index!r}:"
            )
            given = x.clone(), source.clone()
            yours = call(situation, torch.index_add, given[0], dim, index, given[1], alpha=alpha)
            require_same(situation, expected, yours, x=x, source=source)
            if not all(map(torch.equal, given, (x, source))):
                raise Wrong(f"{situation}\nThe result is right, but your kernel changed an input.")
    return (
        f"The dispatcher sent {len(calls)} calls of torch.index_add to your kernel. All are right."
    )


def _index_add(
    fault: str | None,
    x: torch.Tensor,
    dim: int,
    index: torch.Tensor,
    source: torch.Tensor,
    alpha: float = 1,
) -> torch.Tensor:
    """torch.index_add with one fault. All else is torch's, down to how each sum rounds."""
    if fault == "int32" and index.dtype != torch.int64:
        raise IndexError("tensors used as indices must be long, byte or bool tensors")
    result = torch.index_add(x, dim, index, source, alpha=alpha)  # or what torch raises
    if fault == "repeats" and index.ndim:
        is_last = ~(index[:, None] == index).triu(1).any(1)
        index, source = index[is_last], source.index_select(dim, is_last.nonzero().flatten())
    if fault == "input":
        x = torch.zeros_like(x)
    if fault == "dim":
        dim = 0
    if fault == "alpha":
        alpha = 1
    return torch.index_add(x, dim, index, source, alpha=alpha) if fault else result


def _added(x: torch.Tensor, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    return x.index_add(0, index, source)


def _vector_additions() -> Iterator[tuple[torch.Tensor, ...]]:
    for x, dim, index, source, alpha in _additions():
        if (x.ndim, dim, alpha) == (1, 0, 1):
            yield x, index, source


EXERCISES = (
    WriteTheFix(
        number="2.0",
        marked=False,
        answer="index_add_by_hand",
        checker=agrees_with(_added, _vector_additions),
        hints=(
            "Go through index and source together.",
            "index[i] says which slot of out gets source[i]. A slot may be named twice.",
            "for i, slot in enumerate(index): out[slot] += source[i]",
        ),
    ),
    Predict(
        number="2.1",
        right="c",
        explanations={
            "a": "True from 2.0.0 on. In 1.9.0 the two operators did not take the same dtypes.",
            "b": "That would be accumulate=False. Here the trouble starts before any addition.",
            "c": "index_put took only int64 positions or masks, so the detour lost int32.",
            "d": "A tensor knows its dtype, so nothing is misread. PyTorch checks the dtype first.",
        },
        hints=(
            "The arithmetic is the same. What else does an operator do with its arguments?",
            "index_put is the operator behind x[index] = values. What could index be, in 2021?",
            "Indexing took int64, bool and uint8 tensors, and checked before doing anything.",
        ),
    ),
    WriteTheFix(
        number="2.2",
        answer="add_kernel",
        checker=triton_steps.check_kernel,
        hints=(
            "Each program reads all of index and source, and keeps what belongs to its own slot.",
            "Load both with mask=offsets < n and other=0. Then tl.where(index == slot, source, "
            "0.0) keeps this slot's terms, and tl.sum adds them up.",
            "With that total: tl.store(out_ptr + slot, tl.load(out_ptr + slot) + alpha * total).",
        ),
    ),
    WriteTheTest(
        number="2.3",
        answer="test_index_add",
        fixed=partial(_index_add, None),
        faults={
            "refuses an int32 index (the original bug)": partial(_index_add, "int32"),
            "adds only one of the values for a repeated index": partial(_index_add, "repeats"),
            "forgets what x held before": partial(_index_add, "input"),
            "ignores alpha": partial(_index_add, "alpha"),
            "always adds along dim 0": partial(_index_add, "dim"),
        },
        hints=(
            "Defaults hide faults: zeros in x, dim 0, alpha 1 and int64 all make bugs invisible.",
            "torch.index_add(x, dim, index, source, alpha=alpha) gives the right answer.",
            "One call can do it: x = torch.ones(2, 3), dim 1, the int32 index [2, 2], alpha=2.",
        ),
    ),
    WriteTheFix(
        number="2.4",
        answer="index_add_cpu",
        edition=2,
        checker=check_in_dispatcher,
        hints=(
            "Start from the detour. It lacks three things: the cast, dim and alpha.",
            "x[:, :, index] reaches dim 2. For index_put, the list of indices is then "
            "[None, None, index]. Multiply source by alpha before it is added.",
            "With indices = [None] * dim + [index.long()], return "
            "torch.ops.aten.index_put(x, indices, alpha * source, accumulate=True).",
        ),
    ),
    WriteTheFix(
        number="2.5",
        answer="double_kernel",
        edition=2,
        checker=triton_steps.check_double,
        hints=(
            "Program 0 takes the first BLOCK elements, program 1 the next BLOCK, and so on.",
            "Its offsets are tl.program_id(0) * BLOCK + tl.arange(0, BLOCK). The last block may "
            "hang over the end, so the load and the store both need mask=offsets < n.",
            "x = tl.load(x_ptr + offsets, mask=offsets < n), and then "
            "tl.store(out_ptr + offsets, 2 * x, mask=offsets < n).",
        ),
    ),
    WriteTheFix(
        number="2.6",
        answer="sum_kernel",
        edition=2,
        checker=triton_steps.check_sum,
        hints=(
            "Load one block, add up its lanes with tl.sum, and store that one number.",
            "tl.sum adds every lane, the masked ones too. What must those hold?",
            "x = tl.load(x_ptr + offsets, mask=offsets < n, other=0.0), and then "
            "tl.store(out_ptr, tl.sum(x)).",
        ),
    ),
    WriteTheFix(
        number="2.7",
        answer="count_kernel",
        edition=2,
        checker=triton_steps.check_count,
        hints=(
            "Every program loads the whole index, and compares it with its own slot.",
            "tl.where(index == slot, 1.0, 0.0) has a 1 for each match. With other=0, the masked "
            "lanes would match slot 0, so choose a number that is no slot.",
            "Load with other=-1, and then "
            "tl.store(out_ptr + slot, tl.sum(tl.where(index == slot, 1.0, 0.0))).",
        ),
    ),
    FindIt(
        number="2.8",
        right="index_add_cuda_out index_add_cuda index_add_cuda_ index_add_cuda_impl",
        wanted="The answer is the name of a C++ function, from the dispatch: lines of an entry.",
        around="CUDA dispatch",
        evidence={
            "index_add_cuda_out index_add_cuda index_add_cuda_ index_add_cuda_impl": "Only the "
            "GPU failed, and this is the one part of index_add that the CPU does not share.",
            "index_add_cpu_out index_add_cpu": "The recording clears the CPU's kernel: its first "
            "line is right on every release, with the same int32 index.",
            "index_add_mps_out": "That is the kernel for Apple's GPUs, which came in 2022. The "
            "failure was on NVIDIA's.",
            "index_put index_put_ _index_put_impl_": "index_put raised the error, but it never "
            "promised to take int32. The user called index_add, which did. Which of its kernels "
            "handed the index on?",
            "index_add index_add_ index_add.out": "That is an entry, which every device shares, "
            "and the CPU is right. Follow structured_delegate, and then read under dispatch:.",
            "CUDA": "That is the right dispatch key. Name the function that stands beside it.",
            "Autograd VariableType VariableType.cpp": "Autograd's kernel serves every device, and "
            "the CPU is right. It only records the call, and passes it on.",
            "RegisterCPU.cpp RegisterCUDA.cpp": "That file is generated, and only passes the call "
            "on. The YAML names the function that it is passed to.",
            "deterministic_index_add": "That is our own copy of the detour. Name the function of "
            "PyTorch that held the real one.",
        },
        hints=(
            "The entry names no kernel. Its structured_delegate says which entry does.",
            'Run show.native_functions("index_add.out"), and read the lines under dispatch:.',
            "Each of those lines has a dispatch key and a function. The key for NVIDIA is CUDA.",
        ),
    ),
    FindIt(
        number="2.9",
        edition=4,
        right="index_select",
        wanted="The answer is one Python function of PyTorch, in torch/_decomp or torch/_refs.",
        around="_refs",
        evidence={
            "index_select": "The program never calls it: it is the gradient of index_add. It "
            "accepts an int32 index, and hands that to an operator that does not.",
            "take_along_dim": "That raises the error, but it never promised to take int32. Who "
            "handed it the index?",
            "index_add _index_add index_add_": "The forward pass is right, and that "
            "decomposition runs only there. Which operators does the backward pass call?",
            "embedding embedding_dense_backward embedding_backward": "Take the embedding out of "
            "the program, and the error stays.",
            "gather scatter_add scatter index index_put": "The program still fails without that "
            "step, and the stack at the error has no such function.",
            "backward grad autograd": "The error does come from the backward pass, but aot_eager "
            "runs the same one, and is right. What does the next backend add?",
            "_fn wrapper out_wrapper __torch_dispatch__ maybe_handle_decomp": "That only passes "
            "the call on, for every operator. Look for a function named after one operator.",
            "_refs decompositions decomposition": "The fault is in there. Name the one function.",
        },
        hints=(
            "The first backend that fails adds decompositions. Those are in torch/_decomp and "
            "torch/_refs.",
            "The message names an operator that the program never calls. Search those folders "
            "for it, or read the traceback from its end.",
            "One call of that operator is in the decomposition of another. Stop there, and print "
            "index.dtype.",
        ),
    ),
)
