"""A failing case as a script that needs only torch. The shrinker and the review both use this."""

import ast
import re
import textwrap
from dataclasses import dataclass

from kitlib import catalog
from kitlib.programs.files.case_text import compares, defines
from kitlib.programs.files.samples import META, Sample, Symptom

EAGER = "lambda fn, **_: fn"  # what `observe` is given for eager
_EXPORTED = """\
def exported(fn):
    import onnxruntime
{imports}
    class Model(torch.nn.Module):
        def forward(self, *args):
            return fn(*args)

    def run(*args):
        model = fn if isinstance(fn, torch.nn.Module) else Model().eval()
        feeds = {{f"x{{i}}": x.detach().clone() for i, x in enumerate(args) if torch.is_tensor(x)}}
        with tempfile.TemporaryDirectory() as folder:
            path = f"{{folder}}/model.onnx"
            {exporter}(model, args, path, input_names=list(feeds), dynamo={dynamo})
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        outputs = session.run(None, {{x.name: feeds[x.name].numpy() for x in session.get_inputs()}})
        outputs = tuple(map(torch.from_numpy, outputs))
        return outputs if len(outputs) > 1 else outputs[0]

    return run"""
_CAPTURED = """\
def exported(fn):
    class Model(torch.nn.Module):
        def forward(self, *args):
            return fn(*args)

    model = fn if isinstance(fn, torch.nn.Module) else Model()
    return lambda *args: torch.export.export(model, args).module()(*args)"""
_ON_META = """\
def meta(fn):
    return lambda *args: fn(*[x.to("meta") if torch.is_tensor(x) else x for x in args])"""
_WITH_GRADIENTS = """\
leaves = [x.detach().requires_grad_() if is_float(x) else x for x in args]
args = [x.clone() if is_float(x) else x for x in leaves]
output = run(*args)
ys = [y for y in (output if isinstance(output, (tuple, list)) else [output]) if is_float(y)]
ys = [y for y in ys if y.requires_grad]
weights = [(torch.arange(y.numel()) % 7 + 1).to(y).reshape(y.shape) for y in ys]
with torch.autocast("cpu", enabled=False):
    torch.autograd.backward(ys, weights)"""
_IS_FLOAT = """\
def is_float(x):
    return torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())"""
_ANY_ARGUMENTS = """\
kwargs = args if isinstance(args, dict) else {}
args = () if kwargs else args if isinstance(args, (tuple, list)) else [args]"""
_CLOSE = "torch.testing.assert_close(actual, eager, {limits}equal_nan=True)"
_SAME = 'assert str(actual) == str(eager), f"it gives {actual!r}, and eager {eager!r}"'
_NOT_OF_NUMBERS = ("raising", "structure", "aliasing", "strides", "state", "type")
_PLAIN_OBSERVER = re.compile(
    r"def observe\(wrap\):\n    run = wrap\(fn(, \*\*OPTIONS)?\)\n"
    r"    args = inputs\(\)\n    output = run\(\*args\)\n    return output"
)


