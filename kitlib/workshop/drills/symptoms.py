"""Write a drill's program as a script in plain PyTorch, like one from a bug report.

The same text is what the search tries, what the learner gets and what the review runs. Each script
sets `expected` and `actual`, and then asserts that they agree.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from kitlib.workshop.drills.stages import DECOMPOSED, META, ONNX
from kitlib.workshop.drills.templates import Example

_COMPILED = """\
backend = sys.argv[1] if len(sys.argv) > 1 else "{backend}"
expected = run(fn)
actual = run(torch.compile(fn, backend=backend))
print("eager:", expected, f"{{backend}}:", actual, sep="\\n")
torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True)"""
_EXPORTED = """\
class Model(torch.nn.Module):
    def forward(self, *args):
        return fn(*args)


def exported(*args):
    file, names = io.BytesIO(), [f"input{at}" for at in range(len(args))]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Model(), args, file, input_names=names, dynamo=False)
    if "graph" in sys.argv:
        print(onnx.printer.to_text(onnx.load_from_string(file.getvalue()).graph))
    session = onnxruntime.InferenceSession(file.getvalue())
    feed = {each.name: args[names.index(each.name)].numpy() for each in session.get_inputs()}
    return torch.tensor(session.run(None, feed)[0])"""
_EXPORTED_MAIN = """\
expected = run(fn)
actual = run(exported)
print("eager:", expected, "ONNX Runtime:", actual, sep="\\n")
torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True)"""
_ON_DEVICE = """\
def on(device, *args):
    args = [each.to(device) for each in args]
    with torch.device(device):
        result = fn(*args)
    return result.shape, result.dtype"""
_META_MAIN = """\
expected = run(functools.partial(on, "cpu"))
actual = run(functools.partial(on, "meta"))
print("cpu: ", expected)
print("meta:", actual)
assert actual == expected"""
_DECOMPOSED_MAIN = """\
from kitlib.internals.source.decompositions import Decomposed

expected = run(fn)
with Decomposed():
    actual = run(fn)
torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True)"""
_ONE_CALL = "return f(*inputs())"
_TWO_CALLS = "return f(*earlier_inputs()), f(*inputs())"
_WITH_GRADIENT = """\
x, *others = inputs()
result = f(x.requires_grad_(), *others)
result.backward(torch.linspace(1, 2, result.numel()).view(result.shape))
return result.detach(), x.grad"""
_HEADINGS = {
    META: "A meta tensor gets another shape or dtype than a real one, and nothing raises.",
    ONNX: "The exported model gives another result than eager, and nothing raises.\n\n"
    "To see the model too:  python symptom.py graph",
    None: "torch.compile gives another result than eager, and nothing raises.\n\n"
    "To try another backend:  python symptom.py aot_eager",
}
_MODULES = ("collections", "functools", "io", "itertools", "sys", "warnings")


@dataclass(frozen=True)
class SymptomScript:
    """A program for a fault to show in."""

    examples: tuple[Example, ...]  # several make the branches of a model
    backend: str
    seed: int = 0  # of the inputs
    earlier: Example | None = None  # gives the inputs of a first call

    @property
    def has_two_parts(self) -> bool:
        """Whether it compares a result and its gradient, or two calls."""
        return bool(self.earlier) or self.examples[0].gradient

    def script(self) -> str:
        endings = {
            META: ([_ON_DEVICE], _META_MAIN),
            ONNX: ([_EXPORTED], _EXPORTED_MAIN),
            DECOMPOSED: ([], _DECOMPOSED_MAIN),
        }
        helpers, main = endings.get(self.backend, ([], _COMPILED.format(backend=self.backend)))
        parts = [*self._program(), self._inputs("inputs", self.examples)]
        if self.earlier:
            parts.append(self._inputs("earlier_inputs", [self.earlier]))
            parts.append(_function("run", ["f"], _TWO_CALLS))
        else:
            calling = _WITH_GRADIENT if self.examples[0].gradient else _ONE_CALL
            parts.append(_function("run", ["f"], calling))
        parts += [*helpers, f'if __name__ == "__main__":\n{textwrap.indent(main, "    ")}']
        body = "\n\n\n".join(parts)
        heading = _HEADINGS.get(self.backend, _HEADINGS[None])
        return f'"""{heading}\n\nLabel: planted.\n"""\n\n{_imports(body)}\n\n\n{body}\n'

    def _program(self) -> list[str]:
        if len(self.examples) == 1:
            return [_as_function("fn", self.examples[0])]
        blocks, parameters, calls = [], [], []
        for number, example in enumerate(self.examples, 1):
            names = [f"{name}{number}" for name in _parameters(example)]
            blocks.append(_as_function(f"branch{number}", example))
            parameters += names
            calls.append(f"    branch{number}({', '.join(names)}),")
        head = [
            "features = torch.cat([each.flatten().float() for each in branches])",
            "features = features.nan_to_num(0.0, 50.0, -50.0).clamp(-50, 50)",
            "return F.leaky_relu(features - features.mean(), 0.5) + features.flip(0) / 8",
        ]
        body = "\n".join(["branches = [", *calls, "]", *head])
        return [*blocks, _function("fn", parameters, body)]

    def _inputs(self, name: str, examples: Sequence[Example]) -> str:
        lines = ["args = []"] if len(examples) > 1 else []
        for example in examples:
            # Seeded for each branch, so that taking one out leaves the others' inputs as they were.
            lines.append(f"torch.manual_seed({self.seed})")
            names = _parameters(example)
            lines += [f"{a} = {b}" for a, b in zip(names, example.arguments(), strict=True)]
            lines.append(f"{'args +=' if len(examples) > 1 else 'return'} [{', '.join(names)}]")
        if len(examples) > 1:
            lines.append("return args")
        return _function(name, [], "\n".join(lines))


def _parameters(example: Example) -> list[str]:
    return list("xyzw"[: len(example.arguments())])


def _as_function(name: str, example: Example) -> str:
    *steps, result = example.code.split("\n")
    return _function(name, _parameters(example), "\n".join([*steps, f"return {result}"]))


def _function(name: str, parameters: list[str], body: str) -> str:
    return f"def {name}({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}"


def _imports(body: str) -> str:
    def needed(*modules: str) -> list[str]:
        return [f"import {each}" for each in modules if re.search(rf"(?<![\w.]){each}\.", body)]

    packages = needed("onnx", "onnxruntime", "torch")
    if "F." in body:
        packages.append("import torch.nn.functional as F")
    return "\n".join([*needed(*_MODULES), "", *packages])
