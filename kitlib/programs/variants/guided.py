"""Variants that a piece of PyTorch's code asks for: by what a condition speaks of, or by a set."""

import ast
import re
from collections.abc import Iterator, Sequence

import torch

from kitlib.programs.files.samples import Sample
from kitlib.programs.variants import code_variants, data_variants, selection
from kitlib.programs.variants.annotated import Annotated
from kitlib.programs.variants.data_variants import Variant

# The kinds of variant that may turn a condition, by the words in it.
_LIKELY_KINDS = {
    r"size|shape|numel|\blen\b": ("size", "rank"),
    r"dim|rank": ("rank", "argument"),
    r"stride|contiguous|layout|view|format": ("layout", "surrounding"),
    r"dtype|float|int|bool|complex": ("dtype", "mixed dtype"),
    r"isinstance|number|scalar|type\b": ("number", "python"),
    r"grad|sym|dynamic|static": ("mode",),
    r"user|output|input": ("surrounding",),
}
_OTHERWISE = ("argument", "form", "python", "method", "value")
_LONGEST_DIM = 4096  # that a number in a condition may ask for


def towards(sample: Sample, condition: str) -> Iterator[Sample]:
    """Variants of the sample, with those first that may make the condition come out otherwise."""
    case, words = selection.annotated(sample), _words(condition)
    named = [selection.varied(sample, *each) for each in _with_its_constants(case, condition)]
    kinds = [
        kind
        for pattern, likely in _LIKELY_KINDS.items()
        if re.search(pattern, condition.lower())
        for kind in likely
    ]
    kinds = list(dict.fromkeys([*(kinds or _OTHERWISE), "argument"]))
    others = list(selection.in_turns(selection.one_step(sample, kinds)))
    # Such as "keepdim=True in sum" for a condition on `keepdim`.
    on_topic = [
        each
        for family in selection.one_step(sample, ["argument", "method"])
        for each in family
        if words & _words(each.changes[-1])
    ]
    return selection.in_turns([named, on_topic, others])


def with_other_members(sample: Sample, sets: Sequence[Sequence[str]]) -> Iterator[Sample]:
    """Where the case names one member of a set, such as an operator, it names each other one."""
    case = selection.annotated(sample)
    for members in sets:
        dtypes = [each for each in members if _is_a_dtype(each)]
        for variant in data_variants.dtypes(case, dtypes):
            yield selection.varied(sample, "dtype", variant)
        for node in case.code + case.setup:
            for old in (each for each in members if each == _word_of(node)):
                start, _, end = case.text(node).rpartition(old)
                for new in members:
                    source = case.edited({node: start + new + end})
                    yield selection.varied(
                        sample, "member", Variant(new, f"{new} for {old}", source)
                    )


def _with_its_constants(case: Annotated, condition: str) -> Iterator[tuple[str, Variant]]:
    """The dtypes that it names, and sizes and arguments on each side of its numbers."""
    for node in ast.walk(ast.parse(f"({condition})", mode="eval")):
        if isinstance(node, ast.Attribute):
            if _is_a_dtype(node.attr):
                yield from (("dtype", each) for each in data_variants.dtypes(case, [node.attr]))
        elif isinstance(node, ast.Compare):
            numbers = [x.value for x in (node.left, *node.comparators) if _is_a_limit(x)]  # type: ignore[attr-defined]
            for number in (each + step for each in numbers for step in (1, 0, -1)):
                if isinstance(number, int) and number <= _LONGEST_DIM:
                    yield from (("size", each) for each in data_variants.of_length(case, number))
                yield from (("argument", each) for each in code_variants.with_number(case, number))


def _is_a_dtype(name: str) -> bool:
    return isinstance(vars(torch).get(name), torch.dtype)


def _is_a_limit(node: ast.expr) -> bool:
    """The usual variants already have sizes and arguments of 0, 1 and 2."""
    return isinstance(node, ast.Constant) and type(node.value) in (int, float) and node.value > 2  # type: ignore[operator]


def _word_of(node: ast.AST) -> object:
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Constant):
        return node.value
    return node.id if isinstance(node, ast.Name) else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z_]{3,}", text.lower())) - {"for", "not", "self", "torch", "none"}