@dataclass(frozen=True)
class Script:
    """A program, and what to look at to see it fail."""

    sample: Sample
    symptom: Symptom | None = None
    spec: catalog.RouteSpec | None = None  # for a route that the catalog has no name for
    seed: int | None = None  # to set before each call
    may_draw: bool = True  # random numbers that `seed` does not cover

    @property
    def listing(self) -> str:
        """The case alone, without what every case has."""
        lines = self._without_docstring().replace("\n\n\n", "\n\n").split("\n")
        return "\n".join(line for line in lines if line != "import torch").strip()

    @property
    def script(self) -> str:
        """Run as a program, it prints what eager does and what the route does."""
        (name, wrapper), nested = self.wrapper, has_state(self.sample.source)
        main = [f'print("eager:", observe({EAGER}))', f'print("{name}:", observe({name}))']
        case = "" if nested else self.sample.source
        return _program(case, [wrapper, self.observer(nested=nested)], main)

    @property
    def asserting(self) -> str:
        """A case file that, run as a program, fails while the bug is there."""
        (name, wrapper), is_stateful = self.wrapper, has_state(self.sample.source)
        helpers = [wrapper, self.observer(runs_once=is_stateful)]
        # Eager gets a second copy of the file, so that it leaves nothing for the route to see.
        observe = 'runpy.run_path(__file__)["observe"]' if is_stateful else "observe"
        main = [f"eager = {observe}({EAGER})", f"actual = observe({name})"]
        if self._backend and not is_stateful and (plain := _PLAIN_OBSERVER.fullmatch(helpers[1])):
            backend = "" if self._backend == "inductor" else f', backend="{self._backend}"'
            compiled = f"torch.compile(fn{backend}{plain[1] or ''})"
            helpers, main = [], ["eager = fn(*inputs())", f"actual = {compiled}(*inputs())"]
        if self.symptom and self.symptom.crashed:  # eager may rightly raise, and end it too early
            return _program(self.sample.source, helpers, main[1:])
        close = _CLOSE.format(limits=f"{self.limits}, " if self.limits else "")
        is_of_numbers = not (self.symptom and self.symptom.kind in _NOT_OF_NUMBERS)
        main.append(close if is_of_numbers and self.sample.route != META else _SAME)
        return _program(self.sample.source, helpers, main)

    @property
    def limits(self) -> str:
        """The tolerance that the failure was judged by, as keywords."""
        found = self.symptom
        return f"rtol={found.rtol:.2g}, atol={found.atol:.0e}" if found and found.rtol else ""

    @property
    def wrapper(self) -> tuple[str, str]:
        """The name and the definition of a function that puts `fn` on the route."""
        if not (spec := self._route):
            return "meta", _ON_META
        if not spec.backend and spec.dynamo is None:  # torch.export by itself
            return "exported", _CAPTURED
        if not spec.backend:
            return "exported", _EXPORTED.format(
                imports="" if spec.since else "    from kitlib.passes import export_onnx\n",
                exporter="torch.onnx.export" if spec.since else "export_onnx",
                dynamo=spec.dynamo,
            )
        backend = "" if spec.backend == "inductor" else f' | {{"backend": "{spec.backend}"}}'
        compiled = f"torch.compile(fn, **options{backend})"
        return "compiled", f"def compiled(fn, **options):\n    return {compiled}"

    @property
    def nestable(self) -> str:
        """In a function, `import torch.x` would make `torch` a local before its first use."""
        return re.sub(r"(?m)^import (torch\.[\w.]+)$", r'__import__("\1")', self.listing)

    @property
    def _route(self) -> catalog.RouteSpec | None:
        """None for the meta device."""
        return self.spec or catalog.ROUTES.get(self.sample.route)

    @property
    def _backend(self) -> str | None:
        return self._route.backend if self._route else None

    def observer(self, *, nested: bool = False, runs_once: bool = False) -> str:
        """`observe(wrap)` makes the calls, and returns the part of the last that is wrong.

        Each run starts afresh: from the case `nested` inside it, or else from a copy of the model.
        """
        source = self.sample.source
        copies = not (nested or runs_once or re.search(r"(?m)^def fn\(", source))
        options = ", **OPTIONS" if self._backend and defines(source, "OPTIONS") else ""
        run = f"wrap({'model' if copies else 'fn'}{options})"
        steps = self.steps(self.nestable if nested else "", run, copies=copies)
        return f"def observe(wrap):\n{_indented(steps)}"

    def steps(self, case: str, run: str, keep: str = "return {}", copies: bool = False) -> str:
        """Lines that define the `case`, make its calls to `run`, and `keep` what is wrong."""
        source, symptom = self.sample.source, self.symptom or Symptom("values", "")
        seen, lines = self._what_to_look_at(symptom), []
        if self.may_draw and re.search(r"rand|nn\.", source):
            lines.append("torch.manual_seed(0)")
        if shared := re.findall(r"(?m)^\s*global (.+)", case):
            lines.append(f"global {', '.join(shared)}")
        if case:
            lines += ["", case, ""]
        if copies:
            lines.append("model = copy.deepcopy(fn)")
        elif "model" in seen and not defines(source, "model"):
            lines.append("model = fn")
        if self._takes_gradients:
            lines += ["", _IS_FLOAT, ""]
        lines.append(f"run = {run}")
        if defines(source, "calls"):
            if "previous" in seen:
                lines.append("output = None")
            last = f"if number == {symptom.call}:\n    {keep.format(seen)}"
            step = self._one_call(symptom, last, keep)
            lines += ["for number, args in enumerate(calls(), 1):", _indented(step)]
        else:
            lines += ["args = inputs()", self._one_call(symptom, keep.format(seen), keep)]
        return "\n".join(lines).strip("\n")

    @property
    def _takes_gradients(self) -> bool:
        return bool(self._backend) and compares(self.sample.source, "gradients")

    def _one_call(self, symptom: Symptom, ending: str, keep: str) -> str:
        """The lines that turn `args` into `output`, and then the `ending`."""
        step = _WITH_GRADIENTS if self._takes_gradients else "output = run(*args)"
        if not _returns_sequences(self.sample.source):
            step = f"{_ANY_ARGUMENTS}\n{step.replace('run(*args)', 'run(*args, **kwargs)')}"
        if symptom.kind == "raising" or self.sample.route == META:
            raised = _indented(keep.format('"raises"'))
            step = (
                f"try:\n{_indented(step)}\nexcept Exception:\n{raised}\nelse:\n{_indented(ending)}"
            )
        else:
            step = f"{step}\n{ending}"
        if "previous" in self._what_to_look_at(symptom):
            step = f"previous = output\n{step}"
        if self.seed is not None:
            step = f"torch.manual_seed({self.seed})\n{step}"
        return step

    def _what_to_look_at(self, symptom: Symptom) -> str:
        where = symptom.where
        if self.sample.route == META:
            return "[(x.shape, x.dtype) for x in (output, *args) if torch.is_tensor(x)]"
        is_onnx = self._route and self._route.dynamo is not None
        if is_onnx and symptom.kind != "raising":  # a model has nothing but its outputs
            return "output"
        other = (symptom.other or "").replace("the previous call's output", "previous")
        is_shared = f"{where}.untyped_storage().data_ptr() == {other}.untyped_storage().data_ptr()"
        expressions = {
            "raising": '"returns"',
            "structure": "output",
            "aliasing": f'"shares memory" if {is_shared} else "has memory of its own"',
            "strides": f"{where}.stride()",
            "signs": f"{where}.signbit()",
            "gradient": f"{where.replace('args', 'leaves', 1)}.grad",
            "state": f"repr({where})",
            "type": f'type({where}).__name__, getattr({where}, "requires_grad", None)',
        }
        if symptom.kind == "type" and " of [" in symptom.text:  # the order of a mapping's keys
            return f"type({where}).__name__, list({where})"
        return expressions.get(symptom.kind, where)

    def _without_docstring(self) -> str:
        tree = ast.parse(source := self.sample.source)
        return "\n".join(
            source.split("\n")[tree.body[0].end_lineno if ast.get_docstring(tree) else 0 :]
        )


