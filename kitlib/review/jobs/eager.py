"""Load a sample, and see what eager does with it."""

import hashlib
import sys
from typing import Any

import torch

from kitlib.compare.arguments import configured
from kitlib.compare.operators import operators_run
from kitlib.compare.reference import Reference
from kitlib.internals.tensors import tree_leaves, tree_map
from kitlib.paths import digest
from kitlib.programs.calls import Call
from kitlib.programs.files import cases
from kitlib.programs.files.samples import Sample


def loaded(sample: Sample) -> Call:
    """The call that a sample asks for. It may import the modules beside its file."""
    if sample.folder and sample.folder not in sys.path:
        sys.path.append(sample.folder)
    name = f"<case {digest(sample.source)[:8]}>"
    call = cases.evaluate(sample.source, f"{sample.folder}/{name}").call
    return configured(call, None, thorough=False, own_backend=False)


def in_eager(sample: Sample) -> tuple[str | None, str]:
    """The error that eager raises, if any, and a digest of the work that it does."""
    reference = Reference(loaded(sample))
    errors = (each.raised for each in reference.eager.calls if each.raised)
    operators = operators_run(reference.call, _outline)
    work = operators, reference.call.arguments(), reference.eager.aliases
    return next(errors, None), digest(tree_map(contents, work))


def _outline(function: Any, args: Any, kwargs: Any) -> tuple[str, str, list[str]]:
    """An operator with its arguments, but for their elements."""
    leaves = tree_leaves((args, kwargs))
    layouts = [(x.dtype, x.shape) if isinstance(x, torch.Tensor) else x for x in leaves]
    return str(function), str(layouts), sorted(kwargs)


def contents(value: Any) -> str:
    """A short text that is the same for two values only if they are, bit for bit."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_meta:
        return repr(value)
    flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().reshape(-1))
    data = hashlib.sha256(flat.view(torch.uint8).numpy().tobytes()).hexdigest()
    return f"{value.dtype} {value.shape} {value.stride()} {data}"
