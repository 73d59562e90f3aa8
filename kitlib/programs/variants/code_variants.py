"""Vary a case's code: its arguments, its forms of call, what surrounds them, and its Python."""

import ast
import contextlib
import inspect
import itertools
import json
import re
from collections.abc import Iterator, MutableMapping, MutableSequence, MutableSet
from typing import Any

import torch

from kitlib.internals import opinfo
from kitlib.programs.trees import CASE_MODULE
from kitlib.programs.variants import modes
from kitlib.programs.variants.annotated import Annotated
from kitlib.programs.variants.data_variants import Variant

# The calls that do what an operator does.
_OPERATORS: dict[type, tuple[str, ...]] = {
    ast.Add: ("torch.add({}, {})",),
    ast.Sub: ("torch.sub({}, {})",),
    ast.Mult: ("torch.mul({}, {})",),
    ast.Div: ("torch.div({}, {})",),
    ast.FloorDiv: ('torch.div({}, {}, rounding_mode="floor")', "{}.clone().floor_divide_({})"),
    ast.Mod: ("torch.remainder({}, {})",),
    ast.Pow: ("torch.pow({}, {})",),
    ast.MatMult: ("torch.matmul({}, {})",),
    ast.LShift: ("torch.bitwise_left_shift({}, {})",),
    ast.RShift: ("torch.bitwise_right_shift({}, {})",),
}
_OPPOSITES = [("is", "is not"), ("==", "!="), ("in", "not in"), ("<", ">="), (">", "<=")]
_SIBLINGS = ("+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "is", "|", "&")
_USES = {
    "a view of the result": "{}.unsqueeze(0)",
    "arithmetic on the result": "{} * 2",
    "a slice of the result": "{}[..., 1:]",
    "a sum of the result": "{}.sum()",
}
# The last two are a loss's deprecated ways to give `reduction`.
_NOT_VARIED = ("device", "layout", "pin_memory", "generator", "out", "reduce", "size_average")
_OBJECTS = ("object()", "[]", "{}", "set()", "torch.ones(1)", "torch.nn.ReLU()", "(lambda: 0)")
_KEYS = ("7", '"other"', "(1, 2)", "2.5", "None")
_CONTAINERS = {
    list: ("tuple({})", "collections.deque({})", "[*{}, *{}]", "{}[:1]", "{}[:0]", "{}[::-1]"),
    tuple: ("list({})", "(*{}, *{})", "{}[:1]", "{}[:0]", "{}[::-1]"),
    set: ("frozenset({})", "set()"),
    dict: (
        *("dict({})", "collections.OrderedDict({})", "collections.defaultdict(int, {})"),
        *("type({})(reversed({}.items()))", "type({})({}, more=1)"),
    ),
}


def arguments(case: Annotated) -> Iterator[Variant]:
    """Other values for the constants in the code, and the keywords that its calls leave out."""
    for call in _calls(case):
        name, callee = _name(call), case.values[call.func]
        given = [*map(case.text, call.args), *map(case.text, call.keywords)]
        for parameter, (kind, default) in _parameters(callee).items():
            kept = [each for each in given if not each.startswith(f"{parameter}=")]
            for text in _choices(case, call, parameter, kind, default):
                # It may have been given by position, and is then taken to be the last of those.
                for others in (kept, kept[: len(call.args) - 1] + kept[len(call.args) :]):
                    source = _with_arguments(case, call, [*others, f"{parameter}={text}"])
                    family = f"{name} {parameter}"
                    if "dim" in parameter or text.startswith('"'):  # each takes a way of its own
                        family += f" {text}"
                    yield Variant(family, f"{parameter}={text} in {name}", source)
        for at in reversed(range(len(given))):
            source = _with_arguments(case, call, given[:at] + given[at + 1 :])
            yield Variant(f"{name} without", f"{name} without `{given[at]}`", source)
    inside = [each for node in case.origins if node not in case.inputs for each in ast.walk(node)]
    yield from _other_constants(case, case.code + inside)


def forms(case: Annotated) -> Iterator[Variant]:
    """Method, function, in place, `out=`, and an argument by its keyword or by its position."""
    for call in _calls(case):
        name, args = _name(call), [*map(case.text, call.args), *map(case.text, call.keywords)]
        receiver = getattr(call.func, "value", call.func)
        is_method, texts = case.is_tensor(receiver), {}
        if is_method or (case.text(receiver) == "torch" and call.args):
            first, rest = (receiver, args) if is_method else (call.args[0], args[1:])
            x, result = case.operand(first), case.values.get(call, case.values.get(first))
            texts["as a function"] = f"torch.{name}({', '.join([x, *rest])})"
            texts["as a method"] = f"{x}.{name}({', '.join(rest)})"
            texts["in place"] = f"{x}.clone().{name}_({', '.join(rest)})"
            if isinstance(result, torch.Tensor):
                out = f"out=torch.empty({tuple(result.shape)}, dtype={result.dtype})"
                texts["with out="] = f"torch.{name}({', '.join([x, *rest, out])})"
            if is_method and call.func.attr != name:  # type: ignore[attr-defined]
                texts["as a function in place"] = f"torch.{name}_({', '.join([x, *rest])})"
        elif isinstance(call.func, ast.Attribute):
            x = case.operand(receiver)
            texts["unbound"] = f"type({x}).{call.func.attr}({', '.join([x, *args])})"
        for form, text in texts.items():
            yield Variant(f"{name} {form}", f"{name} {form}", case.edited({call: text}))
        for parameter in _parameters(case.values[call.func]) if call.args else ():
            source = case.edited({call.args[-1]: f"{parameter}={case.text(call.args[-1])}"})
            yield Variant(f"{name} {parameter}=", f"{name} given {parameter} by keyword", source)
        for first in (each for each in call.keywords[:1] if each.arg):
            source = case.edited({first: case.text(first.value)})
            yield Variant(f"{name} by position", f"{name} given {first.arg} by position", source)
    for node in case.code:
        if isinstance(node, ast.BinOp) and case.is_tensor(node):
            for form in _OPERATORS.get(type(node.op), ()):
                text = form.format(case.operand(node.left), case.operand(node.right))
                yield Variant(form, f"`{text}` for `{case.text(node)}`", case.edited({node: text}))


def surroundings(case: Annotated) -> Iterator[Variant]:
    """What is done to the inputs first, and to the result afterwards."""
    for node in case.code:
        if isinstance(node, ast.Return) and node.value and case.is_tensor(node.value):
            for change, use in _USES.items():
                text = use.format(case.operand(node.value))
                yield Variant(change, change, case.edited({node.value: text}))
        if isinstance(node, ast.FunctionDef) and node.name in ("fn", "forward"):
            first = node.body[0]
            for name in (each.arg for each in node.args.args if each.arg != "self"):
                for change, made in (("computed", f"{name} * 1"), ("a view", f"{name}[...]")):
                    source = _before(case, first, f"{name} = {made}")
                    yield Variant(change, f"{name} is {change}", source)


def other_modes(case: Annotated) -> Iterator[Variant]:
    families = {modes.NO_GRAD: modes.REPEATED, modes.NO_GRADIENTS: modes.GRADIENTS}
    for mode, source in modes.in_each_mode(case.source, modes.OF_A_REVIEW).items():
        yield Variant(families.get(mode, mode), mode, source)


def python(case: Annotated) -> Iterator[Variant]:
    """For a fault in Dynamo: the same test the other way round, and other objects to work on."""
    yield from _other_constants(case, case.setup)
    yield from _other_keys(case)
    yield from _other_ways_in(case)
    yield from _other_changes_of_shape(case)
    objects: dict[type, list[ast.AST]] = {}
    packing = _packing(case)
    for node in (each for each in case.code + case.setup if each not in packing):
        texts: list[str] = []
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            left, sign, right = _parts(case, node)
            signs = [b for pair in _OPPOSITES for a, b in (pair, pair[::-1]) if a == sign]
            texts = [f"not ({left} {other} {right})" for other in signs]
            texts = [f"({each})" for each in (*texts, f"{right} {sign} {left}")]
        elif isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict | ast.Call):
            value = case.values.get(node)
            displays = {ast.List: list, ast.Tuple: tuple, ast.Set: set, ast.Dict: dict}
            kind = displays.get(type(node), type(value))
            for base in (each for each in _CONTAINERS if issubclass(kind, each)):
                texts = [form.replace("{}", case.operand(node)) for form in _CONTAINERS[base]]
            if kind is object or kind.__module__.startswith(CASE_MODULE):
                objects.setdefault(kind, []).append(node)
        for text in texts:
            source = case.edited({node: text})
            if "collections." in text:
                source = f"import collections\n{source}"
            yield Variant(text, f"`{text}` for `{case.text(node)}`", source)
    for kind, nodes in objects.items():
        for text in _OBJECTS:
            source = case.edited(dict.fromkeys(nodes, text))
            yield Variant(f"{kind} {text}", f"`{text}` for each {kind.__name__}", source)


