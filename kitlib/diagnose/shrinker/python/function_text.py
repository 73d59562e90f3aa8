"""Write a live function out as a case file: its source, all that it names, and its arguments."""

import ast
import inspect
import linecache
import sys
import textwrap
import types
from typing import Any

import torch

from kitlib.diagnose.shrinker.python.flat_cases import without_compiles
from kitlib.errors import KitError
from kitlib.passes.core import printing
from kitlib.programs.calls import Call, each_call
from kitlib.programs.files import syntax
from kitlib.programs.trees import SCALARS, is_library

_MOST_LITERALS = 10_000  # elements of one tensor


def case_of(call: Call) -> str:
    """It raises KitError for what a script cannot spell out."""
    writer = _Writer()
    writer.define("torch", torch)
    writer.define("fn", call.fn)
    if call.options:
        writer.define("OPTIONS", dict(call.options))
    if inspect.isfunction(call.given):  # it may change state between the calls
        writer.define("calls", call.given)
    else:
        with each_call(call) as steps:
            each = [writer.spelled(step.args or step.kwargs) for step in steps]
        if len(each) == 1:
            writer.statements.append(f"def inputs():\n    return {each[0]}")
        else:
            writer.statements.append(printing.definition("calls", [], [f"yield {x}" for x in each]))
    return "\n".join(writer.statements) + "\n"


class _Writer:
    def __init__(self) -> None:
        self.statements: list[str] = []
        self._values: dict[str, Any] = {}

    def define(self, name: str, value: Any) -> None:
        if name in self._values:
            return
        twin = next((other for other, known in self._values.items() if known is value), None)
        self._values[name] = value
        if twin and not isinstance(value, SCALARS):
            statement = f"{name} = {twin}"
        elif isinstance(value, types.ModuleType):
            statement = f"import {value.__name__}"
            statement += "" if name == value.__name__ else f" as {name}"
        elif _is_definition(value) and is_library(value.__module__):
            statement = f"from {value.__module__} import {value.__name__} as {name}"
        elif _is_definition(value):
            statement = self._source(name, value)
        else:
            statement = f"{name} = {self.spelled(value)}"
        self.statements.append(statement)

    def spelled(self, value: Any) -> str:
        kind: Any = type(value)
        if isinstance(value, torch.Tensor) and value.numel() <= _MOST_LITERALS:
            literal = printing.tensor_literal(value.detach())
            return f"{literal}.requires_grad_()" if value.requires_grad else literal
        if kind is dict:
            pairs = (f"{self.spelled(key)}: {self.spelled(value[key])}" for key in value)
            return f"{{{', '.join(pairs)}}}"
        if kind in (list, tuple, set):
            items = "".join(f"{self.spelled(item)}, " for item in value)
            return {list: f"[{items}]", tuple: f"({items})", set: f"set([{items}])"}[kind]
        if value is None or kind in SCALARS or kind is torch.dtype:
            return printing.literal(value, {})
        if _is_definition(value) and value.__name__.isidentifier():
            self.define(value.__name__, value)
            return value.__name__
        if not is_library(kind.__module__):  # a guess, which the first run puts to the test
            return f"{self.spelled(kind)}()"
        raise KitError(f"a script cannot spell out its {kind.__name__}")

    def _source(self, name: str, value: Any) -> str:
        node = _definition_of(value)
        if isinstance(node, ast.Lambda):
            text = f"{name} = {ast.unparse(node)}"
        else:
            node.name = name
            text = ast.unparse(without_compiles(node))
        known = _variables_of(value)
        for needed in sorted(syntax.undefined_names(text) & known.keys()):
            self.define(needed, known[needed])
        return text


def _is_definition(value: Any) -> bool:
    return inspect.isroutine(value) or inspect.isclass(value)


def _variables_of(value: Any) -> dict[str, Any]:
    if inspect.isclass(value):
        return vars(sys.modules[value.__module__])
    value = inspect.unwrap(value)
    return value.__globals__ | dict(inspect.getclosurevars(value).nonlocals)


def _definition_of(value: Any) -> Any:
    """`inspect` finds neither a class in a notebook's cell, nor where a lambda begins and ends."""
    is_class = inspect.isclass(value)
    functions = filter(inspect.isfunction, vars(value).values() if is_class else [value])
    for function in functions:
        code = inspect.unwrap(function).__code__
        text = textwrap.dedent("".join(linecache.getlines(code.co_filename)))
        for node in ast.walk(ast.parse(text)) if syntax.is_python(text) else ():
            if is_class:
                is_it = isinstance(node, ast.ClassDef) and node.name == value.__name__
            elif isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                is_it = first == code.co_firstlineno and node.name == code.co_name
            else:
                is_lambda = isinstance(node, ast.Lambda) and code.co_name == "<lambda>"
                is_it = is_lambda and node.lineno == code.co_firstlineno  # type: ignore[attr-defined]
            if is_it:
                return node
    raise KitError(f"the source of {value.__name__} cannot be found")