def _imports_for(code: str) -> str:
    """What the code around a case needs."""
    used = [name for name in ("copy", "runpy", "tempfile") if f" {name}." in code]
    return ("".join(f"import {name}\n" for name in used) + "\nimport torch").lstrip()


def _program(case: str, helpers: list[str], main: list[str]) -> str:
    parts = [*helpers, 'if __name__ == "__main__":\n' + _indented("\n".join(main))]
    imports = _imports_for("".join(parts))
    case, count = re.subn(r"(?m)^import torch$", imports, case.rstrip(), count=1)
    if not count:
        case = f"{imports}\n\n\n{case}".rstrip()
    return "\n\n\n".join([case, *parts]) + "\n"


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def has_state(source: str) -> bool:
    """Whether one run could leave something, besides `fn` itself, that the next would see."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            names = ast.unparse(node).partition(" =")[0]
            if names not in ("fn", "OPTIONS", "COMPARE", "given"):
                return True
        if getattr(node, "name", "") == "calls" and re.search(r"\bfn\b", ast.unparse(node)):
            return True
    return bool(re.search(r"\b(global|nonlocal) ", source))


def _returns_sequences(source: str) -> bool:
    """Whether `inputs()` plainly returns a tuple or a list."""
    inputs = [x for x in ast.walk(ast.parse(source)) if getattr(x, "name", "") == "inputs"]
    returned = [x.value for each in inputs for x in each.body if isinstance(x, ast.Return)]  # type: ignore[attr-defined]
    return all(isinstance(each, ast.Tuple | ast.List) for each in returned)
