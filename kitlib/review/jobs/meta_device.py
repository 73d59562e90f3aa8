"""The route `meta`: eager on meta tensors, held to the CPU's shapes, dtypes and errors."""

import copy

import torch

from kitlib.compare.differences import Comparator
from kitlib.compare.findings import Finding, judge_differences
from kitlib.internals.tensors import tree_map
from kitlib.programs.calls import Call, each_call
from kitlib.programs.files.samples import META
from kitlib.programs.outcomes import Outcome, describe
from kitlib.programs.trees import tensors


def judge_on_meta(call: Call) -> Finding:
    refusal, expected = run_on(call, "cpu")
    error, actual = run_on(call, META)
    if error and type(error) is not type(refusal):
        return Finding("error", describe(error))
    if refusal and not error:
        expected = Outcome(raised=describe(refusal))
    return judge_differences(Comparator().compare(expected, actual))


def run_on(call: Call, device: str) -> tuple[Exception | None, Outcome]:
    """The error, and zeros in the shape and dtype of each result and, afterwards, each input."""
    with each_call(call) as steps, torch.device(device):
        own, error, result = next(steps), None, None
        moved = tree_map(
            lambda x: x.to(device) if torch.is_tensor(x) else x, (own.args, own.kwargs)
        )
        fn = copy.deepcopy(own.fn).to(device) if isinstance(own.fn, torch.nn.Module) else own.fn
        try:
            result = fn(*moved[0], **moved[1])
        except Exception as raised:
            error = raised
    found = tensors(result, "output") | tensors(moved[0], "args") | tensors(moved[1], "kwargs")
    return error, Outcome({at: torch.zeros(x.shape, dtype=x.dtype) for at, x in found.items()})
