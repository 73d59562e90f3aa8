"""Rewrite a script as a case file.

What comes before the compiled calls in question stays at the top level, with no torch.compile in
it. What the script called becomes `fn`, and the calls become `inputs()` or `calls()`.
"""

import ast
import copy
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kitlib.diagnose.shrinker.python import blocks
from kitlib.diagnose.shrinker.python.blocks import DEFINITIONS, Statements, outside_definitions
from kitlib.programs.files import syntax

# The marks on a call of the compiled function, and on a call that leads to one.
_SITE, _ON_THE_WAY = "is_site", "leads_to_a_site"
_NAMES_OF_A_CASE = {"fn", "inputs", "calls", "expected", "OPTIONS", "COMPARE"}
_MOST_FORMS = 200  # a function that calls itself could be opened without end
_TOOLS = ("onnx", "onnxruntime", "matplotlib", "pytest")
_IMPORTS = (ast.Import, ast.ImportFrom)
_ONLY_SHOWS = re.compile(
    r"assert |(print|[\w.]*(assert_\w+|synchronize|dynamo\.reset|compiler\.reset))\("
)


def flat_cases(
    text: str, stacks: Sequence[Sequence[Any]], options: str, gradients: bool, args: Sequence[str]
) -> Iterator[str]:
    """Cases that may behave as the script does, the nearest to it first.

    `stacks` holds the sites of each call in question, and `options` is OPTIONS as Python.
    """
    tree = ast.parse(text)
    calls = {(x.end_lineno, x.end_col_offset): x for x in ast.walk(tree) if isinstance(x, ast.Call)}
    for stack in stacks:
        for site in stack:
            if call := calls.get((site.end_line, site.end_column)):
                setattr(call, _SITE if site is stack[-1] else _ON_THE_WAY, True)
    _rename(tree, {name: f"{name}_" for name in _NAMES_OF_A_CASE})
    body = without_compiles(tree).body
    if args or re.search(r"argparse|argv", text):
        after_futures = sum(getattr(each, "module", "") == "__future__" for each in body)
        body[after_futures:after_futures] = _parsed(f"import sys\nsys.argv[1:] = {list(args)}")
    constants = [] if options == "{}" else _parsed(f"OPTIONS = {options}")
    constants += _parsed("COMPARE = ['gradients']") if gradients else []
    for form in itertools.islice(_forms(body, {}), _MOST_FORMS):
        if case := _case(copy.deepcopy(form), constants):
            yield case


def _forms(body: Statements, functions: dict[str, ast.FunctionDef]) -> Iterator[Statements]:
    """The statements as they are, and then with ever more of the blocks around a site opened."""
    yield body
    functions = functions | {x.name: x for x in body if isinstance(x, ast.FunctionDef)}
    index = next((i for i, each in enumerate(body) if _marked(each, _SITE, _ON_THE_WAY)), None)
    if index is None:
        return
    before, statement, after = body[:index], body[index], body[index + 1 :]
    if isinstance(statement, ast.With):  # it may set a mode, so it stays around the calls
        for inner in _forms(statement.body, functions):
            start = next((i for i, each in enumerate(inner) if _marked(each, _SITE)), 0)
            narrowed = ast.With(statement.items, inner[start:], lineno=0)
            yield [*before, *inner[:start], narrowed, *after]
        return
    replacements = list(blocks.opened(statement))
    for call in [] if replacements else _marked(statement, _ON_THE_WAY)[:1]:
        if function := functions.get(ast.unparse(call.func)):
            replacements = [blocks.inlined(call, function)]
    for replacement in replacements:
        if any(_marked(each, _SITE, _ON_THE_WAY) for each in replacement):
            yield from _forms([*before, *replacement, *after], functions)


