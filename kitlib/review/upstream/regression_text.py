"""Write programs as one flat test method, in the style of PyTorch's own suites.

Most programs become a function, its arguments and one assertion, and those that differ only in
their arguments share a list of samples. A program that keeps state is set up twice in a loop, once
for each side.
"""

import ast
import builtins
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kitlib import catalog
from kitlib.internals.source import suites
from kitlib.programs.files.case_text import compares, defines
from kitlib.programs.files.samples import META, OWN, Symptom
from kitlib.programs.files.scripts import Script, has_state
from kitlib.review.seen import Passed, Role

_IN_THE_RESULT = ("values", "dtype", "shape", "structure", "error")  # kinds of symptom
_IN_THE_ARGUMENTS = ("mutation", "state")
_SETUP = ("__init__", "inputs", "calls")
_TINY = 1e-8  # an absolute tolerance below this is for values that `assertEqual` would take for 0
_WIDTH = 76  # of a line of samples, which is then indented further
_MAKES_TENSORS = re.compile(
    r"torch\.(ones|zeros|full|empty|arange|linspace|tensor|rand\w*|nn\.[A-Z]\w*)\("
)
_FILE = """\
# Owner(s): ["module: {owner}"]
import torch
{imports}{at_the_top}

class {name}(TestCase):
{methods}{instantiation}

if __name__ == "__main__":
    run_tests()
"""


@dataclass(frozen=True)
class TestMethod:
    name: str  # after "test_"
    programs: Sequence[Passed]  # the report first
    link: str = ""  # to the issue
    wanted_device: str = ""  # as `suites.Suite` gives it
    has_limits: bool = False  # the review's tolerances are written out, since the defaults fail
    is_global: bool = False  # the report stands above the class, since its fault needs globals

    @property
    def device(self) -> str:
        """How it names its device. Nothing if a program would leave a tensor on the CPU."""
        if self.is_global or not all(_Block(each, self).can_move for each in self.programs):
            return ""
        return self.wanted_device

    @property
    def text(self) -> str:
        blocks = [_Block(each, self) for each in self.programs]
        imports = dict.fromkeys(line for block in blocks for line in block.imports)
        helpers = dict.fromkeys(block.helper for block in blocks)
        groups: dict[object, list[_Block]] = {}
        for block in blocks:
            groups.setdefault(block.all_but_its_arguments or block, []).append(block)
        parts = ["\n".join(imports), *helpers]
        defined: dict[str, str] = {}
        for first, *others in groups.values():
            parts.append(first.text(others, self.device, defined))
        body = "\n\n".join(filter(None, parts))
        if self.link:
            body = f"# {self.link}\n{body}"
        parameters = "self, device" if self.device == "device" else "self"
        return _indented(f"def test_{self.name}({parameters}):\n{_indented(body)}") + "\n"


def as_file(methods: Sequence[TestMethod]) -> str:
    """A file that runs alone."""
    first = methods[0]
    owner, base = suites.owner_and_base(first.programs[0].sample.route)
    name, imports = "RegressionTests", [f"from {base} import run_tests, TestCase"]
    texts, instantiation, at_the_top = [each.text for each in methods], "", ""
    if first.device == "device":
        imports.append(f"from {suites.DEVICE_TYPES} import instantiate_device_type_tests")
        instantiation = f"\n\ninstantiate_device_type_tests({name}, globals())\n"
    elif first.device:
        texts.insert(0, '    device = "cpu"\n')
    if first.is_global:
        at_the_top = f"\n\n{Script(first.programs[0].sample).listing}\n"
    return _FILE.format(
        owner=owner,
        imports="\n".join(imports) + "\n",
        at_the_top=at_the_top,
        name=name,
        methods="\n".join(texts),
        instantiation=instantiation,
    )


