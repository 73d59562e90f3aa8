"""Exercises of 03_mask_load."""

import re
from functools import partial

import torch

from kitlib.bugs import lanes
from kitlib.workshop.exercises.kinds import Predict, WriteTheFix, WriteTheTest, Wrong, require_same

_BYTES = torch.tensor([0, 0, 0, 1, 1, 2, 3, 128, 200, 255], dtype=torch.uint8)


def _inputs() -> list[lanes.Inputs]:
    """Smallest first, around each multiple of the vector's width."""
    random = torch.Generator().manual_seed(0)

    def some_bytes(n: int) -> torch.Tensor:
        return _BYTES[torch.randint(len(_BYTES), (n,), generator=random)]

    return [
        (some_bytes(n), some_bytes(n), torch.randint(1, 10, (n,), generator=random).float())
        for n in (0, 1, 2, 7, 8, 9, 15, 16, 17, 24, 67)
        for _ in range(8 if n else 1)
    ]


def check_kernel(source: str) -> str:
    if not isinstance(source, str):
        raise Wrong("The answer is C++ source, as a string.")
    if re.fullmatch(r"[^{]*\{\s*\}\s*", re.sub("//.*", "", source)):
        raise NotImplementedError
    inputs = _inputs()
    try:
        results, fault = lanes.run_each(source, inputs)
    except lanes.CompileError as error:
        raise Wrong(str(error)) from None
    for (a, b, x), yours in zip(inputs, results, strict=False):
        situation = f"With n = {len(x)}:"
        if yours.isinf().any():
            situation += "\n(inf marks an element that your kernel never wrote.)"
        require_same(situation, torch.where(a != 0, x * b, x), yours, a=a, b=b, x=x)
    if fault:
        n = len(inputs[min(len(results), len(inputs) - 1)][2])
        why = " Reading or writing past the end of an array does that." * ("Segmentation" in fault)
        raise Wrong(f"With n = {n}, your kernel {fault}.{why}")
    return f"Your kernel matches torch on {len(inputs)} inputs, and stays inside its arrays."


def _pick(fault: str | None, a: torch.Tensor, b: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """where(a > b, x, -x) as a loop of eight lanes and a tail would compute it."""
    in_vector = (torch.arange(x.numel()) < x.numel() // 8 * 8).reshape(x.shape)
    in_lanes = {
        "mask": torch.zeros_like(a, dtype=torch.bool),
        "bool": a.bool() > b.bool(),
        "signed": a.to(torch.int8) > b.to(torch.int8),
        "ties": a >= b,
    }.get(fault or "", a > b)
    result = torch.where(torch.where(in_vector, in_lanes, a > b), x, -x)
    return result * in_vector if fault == "tail" else result


EXERCISES = (
    Predict(
        number="3.1",
        right="c",
        explanations={
            "a": "That would be so if a and b were only masks. But a > b needs their values.",
            "b": "Close, but 19 is not a multiple of 8. How are the last three computed?",
            "c": "Each non-zero byte becomes a NaN, and NaN > NaN is false: two vectors of -x. "
            "The scalar tail never makes a mask, so it is right.",
            "d": "The NaNs exist, but only in the comparison. where copies from x or -x.",
        },
        hints=(
            "What does the load make of the bytes 7 and 3? Read those bits as floats.",
            "All bits set is a NaN, and every > with a NaN is false.",
            "19 = 8 + 8 + 3, and only whole vectors use the faulty load.",
        ),
    ),
    WriteTheFix(
        number="3.2",
        answer="SCALE_KERNEL",
        checker=check_kernel,
        hints=(
            "Ask of a and of b: does the formula need its value, or only whether it is zero?",
            "a only selects, so it is a mask. b is multiplied, so it is a number. A vector may "
            "be loaded only while i + 8 <= n, and a scalar loop does the rest.",
            "In the vector loop: store(out + i, blend(load_as_mask(a + i), "
            "load(x + i) * load_as_number(b + i), load(x + i)));",
        ),
    ),
    WriteTheTest(
        number="3.3",
        answer="test_pick",
        fixed=partial(_pick, None),
        faults={
            "loads the bytes of a whole vector as masks (the original bug)": partial(_pick, "mask"),
            "loads every non-zero byte of a vector as 1": partial(_pick, "bool"),
            "loads the bytes of a vector as signed numbers": partial(_pick, "signed"),
            "gets a == b wrong in a vector": partial(_pick, "ties"),
            "forgets the scalar tail": partial(_pick, "tail"),
        },
        hints=(
            "A test with fewer than 8 elements never enters the vector loop.",
            "Use a length that leaves a tail. In the vectors you need bytes above 127, and ties.",
            "Try a = torch.tensor([200, 5, 3] * 7).byte(), b all 3 and x all 1.0, and compare "
            "with torch.where(a > b, x, -x).",
        ),
    ),
)