def methods(case: Annotated) -> Iterator[Variant]:
    """For a fault in Dynamo: each container also has one of its methods called, once it is made."""
    named = [x for x in case.code if isinstance(x, ast.Name) and x in case.values]
    values = {each.id: case.values[each] for each in reversed(named)}
    tensors = [name for name, value in values.items() if isinstance(value, torch.Tensor)]
    constants = [each.value for each in case.code if isinstance(each, ast.Constant)]
    keys = [x for x in constants if isinstance(x, str) and x != ast.get_docstring(case.tree, False)]
    item = tensors[0] if tensors else "3"
    for name, value in values.items():
        if not isinstance(value, MutableSequence | MutableSet | MutableMapping):
            continue
        choices = ["", item, f"[{item}]", f"0, {item}"]
        if isinstance(value, MutableMapping):
            key = json.dumps(keys[-1]) if keys else repr(next(iter(value), 0))
            choices = ["", f"{key}, 3", key, f"{{{key}: 3}}"]
        first = _first_statement_that_reads(case, name)
        for method in (each for each in dir(value) if not each.startswith("_")):
            for given in choices if first else ():
                call = f"{name}.{method}({given})"
                yield Variant(f"{name}.{method}", f"`{call}` first", _before(case, first, call))


def with_number(case: Annotated, number: float) -> Iterator[Variant]:
    """This number in place of each one in the code."""
    for node in case.code:
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            change = f"{number} for {node.value!r}"
            yield Variant(change, change, case.edited({node: str(number)}))