class _Block:
    """One program's part of the method."""

    def __init__(self, program: Passed, method: TestMethod) -> None:
        self._program, self._method = program, method
        self._is_global, self._is_first = method.is_global, program is method.programs[0]
        self._script = Script(program.sample, self._symptom())
        self._source = self._script.nestable
        self._statements = ast.parse(self._source).body
        self._inputs = next((x for x in self._statements if _name_of(x) == "inputs"), None)

    @property
    def imports(self) -> list[str]:
        found = [ast.unparse(each) for each in self._statements if _is_an_import(each)]
        if self._is_plain and self._program.before.has_effects:
            found.append("import copy")
        if "tempfile." in self.helper:
            found.append("import tempfile")
        return [] if self._is_global and not self.helper else found

    @property
    def helper(self) -> str:
        """What puts a function on a route that `torch.compile` is not."""
        return "" if self._program.sample.route in catalog.LADDER else self._script.wrapper[1]

    @property
    def can_move(self) -> bool:
        """Whether it runs on another device once its inputs are made there."""
        is_plain = self._is_plain and not self.helper
        return is_plain and not _MAKES_TENSORS.search(self._definitions())

    @property
    def all_but_its_arguments(self) -> tuple[str, ...] | None:
        """Programs that agree in this can share a list of samples."""
        if not self._is_plain or self._has_calls or self._arguments()[0]:
            return None
        return self._definitions(), self._on_the_route(), self._assertion()

    def text(self, others: Sequence["_Block"], device: str, defined: dict[str, str]) -> str:
        """With the others' arguments too. What is `defined` already is not written again."""
        lines = [] if self._is_first or others else [self._comment]
        resets = [] if self.helper else ["torch._dynamo.reset()"]
        if not self._is_plain:
            defined.clear()
            return "\n".join([*lines, *([] if self._is_first else resets), self._in_a_loop()])
        if any(re.search(r"rand|nn\.(?!Module)[A-Z]", x._source) for x in (self, *others)):
            lines.append("torch.manual_seed(0)")
        lines += self._new_definitions(defined)
        lines.append(f"{self._runner} = {self._on_the_route()}")
        if others:
            rows = [line for each in (self, *others) for line in each._row()]
            lines.append(_on_the_device(_joined("samples = [", rows, "]"), device))
            return "\n".join(
                [*lines, _joined("for args in samples:", [*resets, self._assertion()])]
            )
        if not self._is_first:
            lines += resets
        if self._has_calls:
            return "\n".join([*lines, _joined("for args in calls():", [self._assertion()])])
        steps, values = self._arguments()
        lines.append(_on_the_device("\n".join([*steps, f"args = {_as_tuple(values)}"]), device))
        return "\n".join([*lines, self._assertion()])

    @property
    def _comment(self) -> str:
        remark = "Also wrong" if self._program.role == Role.RELATIVE else "Was right"
        sample = self._program.sample
        # The name of the learner's file would mean nothing to a maintainer.
        changes = sample.changes[1:] if OWN in sample.kinds else sample.changes
        return " ".join(f"# {remark}: {'; '.join(changes) or 'a related program'}".split())

    def _row(self) -> list[str]:
        row = f"{_as_tuple(self._arguments()[1])},"
        return [row] if self._is_first else [self._comment, row]

    def _symptom(self) -> Symptom:
        """What to look at. For a program that was right, that is all that a caller could see."""
        before = self._program.before
        if before.eager_raises:
            return replace(before.symptom or Symptom("", ""), kind="raising")
        if before.symptom and before.symptom.kind != "error":
            return before.symptom
        where = "(output, args)" if before.has_effects else "output"
        return Symptom("values", "", where, call=before.calls)

    @property
    def _is_plain(self) -> bool:
        sample, before, symptom = self._program.sample, self._program.before, self._script.symptom
        assert symptom
        if self._is_global or sample.route == META or before.draws or self._returned() is None:
            return False
        if (
            has_state(sample.source)
            or self._sets_attributes
            or compares(sample.source, "gradients")
        ):
            return False
        if before.eager_raises:
            return not (self._has_calls or before.has_effects)
        if not before.has_effects:
            return symptom.kind in _IN_THE_RESULT
        # A function can then write only to its arguments, which `assertEqual` can compare.
        has_only_functions = all(
            isinstance(each, ast.FunctionDef) or _is_an_import(each) for each in self._statements
        )
        is_seen = symptom.kind in (*_IN_THE_RESULT, *_IN_THE_ARGUMENTS)
        return has_only_functions and is_seen and not self.helper

    @property
    def _sets_attributes(self) -> bool:
        """`has_effects` does not see an attribute that is swapped for an equal object."""
        nodes = [node for each in self._statements for node in ast.walk(each)]
        functions = [x for x in nodes if isinstance(x, ast.FunctionDef) and x.name not in _SETUP]
        return any(
            isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            for each in functions
            for node in ast.walk(each)
        )

    @property
    def _has_calls(self) -> bool:
        return defines(self._program.sample.source, "calls")

    def _returned(self) -> ast.expr | None:
        """The tuple or list in which `inputs` plainly ends."""
        inputs = self._inputs
        if isinstance(inputs, ast.FunctionDef):
            value = getattr(inputs.body[-1], "value", None)
        else:
            value = getattr(getattr(inputs, "value", None), "body", None)  # that of a lambda
        return value if isinstance(value, ast.Tuple | ast.List) else None

    def _defining(self) -> list[ast.stmt]:
        left_out = ["expected", "COMPARE"]
        if self._is_plain and not self._has_calls:
            left_out.append("inputs")
        return [x for x in self._statements if not _is_an_import(x) and _name_of(x) not in left_out]

    def _definitions(self) -> str:
        return "\n\n".join(map(self._text, self._defining()))

    def _new_definitions(self, defined: dict[str, str]) -> list[str]:
        """An assignment is always written, since it may use something that has changed."""
        lines = []
        for statement in self._defining():
            name, text = _name_of(statement), self._text(statement)
            if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                lines.append(text)
            elif defined.get(name) != text:
                is_apart = not lines or lines[-1].endswith("\n")
                lines.append(f"{text}\n" if is_apart else f"\n{text}\n")
            defined[name] = text
        return lines

    def _arguments(self) -> tuple[list[str], list[str]]:
        """The statements of `inputs`, and each value that it returns."""
        returned: Any = self._returned()
        steps = self._inputs.body[:-1] if isinstance(self._inputs, ast.FunctionDef) else []
        values = [ast.get_source_segment(self._source, each) or "" for each in returned.elts]
        made = {_name_of(each): each.value for each in steps if isinstance(each, ast.Assign)}
        # Where each statement only names one of the values, the names are not needed.
        names = [x.id for each in [*made.values(), returned] for x in _names_in(each)]
        if len(made) == len(steps) and all(x in values and names.count(x) == 1 for x in made):
            texts = {x: ast.get_source_segment(self._source, made[x]) or "" for x in made}
            return [], [texts.get(each, each) for each in values]
        return [*map(self._text, steps)], values

    def _assertion(self) -> str:
        before, call = self._program.before, f"{self._runner}(*args)"
        if raised := before.eager_raises:
            # The compiler wraps an error that it meets while it traces in a RuntimeError.
            errors = "RuntimeError"
            if raised != errors and hasattr(builtins, raised):
                errors = f"({raised}, RuntimeError)"
            return _joined(f"with self.assertRaises({errors}):", [call])
        if not before.has_effects:
            return f"self.assertEqual({call}, fn(*args){self._limits()})"
        return (
            "eager_args = copy.deepcopy(args)\n"
            f"self.assertEqual({call}, fn(*eager_args){self._limits()})\n"
            f"self.assertEqual(args, eager_args{self._limits()})"
        )

    @property
    def _runner(self) -> str:
        return "run" if self.helper else "compiled"

    def _in_a_loop(self) -> str:
        case = "" if self._is_global else self._definitions()
        run = f"fn if seen is expected else {self._on_the_route()}"
        steps = self._script.steps(case, run, keep="seen.append({})")
        return (
            f"expected, actual = [], []\nfor seen in (expected, actual):\n{_indented(steps)}\n"
            f"self.assertEqual(actual, expected{self._limits()})"
        )

    def _on_the_route(self) -> str:
        if self.helper:
            return f"{self._script.wrapper[0]}(fn)"
        backend, keywords = catalog.LADDER[self._program.sample.route].backend, ["fn"]
        options = [x for x in self._statements if _name_of(x) == "OPTIONS"]
        if backend != "inductor" and not any("backend" in self._text(x) for x in options):
            keywords.append(f'backend="{backend}"')
        if options:
            keywords.append("**OPTIONS")
        return f"torch.compile({', '.join(keywords)})"

    def _limits(self) -> str:
        symptom, limits = self._script.symptom, self._script.limits
        is_needed = self._method.has_limits or (symptom and 0 < symptom.atol < _TINY)
        return f", {limits}" if limits and is_needed else ""

    def _text(self, statement: Any) -> str:
        first = min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])])
        return textwrap.dedent(
            "\n".join(self._source.split("\n")[first - 1 : statement.end_lineno])
        )


def _name_of(statement: ast.stmt) -> str:
    """What a statement at the top of a case defines."""
    if isinstance(statement, ast.Assign):
        return ast.unparse(statement.targets[0])
    return getattr(statement, "name", "")


def _is_an_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _names_in(node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name)]


def _as_tuple(values: Sequence[str]) -> str:
    """On one line if that fits, and otherwise on one for each value."""
    line = f"({values[0]},)" if len(values) == 1 else f"({', '.join(values)})"
    return line if len(line) <= _WIDTH else _joined("(", [f"{each}," for each in values], ")")


def _on_the_device(text: str, device: str) -> str:
    return _joined(f"with torch.device({device}):", [text]) if device else text


def _joined(opening: str, inside: Sequence[str], *closing: str) -> str:
    return "\n".join([opening, *map(_indented, inside), *closing])


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
