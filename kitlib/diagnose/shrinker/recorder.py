"""Record the PyTorch calls that one eager run makes, as the model spelled them."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode, resolve_name

from kitlib.diagnose.shrinker import origins
from kitlib.diagnose.shrinker.merged_calls import merged
from kitlib.diagnose.shrinker.program import Name, Program, Step, Value, contents, rewrite
from kitlib.internals.tensors import write_count
from kitlib.programs.calls import Call, each_call, whole_buffer
from kitlib.programs.devices import autocast_on
from kitlib.programs.trees import tensors

_NAMESPACES = {"torch.Tensor": torch.Tensor, "torch": torch, "F": torch.nn.functional}
_WRITABLE = (
    *(torch.Tensor, bool, int, float, complex, str, type(None), type(...)),
    *(np.integer, np.floating, torch.dtype, torch.device, torch.layout, torch.memory_format),
)
# Once a later write is cut out, uninitialised memory would pass for a wrong value.
_INITIALISED = {
    "torch.empty": "torch.zeros",
    "torch.empty_like": "torch.zeros_like",
    "torch.Tensor.new_empty": "torch.Tensor.new_zeros",
}


def record(call: Call) -> tuple[Program, dict[str, str]]:
    """The program, and its name for each path of an output or input in the last call.

    If eager raises, the step that raised is the program's last.
    """
    with each_call(call) as steps, torch.compiler.set_stance("force_eager"):
        recordings = [_record_one(step) for step in steps]
    return merged([program for program, _ in recordings]), recordings[-1][1]


def _record_one(call: Call) -> tuple[Program, dict[str, str]]:
    modules = {id(module): name for name, module in reversed(list(origins.submodules(call)))}
    recorder = _Recorder(functools.partial(origins.of_caller, modules, sys._getframe()))
    given = call.inputs()
    recorder.note_inputs(list(given.values()))
    result = None
    with contextlib.suppress(Exception), recorder:
        result = call.fn(*call.args, **call.kwargs)
    names = {path: recorder.name(x).text for path, x in tensors(result, "output").items()}
    outputs = tuple(dict.fromkeys(names.values()))
    if result is None and recorder.failed:
        # Its result is returned, or a compiler would be right to drop the call.
        outputs = () if recorder.failed.function.endswith("__setitem__") else ("rejected",)
        recorder.steps.append(replace(recorder.failed, results=outputs))
    program = Program(
        tuple(recorder.steps),
        outputs,
        recorder.values,
        options=call.options,
        autocast=autocast_on(value.tensor for value in recorder.values.values()),
        strides=call.strides,
        signs=call.signs,
    )
    return program, names | {path: recorder.name(x).text for path, x in given.items()}


class _Recorder(TorchFunctionMode):
    def __init__(self, origin: Callable[[], origins.Origin]) -> None:
        super().__init__()
        self._origin, self._count = origin, itertools.count()
        self.steps: list[Step] = []
        self.values: dict[str, Value] = {}
        self.failed: Step | None = None
        self._names: dict[int, str] = {}
        self._alive: list[torch.Tensor] = []  # so that no id is used twice

    def note_inputs(self, inputs: list[torch.Tensor]) -> None:
        """Keep the strides and shared memory of inputs that have any to speak of."""
        groups: dict[tuple[int, torch.dtype], dict[str, torch.Tensor]] = {}
        for tensor in inputs:
            name = self.name(tensor).text
            trainable = tensor.requires_grad and torch.is_grad_enabled()
            self.values[name] = replace(self.values[name], requires_grad=trainable)
            if tensor.layout == torch.strided and tensor.numel():
                key = (tensor.untyped_storage().data_ptr(), tensor.dtype)
                groups.setdefault(key, {})[name] = tensor
        for group in groups.values():
            if len(group) > 1 or any(
                x.storage_offset() or not x.is_contiguous() for x in group.values()
            ):
                buffer = self._define(whole_buffer(list(group.values())), f"under_{min(group)}")
                for name, x in group.items():
                    geometry = (tuple(x.shape), x.stride(), x.storage_offset())
                    self.values[name] = replace(self.values[name], view_of=(buffer, geometry))

    def name(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value.item() if isinstance(value, np.generic) else value
        return Name(self._names.get(id(value)) or self._define(value))

    def _define(self, tensor: torch.Tensor, name: str = "") -> str:
        name = self._names[id(tensor)] = name or f"v{next(self._count)}"
        dense = tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense()
        self.values[name] = Value(dense.clone(memory_format=torch.contiguous_format))
        self._alive.append(tensor)
        return name

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        function, given = _public_name(func), contents((args, kwargs))
        if not function or not all(isinstance(value, _WRITABLE) for value in given):
            return func(*args, **kwargs)  # a script cannot say this: its results become inputs
        step = Step(function, rewrite(args, self.name), rewrite(kwargs, self.name))
        step = replace(step, origin=self._origin())
        operands = [value for value in given if isinstance(value, torch.Tensor)]
        writes_before = list(map(write_count, operands))
        self.failed = replace(step, writes=True)  # so that it is not taken for dead code
        result = func(*args, **kwargs)
        self.failed = None
        writes = writes_before != list(map(write_count, operands))
        unpacks = isinstance(result, tuple | list)
        made = list(result) if unpacks else [result]
        if writes and all(x is None or id(x) in self._names for x in made):
            self.steps.append(replace(step, writes=True))
        elif any(isinstance(x, torch.Tensor) for x in made):
            results = tuple(self._define(x) if torch.is_tensor(x) else "_" for x in made)
            self.steps.append(replace(step, results=results, unpacks=unpacks, writes=writes))
        return result


def _public_name(func: Any) -> str | None:
    name = getattr(func, "__name__", "")
    if hasattr(func, "overloads") or hasattr(func, "overloadpacket"):
        return f"torch.ops.{func}"
    # resolve_name may pick any alias, such as torch.spmm for torch.mm.
    own = (
        f"{text}.{name}" for text, space in _NAMESPACES.items() if getattr(space, name, 0) is func
    )
    spelled = next(own, None) or resolve_name(func)
    if spelled is None or spelled.endswith("__set__"):
        return None
    return _INITIALISED.get(spelled, spelled)
