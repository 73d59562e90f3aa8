"""The inputs that PyTorch's own tests give an operator, written as case files."""

import operator
from collections.abc import Iterator
from typing import Any

import torch

from kitlib.compare.quiet import quietly
from kitlib.internals import opinfo
from kitlib.internals.tensors import tree_leaves
from kitlib.passes.core import printing
from kitlib.programs.files.samples import Sample
from kitlib.programs.variants import selection
from kitlib.review.jobs.eager import loaded

_MOST_LITERALS = 130  # in a sample of OpInfo's


def from_opinfo(like: Sample, names: list[str], most: int) -> Iterator[list[Sample]]:
    """A spread of the samples that PyTorch's own tests have for these operators."""
    with quietly():
        own = [each.dtype for each in loaded(like).arguments().values()][:1]
        dtypes = list(dict.fromkeys([*own, torch.float32, torch.int64]))
        groups = []
        for name, listed in (entry for each in names for entry in opinfo.samples(each, dtypes)):
            sources = [text for given in listed if (text := _as_case(name, *given))]
            spread = [*sources[len(sources) // 2 :: 2], *sources[: len(sources) // 2 : 2]]
            origin = (f"OpInfo's sample of {name}",)
            groups.append([Sample(text, like.route, origin) for text in spread])
    yield list(selection.in_turns(groups))[:most]


def _as_case(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    given = list(dict.fromkeys(x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)))
    if not given or sum(x.numel() for x in given) > _MOST_LITERALS:
        return None
    if any(x.layout != torch.strided for x in given):
        return None
    try:
        operator.attrgetter(name)(torch)
    except AttributeError:
        name = f"Tensor.{name}"
    names = {tensor: f"x{at}" for at, tensor in enumerate(given)}
    call = printing.call(f"torch.{name}", args, kwargs, names)
    made = [f"{names[x]} = {printing.tensor_literal(x)}" for x in given]
    fn = printing.definition("fn", list(names.values()), [f"return {call}"])
    inputs = printing.definition("inputs", [], [*made, f"return [{', '.join(names.values())}]"])
    return f"import torch\n\n\n{fn}\n\n\n{inputs}\n"