def number_first(case: Annotated) -> Iterator[Variant]:
    """For `1 - x`, other operators as functions. With a sign, Python would swap the operands."""
    for node in case.code:
        if isinstance(node, ast.BinOp) and case.is_tensor(node) and not case.is_tensor(node.left):
            left, sign, right = _parts(case, node)
            for kind, (form, *_) in _OPERATORS.items():
                if not isinstance(node.op, kind):
                    text = form.format(left, right)
                    change = f"`{text}` for `{case.text(node)}`"
                    yield Variant(f"a number and {sign}", change, case.edited({node: text}))


def siblings(case: Annotated) -> Iterator[Variant]:
    """Another operator or method in the same place. It may well have faults of its own."""
    for node in case.code:
        if isinstance(node, ast.BinOp) or (isinstance(node, ast.Compare) and len(node.ops) == 1):
            left, sign, right = _parts(case, node)
            for other in _SIBLINGS:
                source = case.edited({node: f"({left} {other} {right})"})
                yield Variant(sign, f"`{other}` for `{sign}`", source)
    for call in _calls(case):
        if isinstance(call.func, ast.Attribute):
            owner, name = case.values.get(call.func.value), _name(call)
            is_wide = isinstance(owner, torch.Tensor | torch.nn.Module | type(ast))
            for other in dir(owner):
                if not other.startswith("_") and (not is_wide or other.startswith(name[:4])):
                    source = case.edited({call.func: f"{case.operand(call.func.value)}.{other}"})
                    yield Variant(name if is_wide else other, f"{other} for {name}", source)


def _before(case: Annotated, statement: Any, line: str) -> str:
    """The source with one more line before a statement."""
    return case.edited({statement: f"{line}\n{' ' * statement.col_offset}{case.text(statement)}"})


def _first_statement_that_reads(case: Annotated, name: str) -> ast.stmt | None:
    for function in (each for each in case.code if isinstance(each, ast.FunctionDef)):
        for statement in function.body:
            names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
            if any(each.id == name and isinstance(each.ctx, ast.Load) for each in names):
                return statement
    return None


def _calls(case: Annotated) -> list[ast.Call]:
    calls = [each for each in case.code if isinstance(each, ast.Call)]
    return [each for each in calls if each.func in case.values]


