"""Exercises of 03_mask_load."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import fx

from kitlib.bugs import lanes, mask_load
from kitlib.workshop.exercises.checks.examples import agrees_with
from kitlib.workshop.exercises.feedback import Wrong, require_same
from kitlib.workshop.exercises.kinds import FindIt, Predict, WriteTheFix, WriteTheTest
from kitlib.workshop.exercises.learner_code import asking, call

_BYTES = torch.tensor([0, 0, 0, 0, 1, 1, 2, 3, 127, 128, 200, 255], dtype=torch.uint8)


def _inputs() -> list[lanes.Inputs]:
    """Smallest first: every length up to four vectors, then every byte in a vector and a tail."""
    random = torch.Generator().manual_seed(0)

    def some_bytes(n: int) -> torch.Tensor:
        return _BYTES[torch.randint(len(_BYTES), (n,), generator=random)]

    def floats(n: int) -> torch.Tensor:
        return torch.randint(-20, 20, (n,), generator=random) / 2 + 0.25

    lengths = [n for n in range(1, 34) for _ in range(8 if n < 10 else 2)] + [0, 67, 1003]
    every = torch.arange(256).byte()
    pairs = [(some_bytes(n), some_bytes(n)) for n in lengths] + [(every, every.flip(0))]
    pairs += zip(every.split(7), every.flip(0).split(7), strict=True)
    return [(a, b, floats(len(a))) for a, b in pairs]


def check_kernel(source: str) -> str:
    if not isinstance(source, str):
        raise Wrong("The answer is C++ source, as a string.")
    if re.fullmatch(r"[^{]*\{\s*\}\s*", re.sub("//.*", "", source)):
        raise NotImplementedError
    inputs = _inputs()
    results, fault = lanes.watch_each(source, inputs)
    for (a, b, x), (yours, by_vector) in zip(inputs, results, strict=False):
        situation, expected = f"With n = {len(x)}:", torch.where(a != 0, x * b, x)
        if yours.isinf().any():
            situation += "\n(inf marks an element that your kernel never wrote.)"
        require_same(situation, expected, yours, a=a, b=b, x=x)
        situation += "\nYour vector loop stores wrong values. Your scalar loop then covers them up."
        require_same(situation, expected, by_vector.where(~by_vector.isinf(), yours), a=a, b=b, x=x)
    if fault:
        n = len(inputs[min(len(results), len(inputs) - 1)][2])
        message = f"With n = {n}, your kernel {fault}."
        if fault.startswith("ran for"):
            message += " Does a loop never end?"
        raise Wrong(message)
    message = f"Your kernel matches torch on {len(inputs)} inputs, and stays inside its arrays."
    if all(stored.by_vector.isinf().all() for stored in results):
        message += " It uses no vector, though: that is safe, and slow. Try the vector loop too."
    return message


_STAND_IN = "This is from a stand-in for 2.0.0: today's Inductor, with a pass that loads masks."
_where = torch.where
# a and b are uint8, p and q are bool, and x is float. The value says whether a or p is only a mask.
_PROGRAMS: dict[str, tuple[Callable[..., torch.Tensor], bool]] = {
    "where(a > b, x, -x)": (lambda a, b, p, q, x: _where(a > b, x, -x), False),
    "where(p, x, -x)": (lambda a, b, p, q, x: _where(p, x, -x), True),
    "where(a.bool(), x, -x)": (lambda a, b, p, q, x: _where(a.bool(), x, -x), True),
    "where(p == q, x, -x)": (lambda a, b, p, q, x: _where(p == q, x, -x), False),
    "x * a": (lambda a, b, p, q, x: x * a, False),
    "x + a.bool()": (lambda a, b, p, q, x: x + a.bool(), False),
    # The user that needs the number comes last, first, and between two that do not.
    "where(p, x, -x) + p": (lambda a, b, p, q, x: _where(p, x, -x) + p, False),
    "x * p + where(p, x, -x)": (lambda a, b, p, q, x: x * p + _where(p, x, -x), False),
    "where(p, x, -x) + p + where(p, x + 1, x)": (
        lambda a, b, p, q, x: _where(p, x, -x) + p + _where(p, x + 1, x),
        False,
    ),
    "where(a.bool(), x, -x) + a": (lambda a, b, p, q, x: _where(a.bool(), x, -x) + a, False),
    "m = a.bool(); where(m, x, -x) + m": (
        lambda a, b, p, q, x: _where(m := a.bool(), x, -x) + m,
        False,
    ),
    "m = a.bool(); x * m + where(m, x, -x)": (
        lambda a, b, p, q, x: x * (m := a.bool()) + _where(m, x, -x),
        False,
    ),
    "where(p, x, -x) * where(p, x + 1, x)": (
        lambda a, b, p, q, x: _where(p, x, -x) * _where(p, x + 1, x),
        True,
    ),
    "x * where(x > 2, a, b)": (lambda a, b, p, q, x: x * _where(x > 2, a, b), False),
    "x * where(p, p, x > 2)": (lambda a, b, p, q, x: x * _where(p, p, x > 2), False),
    "x * where(x > 2, a.bool(), x < 2)": (
        lambda a, b, p, q, x: x * _where(x > 2, a.bool(), x < 2),
        False,
    ),
    "x * where(x > 2, x > 3, p)": (lambda a, b, p, q, x: x * _where(x > 2, x > 3, p), False),
    "where(x > 2, a.float(), x)": (lambda a, b, p, q, x: _where(x > 2, a.float(), x), False),
    # Any cast but one to bool computes with the mask's bits, which are a NaN.
    "where(a.to(torch.int8).bool(), x, -x)": (
        lambda a, b, p, q, x: _where(a.to(torch.int8).bool(), x, -x),
        False,
    ),
    "x * ~p + p": (lambda a, b, p, q, x: x * ~p + p, False),
    "a.clone()": (lambda a, b, p, q, x: a.clone(), False),
}


def check_in_inductor(is_mask: Callable[[fx.Node], bool]) -> str:
    """All the programs go into one function, each with its own inputs, for one compile."""

    def everything(inputs: list[dict[str, torch.Tensor]]) -> list[torch.Tensor]:
        pairs = zip(_PROGRAMS.values(), inputs, strict=True)
        return [program(**own) for (program, _), own in pairs]

    # A length of its own tells which program a buffer belongs to, and keeps the loops apart.
    inputs = [_operands(6 + place) for place in range(len(_PROGRAMS))]
    said_yes: dict[int, bool] = {}

    def ask(load: fx.Node) -> bool:
        length = mask_load.length_of(load)
        situation = f"{_STAND_IN}\nOn a load in {list(_PROGRAMS)[length - 6]}:"
        said_yes[length] = bool(call(situation, is_mask, load))
        return said_yes[length]

    with asking(), mask_load.loading_masks(ask):
        results = torch.compile(everything, fullgraph=True)(inputs)
    for (title, (program, plain)), own, yours in zip(
        _PROGRAMS.items(), inputs, results, strict=True
    ):
        used = {name: value[:6] for name, value in own.items() if re.search(rf"\b{name}\b", title)}
        situation = f"{_STAND_IN}\nYour rule had a number loaded as a mask in {title}:"
        require_same(situation, program(**own)[:6], yours[:6], **used)
        if plain and not said_yes[len(yours)]:
            raise Wrong(
                f"{_STAND_IN}\nYour rule is safe, but refuses the plain mask in {title}. In 2.0.0 "
                "that loop would stay scalar, and slow."
            )
    return (
        f"{_STAND_IN}\nWith your rule, {len(results)} compiled programs are right, and the plain "
        "masks are loaded as masks."
    )


def _operands(n: int) -> dict[str, torch.Tensor]:
    def repeated(*values: int) -> torch.Tensor:
        return torch.tensor(values * n)[:n]

    return {
        "a": repeated(0, 1, 5, 200, 7, 0).byte(),
        "b": repeated(3).byte(),
        "p": repeated(0, 1, 1, 0, 1, 0).bool(),
        "q": repeated(1, 1, 0, 0).bool(),
        "x": torch.arange(1.0, n + 1),
    }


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


def _picks() -> Iterator[tuple[torch.Tensor, ...]]:
    for n in (6, 19, 1):
        operands = _operands(n)
        yield operands["a"], operands["b"], operands["x"]
    yield torch.tensor([3, 9, 2]).byte(), torch.tensor([3, 10, 1]).byte(), -torch.ones(3) / 2


EXERCISES = (
    WriteTheFix(
        number="3.0",
        marked=False,
        answer="pick_by_hand",
        checker=agrees_with(mask_load.pick, _picks),
        hints=(
            "Loop over i in range(len(x)), and decide for one element at a time.",
            "Where a[i] equals b[i], it is not greater.",
            "Return [x[i] if a[i] > b[i] else -x[i] for i in range(len(x))].",
        ),
    ),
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
            "In a vector, what do the bytes 7 and 3 become? Read those bits as floats.",
            "All bits set is a NaN, and every > with a NaN is false.",
            "19 = 8 + 8 + 3, and only whole vectors have masks.",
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
    WriteTheFix(
        number="3.4",
        answer="is_mask",
        edition=2,
        checker=check_in_inductor,
        hints=(
            "Go through node.users. One user that needs the number is enough to say False.",
            "A where is fine if the node is its condition, args[1], and is not among its values, "
            "args[2:]. A cast to bool is fine if its own result is only a mask, so call is_mask "
            "on that user. Any other user is not.",
            'For each user, one of these must hold: user.target == "where" and node not in '
            'user.args[2:]; or user.target == "to_dtype" and user.args[2] == torch.bool and '
            "is_mask(user).",
        ),
    ),
    FindIt(
        number="3.5",
        right="CppVecKernel.load",
        wanted="The answer is one of the methods that the search found, with its class.",
        around="CppVecKernel inductor cpp",
        evidence={
            "CppVecKernel.load": "It wrote flag_to_float, the one step of the vector loop that "
            "has no twin in the tail. After that step, a and b are masks and not numbers.",
            "flag_to_float": "That is the right line of the C++. But it does what it is for, "
            "which is to make a mask. Which Python method chose to write it here?",
            "load CppKernel.load": "Two classes have a load. CppKernel's wrote the tail, which is "
            "right. Name the other, with its class.",
            "CppVecKernelChecker.is_mask is_mask": "That is the fix, which we switched off. It "
            "did not exist when the bug did. Which method wrote the line that it guards?",
            "sigmoid sign masked": "The search finds that method, but pick has no such step, so "
            "it wrote none of this kernel.",
            "CppVecOverrides.where where blendv": "The choice is made "
            "rightly: each wrong value is a clean -x, so it was given a mask that said no. Look "
            "at what that mask was computed from.",
            "CppVecOverrides.gt gt": "Both loops compute tmp0 > tmp1, and the tail is right. So "
            "compare what tmp0 and tmp1 hold in each.",
            "CppVecOverrides.neg neg": "Wherever -x is chosen, its value is right. The fault is "
            "in choosing it.",
            "CppVecKernel.store store": "Each value is in its own place, and is either x or -x. A "
            "bad store would have moved them, or left rubbish.",
            "loadu": "x is read by loadu too, and arrives whole. Something happens to a and b "
            "before their loadu.",
            "CppVecKernel CppVecOverrides inductor": "That has many methods. Name one of them.",
        },
        hints=(
            "The tail is right, so use it as the model. Pair off the lines of the two loops.",
            "Follow tmp0 back from tmp0 > tmp1. In the tail it is a byte of a. What is it in the "
            "vector loop?",
            "The bytes go through flag_to_float. The search says which method writes that.",
        ),
    ),
    FindIt(
        number="3.6",
        edition=4,
        right="_get_vec_load_line",
        wanted="The answer is one method in torch/_inductor/codegen/cpp.py.",
        around="CppVecKernel inductor cpp",
        evidence={
            "_get_vec_load_line": "It loads each byte, and then makes a mask of it. From there "
            "on, every byte that was not 0 is 1.",
            "load": "You are close. That returns the wrong line, but another method wrote it.",
            "_load_or_store_non_contiguous": "These tensors are contiguous. Stop in that method, "
            "and you will see that it never runs.",
            "_get_mask_type _get_mask_cast VecMask": "That only spells the type of a mask, and "
            "does it rightly. Who asked for a mask?",
            "get_to_dtype_expr to_dtype convert": "That can write such a line, but only for a "
            "cast to or from bool, and the program has none. Stop there, and print the dtypes.",
            "maximum minimum where blendv gt mul": "That step does what the program says. Its "
            "inputs are already wrong, so follow them back to their first line.",
            "store _get_store_line": "The values are wrong before they are stored.",
            "CppVecKernel CppVecOverrides inductor cpp": "That has many methods. Name one of them.",
        },
        hints=(
            "Only Inductor is wrong, so read the C++ that it writes: that log is output_code.",
            "Pair each line of the loop with a step of the program. One line does something "
            "that no step asked for. Search the generator for a piece of it.",
            "Several methods can write `::from<`. Stop in each, and see which of them runs.",
        ),
    ),
)
