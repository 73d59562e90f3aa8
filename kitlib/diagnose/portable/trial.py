"""What a release runs during a bisection. The host judges the outcomes that it writes."""

from __future__ import annotations

import functools
import importlib
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

from .calls import Call
from .exchange import pack
from .exporting import export, flat_inputs
from .outcomes import Outcome, describe, observe, outputs_of

CASE = "bisected_case"
MODEL = "model.onnx"
OUTCOMES = "outcomes.npz"


def main(route: str) -> None:
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path.cwd()))
    Path(OUTCOMES).write_bytes(pack(_trial(route)))


def _trial(route: str) -> dict[str, Any]:
    torch.manual_seed(0)
    try:
        case = importlib.import_module(CASE)
        call = Call.of(case.fn, case.inputs())
        expected = outputs_of(case.expected()) if hasattr(case, "expected") else None
    except Exception as error:
        return {"unloadable": describe(error)}
    eager = observe(call)
    found = {
        "expected": expected,
        "eager": vars(eager),
        "again": vars(observe(call)),
        "exact": vars(observe(call, convert=torch.Tensor.double)),
    }
    if route.startswith("onnx"):
        try:
            export(call, eager, MODEL, dynamo=route == "onnx-dynamo")
            found["feeds"] = flat_inputs(call)
        except Exception as error:
            found["actual"] = vars(Outcome(raised=describe(error)))
    elif route != "eager":
        found["actual"] = vars(observe(call, functools.partial(torch.compile, backend=route)))
    return found