def _case(body: Statements, constants: Statements) -> str | None:
    """None if the calls are still too deep in the script."""
    places = [index for index, each in enumerate(body) if _marked(each, _SITE)]
    if not places or any(_marked(each, _ON_THE_WAY) for each in body):
        return None
    head, middle = body[: places[0]], body[places[0] : places[-1] + 1]
    fn, _ = _function_and_arguments(_marked(middle[0], _SITE)[0])
    if "__name__" in _read(middle) or _read([fn]) & _bound(middle):
        return None
    steps = _as_yields(middle, set())
    head = _without_unused(head, _read([fn, *steps, *constants]))
    head, fn = _named_fn(head, fn, steps)
    head, setup = _split_off_inputs(head, _read([fn, *constants]))
    match steps:
        case [ast.Expr(ast.Yield(arguments))]:
            name, steps = "inputs", [*setup, ast.Return(arguments)]
        case _:
            name, steps = "calls", [*setup, *steps]
    if shared := sorted(_bound(steps) & (_bound(head) | _globals_read(head))):
        steps.insert(0, ast.Global(shared))
    maker: Any = _parsed(f"def {name}(): pass")[0]
    maker.body = steps
    naming = [] if ast.unparse(fn) == "fn" else [blocks.assignment("fn", fn)]
    text = ast.unparse(ast.Module([*head, *naming, *constants, maker], [])) + "\n"
    return text if syntax.is_python(text) else None


def _function_and_arguments(site: ast.Call) -> tuple[ast.expr, ast.expr]:
    """A case's arguments are all positional, or all keywords. Others are bound to `fn`."""
    if syntax.names_a_compiler(site.func) and site.args:  # an export
        given = [*site.args[1:2], *(x.value for x in site.keywords if x.arg == "args")]
        return site.args[0], given[0] if given else ast.Tuple([], ast.Load())
    if not site.args and site.keywords:
        keys: Any = [ast.Constant(each.arg) if each.arg else None for each in site.keywords]
        return site.func, ast.Dict(keys, [each.value for each in site.keywords])
    fn = site.func
    if site.keywords:
        partial = ast.parse("__import__('functools').partial", mode="eval").body
        fn = ast.Call(partial, [fn], site.keywords)
    return fn, ast.Tuple(site.args, ast.Load())


def _as_yields(body: Statements, results: set[str]) -> Statements:
    """Each site yields its arguments. `results` gathers the names that then have no value."""
    steps: Statements = []
    for statement in body:
        sites = _marked(statement, _SITE)
        if hasattr(statement, "body") and not isinstance(statement, DEFINITIONS):
            for part in (statement, *getattr(statement, "handlers", ())):
                for field in ("body", "orelse", "finalbody"):
                    if inner := getattr(part, field, None):
                        setattr(part, field, _as_yields(inner, results) or [ast.Pass()])
            if sites or not _read([statement]) & results:
                steps.append(statement)
        elif sites:
            steps += [_yielding(site, statement) for site in sites]
            results |= _bound([statement])
        elif _read([statement]) & results:
            results |= _bound([statement])
        elif not _ONLY_SHOWS.match(ast.unparse(statement)):
            steps.append(statement)
    return steps


def _yielding(site: ast.Call, statement: ast.stmt) -> ast.stmt:
    _, arguments = _function_and_arguments(site)
    for node in ast.walk(statement):
        if isinstance(node, ast.ListComp | ast.GeneratorExp) and site in ast.walk(node.elt):
            return ast.Expr(ast.YieldFrom(ast.GeneratorExp(arguments, node.generators)))
    return ast.Expr(ast.Yield(arguments))


def _without_unused(head: Statements, needed: set[str]) -> Statements:
    """Without what only prints or asserts, and the variables and functions that nothing reads."""
    head = [x for x in head if not _ONLY_SHOWS.match(ast.unparse(x)) and not _is_remark(x)]
    head = [x for x in head if not _is_unused_tool(x, needed | _read(head))]
    while True:
        read = needed | _read(head)
        kept = [each for each in head if not _only_defines(each) or _bound([each]) & read]
        if len(kept) == len(head):
            return kept
        head = kept


