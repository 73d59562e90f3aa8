"""The functions that PyTorch has registered for each operator.

Run on torch 2.11, 2.13 and 2.16.
"""

import functools
import inspect
from types import CodeType
from typing import Any

import torch

from kitlib.internals.source.tasks import operator_name


@functools.cache
def registered_operators() -> dict[CodeType, set[str]]:
    """The operators that each decomposition and meta function serves."""
    from torch._decomp import global_decomposition_table

    found: dict[CodeType, set[str]] = {}
    for table in global_decomposition_table.values():
        for operator, fn in table.items():
            for code in code_of(fn):
                found.setdefault(code, set()).add(operator_name(operator))
    return found


def meta_kernel_of(operator: Any) -> list[CodeType]:
    """If it is written in Python: its outermost wrapper, and the function inside them all."""
    fn = getattr(operator, "py_kernels", {}).get(torch._C.DispatchKey.Meta)
    return [fn.__code__, *code_of(fn)] if inspect.isfunction(fn) else []


def code_of(fn: Any) -> list[CodeType]:
    """The code under any decorators and partials, if there is any."""
    while (inner := getattr(fn, "__wrapped__", None) or getattr(fn, "func", None)) is not None:
        fn = inner
    code = getattr(fn, "__code__", None)
    return [code] if isinstance(code, CodeType) else []