def _name(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", "the call")).removesuffix("_")


def _parts(case: Annotated, node: ast.BinOp | ast.Compare) -> tuple[str, str, str]:
    a, b = ast.Name("a"), ast.Name("b")
    if isinstance(node, ast.BinOp):
        right, bare = node.right, ast.unparse(ast.BinOp(a, node.op, b))
    else:
        right, bare = node.comparators[0], ast.unparse(ast.Compare(a, node.ops, [b]))
    return case.operand(node.left), bare[2:-2], case.operand(right)


def _with_arguments(case: Annotated, call: ast.Call, given: list[str]) -> str:
    return case.edited({call: f"{case.text(call.func)}({', '.join(given)})"})


def _parameters(callee: Any) -> dict[str, tuple[str, Any]]:
    """The type and default of each parameter that could be given by keyword."""
    with contextlib.suppress(ValueError, TypeError):
        listed = inspect.signature(callee).parameters.values()
        named = [x for x in listed if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
        if named:
            return {x.name: (str(x.annotation), x.default) for x in named}
    return opinfo.parameters(getattr(callee, "__name__", ""))


def _choices(case: Annotated, call: ast.Call, name: str, kind: str, default: Any) -> list[str]:
    """Values to try for a parameter. Eager weeds out those that make no sense."""
    if name in _NOT_VARIED and "str" not in kind:  # scatter's `reduce` is a word, and counts
        return []
    if isinstance(default, bool):
        return [str(not default)]
    if "dim" in name:
        return ["0", "-1", "(0, 1)"]
    if "dtype" in name:
        return ["torch.float64", "torch.int32"]
    if "str" in kind or isinstance(default, str):
        function = getattr(torch, _name(call), None) or case.values[call.func]
        words = re.findall(r"""['"]([a-z_-]+)['"]""", function.__doc__ or "")
        if name == "reduction":  # a loss function leaves these to the docstring of its class
            words += ["sum", "none"]
        return [f'"{word}"' for word in dict.fromkeys(words) if word != default]
    if "Tensor" in kind:
        return [f"{case.operand(each)} * 2" for each in call.args if case.is_tensor(each)][:1]
    return [] if default is inspect.Parameter.empty else ["2", "0.5", "-1", "0"]


def _other_keys(case: Annotated) -> Iterator[Variant]:
    """A constant of another type, in every place where one constant stands."""
    places: dict[str, list[ast.AST]] = {}
    for node in case.code + case.setup:
        if isinstance(node, ast.Constant) and type(node.value) in (str, int):
            places.setdefault(repr(node.value), []).append(node)
    for old, nodes in places.items():
        for new in _KEYS if len(nodes) > 1 else ():
            yield Variant(new, f"{new} for each {old}", case.edited(dict.fromkeys(nodes, new)))


def _packing(case: Annotated) -> list[ast.AST]:
    """The tuples and lists that only carry the arguments, and that the function never sees."""
    found: list[ast.AST] = []
    for function in (each for each in case.setup if isinstance(each, ast.FunctionDef)):
        for returned in (x.value for x in function.body if isinstance(x, ast.Return) and x.value):
            found.append(returned)
            if function.name == "calls":
                found += getattr(returned, "elts", [])
    return found


def _other_ways_in(case: Annotated) -> Iterator[Variant]:
    """Dynamo guards a value by the way in which it was fetched, and by what came before it."""
    for node in case.code:
        if isinstance(node, ast.FunctionDef) and node.name == "fn" and node.args.args:
            names = ast.unparse(ast.Tuple([ast.Name(each.arg) for each in node.args.args]))
            unpacking = f"{names.removeprefix('(').removesuffix(')')} = packed"
            lines = _before(case, node.body[0], unpacking).split("\n")
            lines[node.lineno - 1] = "def fn(*packed):"
            change = "its arguments in one tuple"
            yield Variant(change, change, "\n".join(lines))
    for node in _packing(case):
        if isinstance(node, ast.List) and not any(map(case.is_tensor, node.elts)):
            change = "its calls in the opposite order"
            yield Variant(change, change, case.edited({node: f"{case.text(node)}[::-1]"}))


def _other_changes_of_shape(case: Annotated) -> Iterator[Variant]:
    """Where a tensor's shape changes in place, each other operator that does so."""
    kin = opinfo.in_place_views()
    for call in _calls(case):
        if isinstance(call.func, ast.Attribute) and call.func.attr in kin:
            for name, given in itertools.product(kin, ("", "0", "0, 1")):
                text = f"{case.operand(call.func.value)}.{name}({given})"
                yield Variant(name, f"`{text}` for `{case.text(call)}`", case.edited({call: text}))


def _other_constants(case: Annotated, nodes: list[ast.AST]) -> Iterator[Variant]:
    negative = [x for x in nodes if isinstance(x, ast.UnaryOp) and isinstance(x.op, ast.USub)]
    signed = {x.operand: x for x in negative}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            whole, value = signed.get(node, node), -node.value if node in signed else node.value
            if isinstance(value, bool):
                others: list[Any] = [not value]
            elif isinstance(value, int):
                others = [value + 1, -value, value - 1, 0, value + 0.5]
            else:
                others = [-value, value * 3, 0.0, 1.0, round(value)]
            for other in (each for each in others if repr(each) != repr(value)):
                source = case.edited({whole: f"({other})" if other < 0 else str(other)})
                family = f"{node.lineno}:{node.col_offset}"
                yield Variant(family, f"{other} for {value}", source)
