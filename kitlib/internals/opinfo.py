"""What PyTorch knows of its own operators: their parameters, and the samples of its test suite.

Run on torch 2.13.
"""

import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

import torch

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def parameters(name: str) -> dict[str, tuple[str, Any]]:
    """The type and default of each parameter, over all overloads of the ATen operator, if any."""
    packet = getattr(torch.ops.aten, name, None)
    found: dict[str, tuple[str, Any]] = {}
    for overload in packet.overloads() if hasattr(packet, "overloads") else ():  # type: ignore[union-attr]
        for each in getattr(packet, overload)._schema.arguments[1:]:
            if not each.is_out:
                found.setdefault(each.name, (str(each.real_type), each.default_value))
    return found


@functools.cache
def in_place_views() -> list[str]:
    """The methods of a tensor that change its shape or strides in place, and touch no element."""
    found = []
    # Those that resize a tensor or set its storage may leave it with memory that nobody wrote.
    for name in filter(re.compile(r"(?!resize|set_)[a-z]\w*_$").match, dir(torch.Tensor)):
        operator = getattr(getattr(torch.ops.aten, name, None), "default", None)
        if operator and torch.Tag.inplace_view in operator.tags:
            found.append(name)
    return found


def samples(
    operator: str, dtypes: Collection[torch.dtype]
) -> Iterator[tuple[str, list[Arguments]]]:
    """For each entry of this operator and each dtype, its name under `torch` and its samples."""
    from torch.testing._internal.common_methods_invocations import op_db

    for entry in op_db:
        names = [entry.name, entry.aten_name, *(alias.name for alias in entry.aliases)]
        if operator in (str(name).rpartition(".")[2] for name in names):
            for dtype in dtypes:
                if entry.supports_dtype(dtype, "cpu"):
                    torch.manual_seed(0)
                    made = entry.sample_inputs("cpu", dtype)
                    yield entry.name, [((x.input, *x.args), x.kwargs) for x in made]
