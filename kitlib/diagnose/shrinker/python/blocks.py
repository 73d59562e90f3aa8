"""Open a block: put one branch, one round of a loop or a function's body in its place."""

import ast
import copy
from collections.abc import Iterator

Statements = list[ast.stmt]
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MOST_ROUNDS = 8


def outside_definitions(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when this one does."""
    yield node
    if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from outside_definitions(child)


def assignment(target: ast.expr | str, value: ast.expr) -> ast.stmt:
    target = ast.Name(target, ast.Store()) if isinstance(target, str) else target
    return ast.Assign([target], value, lineno=0)


def opened(statement: ast.stmt) -> Iterator[Statements]:
    match statement:
        case ast.If(_, body, orelse):
            yield from filter(None, [body, orelse])
        case ast.Try(body, _, orelse):
            yield body + orelse
        case ast.While(_, body) | ast.With(_, body):
            yield body
        case ast.For(target, items, body):
            for item in _items_of(items):
                yield [assignment(target, item), *body]


def _items_of(items: ast.expr) -> list[ast.expr]:
    match items:
        case ast.Tuple(elements) | ast.List(elements):
            return elements[:_MOST_ROUNDS]
        case ast.Call(ast.Name("range"), [ast.Constant(int(count))]):
            return [ast.Constant(index) for index in range(min(count, _MOST_ROUNDS))]
    each = (f"list({ast.unparse(items)})[{index}]" for index in range(_MOST_ROUNDS))
    return [ast.parse(text, mode="eval").body for text in each]


def inlined(call: ast.Call, function: ast.FunctionDef) -> Statements:
    """The function's body in place of a call to it. Its locals become globals."""
    function = copy.deepcopy(function)
    parameters = function.args
    positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
    values = dict(zip(reversed(positional), reversed(parameters.defaults), strict=False))
    for each, default in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True):
        values |= {each.arg: default} if default else {}
    values |= dict(zip(positional, call.args, strict=False))
    values |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if parameters.vararg:
        values[parameters.vararg.arg] = ast.Tuple(call.args[len(positional) :], ast.Load())
    if parameters.kwarg:
        values[parameters.kwarg.arg] = ast.Dict([], [])
    bindings = [assignment(name, x) for name, x in values.items() if ast.unparse(x) != name]
    body = [_WithoutReturns().visit(each) for each in function.body]
    for decorator in reversed(function.decorator_list):  # such as torch.no_grad()
        body = [ast.With([ast.withitem(decorator)], body, lineno=0)]
    return bindings + body


class _WithoutReturns(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        return ast.Expr(node.value) if node.value else ast.Pass()

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Pass()
