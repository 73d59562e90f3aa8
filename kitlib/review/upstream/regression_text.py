"""Write programs as one flat test method, in the style of PyTorch's own suites.

Most programs become a function, its arguments and one assertion. A program that keeps state, writes
to its inputs or is called several times is set up twice in a loop, once for each side.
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
from kitlib.programs.files.samples import META, Symptom
from kitlib.programs.files.scripts import Script, has_state
from kitlib.review.seen import Passed, Role

_IN_THE_RESULT = ("values", "dtype", "shape", "structure", "error")  # kinds of symptom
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
    is_global: bool = False  # the report stands above the class, since its fault needs globals

    @property
    def device(self) -> str:
        """How it names its device. Nothing if a program would leave a tensor on the CPU."""
        if self.is_global or not all(_Block(each).can_move for each in self.programs):
            return ""
        return self.wanted_device

    @property
    def text(self) -> str:
        blocks = [_Block(each, self.device, self.is_global) for each in self.programs]
        imports = dict.fromkeys(line for block in blocks for line in block.imports)
        helpers = dict.fromkeys(block.helper for block in blocks)
        parts = ["\n".join(imports), *helpers]
        for block, previous in zip(blocks, [None, *blocks], strict=False):
            parts.append(block.after(previous))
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

    def __init__(self, program: Passed, device: str = "", is_global: bool = False) -> None:
        self._program, self._device, self._is_global = program, device, is_global
        self._script = Script(program.sample, self._symptom())
        self._source = self._script.nestable
        self._statements = ast.parse(self._source).body
        self._inputs = next((x for x in self._statements if _name_of(x) == "inputs"), None)

    @property
    def imports(self) -> list[str]:
        found = [
            ast.unparse(x) for x in self._statements if isinstance(x, ast.Import | ast.ImportFrom)
        ]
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

    def after(self, previous: "_Block | None") -> str:
        """Its text. Definitions that the previous block has left are not written again."""
        lines = []
        if previous:
            remark = "Also wrong: " if self._program.role == Role.RELATIVE else "Was right: "
            comment = " ".join(f"{remark}{self._program.sample.description}".split())
            lines.append(f"# {comment}")
            if not self.helper:
                lines.append("torch._dynamo.reset()")
        if not self._is_plain:
            return "\n".join([*lines, self._in_a_loop()])
        if re.search(r"rand|nn\.[A-Z]", self._source):
            lines.append("torch.manual_seed(0)")
        definitions = self._definitions()
        if not (previous and previous._is_plain and previous._definitions() == definitions):
            lines += ["", definitions, ""]
        return "\n".join([*lines, self._arguments(), self._assertion()]).lstrip("\n")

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
        source, symptom = self._program.sample.source, self._script.symptom
        assert symptom
        if (
            self._is_global
            or self._program.before.has_effects
            or self._program.sample.route == META
        ):
            return False
        if defines(source, "calls") or has_state(source) or compares(source, "gradients"):
            return False
        return symptom.kind in (*_IN_THE_RESULT, "raising") and self._returned() is not None

    def _returned(self) -> ast.expr | None:
        """The tuple or list in which `inputs` plainly ends."""
        inputs = self._inputs
        if isinstance(inputs, ast.FunctionDef):
            value = getattr(inputs.body[-1], "value", None)
        else:
            value = getattr(getattr(inputs, "value", None), "body", None)  # that of a lambda
        return value if isinstance(value, ast.Tuple | ast.List) else None

    def _definitions(self, left_out: Sequence[str] = ("inputs",)) -> str:
        left_out = [*left_out, "expected", "COMPARE"]
        kept = [x for x in self._statements if not isinstance(x, ast.Import | ast.ImportFrom)]
        return "\n\n".join(self._text(x) for x in kept if _name_of(x) not in left_out)

    def _arguments(self) -> str:
        returned = self._returned()
        assert returned
        steps = self._inputs.body[:-1] if isinstance(self._inputs, ast.FunctionDef) else []
        values = ast.get_source_segment(self._source, returned) or ""
        if not values.startswith(("(", "[")) or ast.unparse(returned)[:2] == "((":
            values = ast.unparse(returned)
        text = "\n".join([*map(self._text, steps), f"args = {values}"])
        return f"with torch.device({self._device}):\n{_indented(text)}" if self._device else text

    def _assertion(self) -> str:
        raised = self._program.before.eager_raises
        if not raised:
            return f"self.assertEqual({self._on_the_route()}(*args), fn(*args){self._limits()})"
        # The compiler wraps an error that it meets while it traces in a RuntimeError of its own.
        errors = "RuntimeError"
        if raised != errors and hasattr(builtins, raised):
            errors = f"({raised}, RuntimeError)"
        return f"with self.assertRaises({errors}):\n    {self._on_the_route()}(*args)"

    def _in_a_loop(self) -> str:
        case = "" if self._is_global else self._definitions(left_out=())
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
        return f", {self._script.limits}" if self._script.limits else ""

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


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
