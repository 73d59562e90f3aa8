"""Small programs, and what it means for a compiled or exported one to behave as in eager."""

import copy
import io
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field

import onnxruntime
import torch

from kitlib.internals.tensors import tree_leaves
from kitlib.passes import export_onnx
from kitlib.paths import DATA


@dataclass
class Program:
    text: str
    fn: Callable
    inputs: tuple
    other_inputs: list[tuple] = field(default_factory=list)  # for the same compiled graph
    strides: bool = False  # whether the results' strides are part of the promise

    def fresh(self, which=0):
        return copy.deepcopy([self.inputs, *self.other_inputs][which])

    def __str__(self):
        shapes = ", ".join(f"{t.dtype}{list(t.shape)}" for t in self.inputs)
        return f"{self.text}\n# on {shapes}"


def program(body: str, *, strides=False, **inputs) -> Program:
    """A program from statements separated by semicolons."""
    text = f"def fn({', '.join(inputs)}):\n    " + body.replace("; ", "\n    ")
    scope = {"torch": torch, "F": torch.nn.functional, "nan": torch.nan, "inf": torch.inf}
    exec(text, scope)
    return Program(text, scope["fn"], tuple(inputs.values()), strides=strides)


def case(name: str, folder="cases") -> Program:
    found: dict = {}
    exec((DATA / folder / f"{name}.py").read_text(encoding="utf-8"), found)
    strides = "strides" in found.get("COMPARE", ())
    return Program(name, found["fn"], found["inputs"](), strides=strides)


@contextmanager
def threads(count: int):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def eager_error(each: Program) -> Exception | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            each.fn(*each.fresh())
    except (RuntimeError, IndexError) as error:
        return error
    return None


def together(programs: list[Program]) -> Callable:
    """One function for many programs, since a compile or an export costs seconds at any size."""
    fns, counts = [each.fn for each in programs], [len(each.inputs) for each in programs]

    def run_all(*inputs):
        results, start = [], 0
        for fn, count in zip(fns, counts):  # noqa: B905
            results.append(fn(*inputs[start : start + count]))
            start += count
        return results

    return run_all


def _difference(got, want) -> str | None:
    rough = want and any(t.dtype in (torch.float16, torch.bfloat16) for t in want)
    tolerance = {"rtol": 2e-2, "atol": 2e-2} if rough else {}
    try:
        torch.testing.assert_close(got, want, equal_nan=True, **tolerance)
    except AssertionError as error:
        return str(error)
    return None


def _sharing(tensors):
    memory = [t.untyped_storage().data_ptr() if t.numel() else object() for t in tensors]
    return [memory.index(each) for each in memory]


def _strides(tensors):
    return [
        [s for n, s in zip(t.shape, t.stride(), strict=True) if n > 1] for t in tensors if t.numel()
    ]


def fault(each: Program, result, inputs, which=0) -> str | None:
    """How `result` and the `inputs` left behind differ from eager's, if they do."""
    eager_inputs = each.fresh(which)
    want, got = tree_leaves(each.fn(*eager_inputs)), tree_leaves(result)
    if difference := _difference(got, want):
        return f"wrong output: {difference}"
    if difference := _difference(list(inputs), list(eager_inputs)):
        return f"wrong mutation: {difference}"
    if _sharing([*inputs, *got]) != _sharing([*eager_inputs, *want]):
        return "wrong aliasing"
    if each.strides and _strides(got) != _strides(want):
        return f"wrong strides: {_strides(got)}, not {_strides(want)}"
    return None


def compile_faults(programs: list[Program], backend="kitlib", **options) -> dict[str, str]:
    """The programs that differ from eager when compiled, each with how."""
    torch._dynamo.reset()
    compiled = torch.compile(together(programs), backend=backend, fullgraph=True, **options)
    faults = {}
    for which in range(1 + min(len(each.other_inputs) for each in programs)):
        inputs = [each.fresh(which) for each in programs]
        results = compiled(*tree_leaves(inputs))
        for each, result, given in zip(programs, results, inputs, strict=True):
            if found := fault(each, result, given, which):
                faults[str(each)] = found
    return faults


def exported(fn, inputs, *, dynamo, dynamic=False, export=export_onnx, **options) -> Callable:
    """Export `fn`, and return a function that runs the model in ONNX Runtime.

    `dynamic` frees every dim but those of size 1, as docs/passes.md advises. "ones" frees all.
    """
    axes = [[d for d, n in enumerate(t.shape) if n != 1 or dynamic == "ones"] for t in inputs]
    names = [f"input{i}" for i in range(len(inputs))]
    if dynamic and dynamo:
        shapes = tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in axes)
        options["dynamic_shapes"] = (shapes,)
    elif dynamic:
        options["dynamic_axes"] = dict(zip(names, axes, strict=True))
    module, file = torch.nn.Module().eval(), io.BytesIO()
    module.forward = lambda *inputs: tuple(tree_leaves(fn(*inputs)))
    with warnings.catch_warnings(action="ignore"):
        export(
            module, tuple(inputs), file, dynamo=dynamo, input_names=names, verbose=False, **options
        )
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), settings)

    def run(*inputs):
        feed = {name: t.numpy() for name, t in zip(names, inputs, strict=True)}
        results = session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})
        return [torch.from_numpy(result) for result in results]

    return run


def export_faults(programs: list[Program], **options) -> dict[str, str]:
    """The programs whose exported model differs from eager, on the example or on other inputs."""
    run = exported(together(programs), tree_leaves([each.fresh() for each in programs]), **options)
    faults = {}
    for which in range(1 + min(len(each.other_inputs) for each in programs)):
        results = iter(run(*tree_leaves([each.fresh(which) for each in programs])))
        for each in programs:
            want = tree_leaves(each.fn(*each.fresh(which)))
            if difference := _difference([next(results) for _ in want], want):
                faults[str(each)] = f"inputs {which}: {difference}"
    return faults
