"""What a release runs during a bisection. The host judges the outcomes that it writes."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from .calls import Call
from .compilers import always_compiling, compiler, eagers_random_numbers
from .exchange import pack
from .exports import export, flat_inputs, run_exported
from .noise import shaken
from .outcomes import Outcome, describe, has_gradients, observe, outputs_of

CASE = "bisected_case"
MODEL = "model.onnx"
OUTCOMES = "outcomes.npz"
_SEEDS = range(16)


def main(route: str) -> None:
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path.cwd()))
    Path(OUTCOMES).write_bytes(pack(_trial(route)))


def call_in(case: ModuleType) -> Call:
    """What a case file asks for."""
    calls = getattr(case, "calls", None)
    has_calls = callable(calls) or (isinstance(calls, (list, tuple)) and calls)
    call = Call.in_order(case.fn, calls) if has_calls else Call.of(case.fn, case.inputs())
    asked: dict[str, Any] = dict.fromkeys(getattr(case, "COMPARE", ()), True)
    return dataclasses.replace(call, options=dict(getattr(case, "OPTIONS", {})), **asked)


def _trial(route: str) -> dict[str, Any]:
    torch.manual_seed(0)
    try:
        case = importlib.import_module(CASE)
        call = call_in(case)
        expected = outputs_of(case.expected()) if hasattr(case, "expected") else None
    except Exception as error:
        return {"unloadable": describe(error)}
    is_compiled = route not in ("eager", "export") and not route.startswith("onnx")
    eager = observe(call)
    if is_compiled and not call.gradients:
        with_gradients = observe(call.with_own_gradients())
        if has_gradients(with_gradients.calls):
            call, eager = call.with_own_gradients(), with_gradients
    shakes = (functools.partial(shaken, generator=torch.Generator().manual_seed(n)) for n in _SEEDS)
    found = {
        "expected": expected,
        "eager": eager.to_data(),
        # An ONNX model has random numbers of its own, so the seed must make no difference.
        "again": observe(call, seed=int(route == "eager" or route.startswith("onnx"))).to_data(),
        "exact": observe(call, convert=torch.Tensor.double).to_data(),
        "shaken": [observe(call, convert=shake).to_data() for shake in shakes],
    }
    if route.startswith("onnx"):
        try:
            export(call, eager, MODEL, dynamo=route == "onnx-dynamo")
            found["feeds"] = flat_inputs(call)
        except Exception as error:
            found["actual"] = Outcome(raised=describe(error)).to_data()
    elif route == "export":
        found["actual"] = run_exported(call, eager).to_data()
    elif is_compiled:
        # Every other route of the ladder has its backend's name.
        compile_fn = compiler("eager" if route == "dynamo" else route, call.options)
        try:
            compile_fn(lambda: None)
        except Exception as error:
            return {"unloadable": f"its torch.compile rejects OPTIONS: {describe(error)}"}
        with always_compiling(), eagers_random_numbers():
            found["actual"] = observe(call, compile_fn).to_data()
    return found
