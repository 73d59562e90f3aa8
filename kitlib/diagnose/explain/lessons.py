"""Find the lessons whose family a failure may belong to."""

from collections.abc import Collection
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kitlib.catalog import BUGS, Bug
from kitlib.compare.operators import operators_run
from kitlib.internals.tensors import tree_leaves
from kitlib.programs.calls import Call


def related(
    call: Call, *, exported: bool, stage: str = "", among: Collection[str] = ()
) -> tuple[Bug, ...]:
    """The lessons on operators that the call runs, or on those `among` them that are blamed."""
    used = _operators(call)
    blamed = {name.rpartition(".")[2].strip("_") for name in among}
    used = {each for each in used if each[0] in blamed} or used
    families: set[Bug] = set()
    for operator, on_mask in sorted(used):
        owners = [
            bug
            for bug in BUGS
            if operator in bug.operators
            and (on_mask or not bug.only_on_masks)
            and (exported or bug.layer != "export")
        ]
        families.update([bug for bug in owners if bug.layer == "export"] or owners)
    present = [bug for bug in BUGS if bug in families]
    by_layer = [bug for bug in present if bug.layer == "graph passes" and "pattern" in stage]
    return tuple(by_layer or present)


def _operators(call: Call) -> set[tuple[str, bool]]:
    """Each ATen operator that eager runs, and whether it was given a bool or uint8 tensor."""
    used = set()

    def describe(operator: Any, args: Any, kwargs: Any) -> tuple[str, bool]:
        dtypes = {x.dtype for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)}
        name = operator.__name__.partition(".")[0].strip("_")
        return name, bool(dtypes & {torch.bool, torch.uint8})

    class BoolSubscripts(TorchFunctionMode):
        """Eager runs `x[True] = v` as a plain copy, but a tracer sees an index_put."""

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func is torch.Tensor.__setitem__ and bool in map(type, tree_leaves(args[1])):
                used.add(("index_put", True))
            return func(*args, **(kwargs or {}))

    with BoolSubscripts():
        used.update(operators_run(call, describe))
    return used