def _is_unused_tool(statement: ast.stmt, read: set[str]) -> bool:
    """Old releases lack these packages. Any other import may be there to register an operator."""
    match statement:
        case ast.Import([ast.alias(name, alias)]):
            package = name.partition(".")[0]
            return package in _TOOLS and (alias or package) not in read
    return False


def _is_remark(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, DEFINITIONS):
        return not statement.decorator_list  # a decorator may register an operator
    return isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)


def _named_fn(head: Statements, fn: ast.expr, steps: Statements) -> tuple[Statements, ast.expr]:
    """Follow `compiled = f` back to `f`, and call that `fn` if it is a plain function."""
    binders = [each for each in head if ast.unparse(fn) in _bound([each])]
    match binders:
        case [ast.Assign([ast.Name()], ast.Name() as original)]:
            rest = [each for each in head if each not in binders]
            if ast.unparse(fn) not in _read([*rest, *steps]):
                return _named_fn(rest, original, steps)
        case [ast.FunctionDef() | ast.Assign([ast.Name()], ast.Lambda())]:
            _rename(ast.Module([*head, *steps], []), {ast.unparse(fn): "fn"})
            return head, ast.Name("fn", ast.Load())
    return head, fn


def _split_off_inputs(head: Statements, needed: set[str]) -> tuple[Statements, Statements]:
    """The last statements move into `inputs()`, as far back as `fn` has no use for them."""
    definitions: Statements = [x for x in head if isinstance(x, (*DEFINITIONS, *_IMPORTS))]
    needed = needed | _globals_read(definitions)
    setup: Statements = []
    for statement in reversed([each for each in head if each not in definitions]):
        is_seed = ast.unparse(statement).startswith("torch.manual_seed(")
        if not is_seed and (not _only_defines(statement) or _bound([statement]) & needed):
            break
        setup.insert(0, statement)
    return [each for each in head if each not in setup], setup


def without_compiles(tree: Any) -> Any:
    return _WithoutCompiles().visit(tree)


class _WithoutCompiles(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        is_curried = isinstance(node.func, ast.Call) and not node.func.args
        self.generic_visit(node)
        if name in ("torch.compile", "compile"):
            given = [*node.args, *(each.value for each in node.keywords if each.arg == "model")]
            return given[0] if given else node
        if isinstance(node.func, ast.Call) and _compiles(node.func.func) and node.args:
            return node.args[0] if is_curried or "optimize" in name else node
        if isinstance(node.func, ast.Attribute) and _compiles(node.func):  # model.compile()
            return ast.Constant(None) if node.func.attr == "compile" else node
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [
            x for x in node.decorator_list if not any(map(_compiles, ast.walk(x)))
        ]
        return self.generic_visit(node)


def _compiles(node: ast.AST) -> bool:
    return syntax.names_a_compiler(node) and not ast.unparse(node).endswith("export")


def _marked(statement: ast.stmt, *marks: str) -> list[ast.Call]:
    calls = (node for node in outside_definitions(statement) if isinstance(node, ast.Call))
    return [call for call in calls if any(hasattr(call, mark) for mark in marks)]


def _read(nodes: Iterable[ast.AST]) -> set[str]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if not isinstance(name.ctx, ast.Store)}


def _globals_read(definitions: Statements) -> set[str]:
    text = ast.unparse(ast.Module(definitions, []))
    declared = (x for each in definitions for x in ast.walk(each) if isinstance(x, ast.Global))
    return syntax.undefined_names(text) | {name for each in declared for name in each.names}


def _bound(statements: Statements) -> set[str]:
    names = set()
    for node in (each for statement in statements for each in outside_definitions(statement)):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _rename(tree: ast.Module, names: dict[str, str]) -> None:
    methods = {x for node in ast.walk(tree) if isinstance(node, ast.ClassDef) for x in node.body}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [names.get(name, name) for name in node.names]
        elif isinstance(node, ast.FunctionDef) and node not in methods:
            node.name = names.get(node.name, node.name)


def _parsed(text: str) -> Statements:
    return ast.parse(text).body
