"""The rules that turn a right line of source into one that a tired maintainer could have written.

Each rule looks at one node of the syntax tree, and yields the changes that it could make there.
Whether a change gives a wrong result is for `search.py` to find out.
"""

import ast
import bisect
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kitlib.paths import digest

CONDITION = "a lost condition"
ORDER = "a lost order"
CAST = "a lost cast or promotion"
DIM = "a wrong dim or rank"
KEYWORD = "a dropped keyword"
OFF_BY_ONE = "an off-by-one"
STEP = "a lost step of a calculation"
TWIN = "a name mixed up with its twin"

_LONGEST_BRANCH = 6  # lines. Nobody forgets a longer one.
# Calls that return a tidied form of one argument, with that argument's position.
_TIDIERS = {
    **dict.fromkeys(["abs", "sorted", "reversed", "int", "float", "bool", "to_dtype"], 0),
    **dict.fromkeys(["_maybe_convert_to_dtype", "convert_element_type", "clamp", "clamp_min"], 0),
    **dict.fromkeys(["canonicalize_dim", "canonicalize_dims", "canonicalize_idx"], 1),
}
_TIDYING_METHODS = ("to", "float", "long", "type_as", "abs", "clamp", "clamp_min", "clone", "copy")
_BOUNDS = ("min", "max", "sym_min", "sym_max", "Min", "Max", "minimum", "maximum")
_TWINS = [("h", "w"), ("lo", "hi"), ("low", "high"), ("left", "right"), ("lhs", "rhs")]
_TWINS += [("start", "end"), ("min", "max"), ("dim1", "dim2"), ("in", "out"), ("row", "col")]
_OPERANDS = [("a", "b"), ("x", "y"), ("self", "other"), ("input", "target"), ("dim1", "dim2")]
_OPERANDS += [("h", "w"), ("row", "col"), ("left", "right"), ("lhs", "rhs")]
_ALMOST = {"<": "<=", ">": ">=", "lt": "le", "gt": "ge"}
_ALMOST |= {value: key for key, value in _ALMOST.items()}
# Keywords that have a default, and that bear on a result. ONNX's attributes end with their type.
_OPTIONS = re.compile(
    r"dtype|^dims?$|keepdim|alpha|beta|offset|eps|accumulate|reverse|correction|mode|^step|^value$"
    r"|^key$|maxlen|^last|^(?!to_i).*_[ifs]$"
)
# What an operator works on. Without it every call is wrong, and nobody would merge that.
_DATA = re.compile(
    rb"(self|input|inputSize|target|other|result|loss|index|grad\w*|\w+_grad|[abxyz])\b"
)
# Without such a part of a condition, the code raises or takes another method's branch.
_GUARDS = re.compile(rb'isinstance|is (not )?None|hasattr|_is_(value|none)|kwargs|== "')
# A mistake in one of these changes no result.
_CHECKS_AND_LOGS = re.compile(r"check|assert|warn|unimplemented|^raise_|^(debug|info)$")


@dataclass(frozen=True)
class Mistake:
    """One change to one function. Like `patch.Edit`, it can be planted in a working copy."""

    file: str  # relative to the torch package
    function: str  # its qualified name
    kind: str
    mark: str  # tells it from the function's other mistakes, in any release that has the line
    line: int
    needs: int  # the line that a program must run for the change to matter
    start: int  # the bytes that it replaces
    end: int
    text: bytes

    def applied_to(self, text: str) -> str:
        source = text.encode()
        return (source[: self.start] + self.text + source[self.end :]).decode()


class _Change(NamedTuple):
    kind: str
    start: int
    end: int
    text: bytes = b""
    needs: int | None = None  # by default the line where it starts


class _Source:
    """A file's text in bytes, which is what the syntax tree counts in."""

    def __init__(self, text: str) -> None:
        self.data = text.encode()
        self.lines = self.data.split(b"\n")
        self.starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        self.tree = ast.parse(text)
        self.names: set[str] = set()  # of the function that the rules are looking at

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        start = self.starts[node.lineno - 1] + node.col_offset
        return start, self.starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)

    def bracketed(self, node: ast.expr | ast.keyword) -> tuple[int, int]:
        """The span with the brackets that group the node. Those of a call are not its own."""
        start, end = self.span(node)
        before = re.search(rb"(?<![\w)\]])\(\s*\Z", self.data[max(start - 80, 0) : start])
        after = re.match(rb"\s*\)", self.data[end : end + 80])
        if before and after:
            return start - len(before[0]), end + len(after[0])
        return start, end

    def text(self, node: ast.expr | ast.stmt) -> bytes:
        return self.data[slice(*self.span(node))]

    def reduced(self, kind: str, node: ast.expr, part: ast.expr) -> _Change:
        """Put a part of an expression in its place, and leave no stray bracket behind."""
        text = self.text(part)
        is_plain = isinstance(part, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
        return _Change(kind, *(self.bracketed(node) if is_plain else self.span(node)), text)

    def without(self, kind: str, items: list[ast.expr] | list[ast.AST], at: int) -> _Change:
        """Take one item out of a list of operands or arguments, with the word or comma by it."""
        spans = [self.bracketed(each) for each in items]  # type: ignore[arg-type]
        if at == 0:
            return _Change(kind, spans[0][0], spans[1][0])
        return _Change(kind, spans[at - 1][1], spans[at][1], needs=items[at].lineno)  # type: ignore[attr-defined]

    def deleted(self, kind: str, statement: ast.stmt, needs: int) -> _Change:
        """Take out a statement's lines, and the comment above it that would give it away."""
        first, last = statement.lineno - 1, statement.end_lineno or 0
        while self.lines[first - 1].lstrip().startswith(b"#"):
            first -= 1
        above = self.lines[first - 1].strip()
        if last < len(self.lines) - 1 and not self.lines[last] and above[-1:] in (b"", b":"):
            last += 1
        return _Change(kind, self.starts[first], self.starts[last], needs=needs)


def _lost_operand(node: ast.AST, source: _Source) -> Iterator[_Change]:
    """`a and b` becomes `a`, and `a if c else b` becomes `a`."""
    if isinstance(node, ast.BoolOp):
        for at, value in enumerate(node.values):
            if _GUARDS.search(source.text(value)):
                continue
            if len(node.values) == 2:
                yield source.reduced(CONDITION, node, node.values[1 - at])
            else:
                yield source.without(CONDITION, node.values, at)
    elif isinstance(node, ast.IfExp):
        yield source.reduced(CONDITION, node, node.body)
        yield source.reduced(CONDITION, node, node.orelse)


def _lost_statement(node: ast.AST, source: _Source) -> Iterator[_Change]:
    """A short `if` with no `else` is forgotten, or a line such as `x = tidied(x)`."""
    for field in ("body", "orelse"):
        block = getattr(node, field, None)
        if not isinstance(block, list) or len(block) < 2:
            continue
        for each in block:
            if _is_reassignment(each):
                yield source.deleted(_kind_of(source.text(each), STEP), each, each.lineno)
            elif isinstance(each, ast.If) and not each.orelse:
                is_short = (each.end_lineno or 0) - each.lineno < _LONGEST_BRANCH
                simple = ast.Assign | ast.AugAssign | ast.Return | ast.Continue
                if is_short and all(isinstance(inner, simple) for inner in each.body):
                    yield source.deleted(CONDITION, each, each.body[0].lineno)


def _is_reassignment(statement: ast.stmt) -> bool:
    match statement:
        case ast.AugAssign():
            return True
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return name in _names_in(value)
    return False


def _lost_call(node: ast.AST, source: _Source) -> Iterator[_Change]:
    """`x.to(dtype)` becomes `x`, and so do `abs(x)`, `sorted(x)` and `max(x, 0)`."""
    if not isinstance(node, ast.Call):
        return
    name, kept = _callee(node), []
    if name in _BOUNDS and len(node.args) == 2:
        kept = [each for each in node.args if b"full(" not in source.text(each)]
    elif name in _TIDIERS and len(node.args) > _TIDIERS[name]:
        kept = [node.args[_TIDIERS[name]]]
    if isinstance(node.func, ast.Attribute) and name in _TIDYING_METHODS:
        owner = node.func.value
        if source.text(owner) not in (b"torch", b"ops", b"aten", b"prims", b"copy"):
            kept = [owner]
    if name == "op" and len(node.args) == 2 and source.text(node.args[0]) == b'"Cast"':
        name, kept = "cast", [node.args[1]]
    for part in kept:
        if not isinstance(part, ast.Constant | ast.Starred | ast.GeneratorExp):
            yield source.reduced(_kind_of(name.encode(), STEP), node, part)


def _dropped_keyword(node: ast.AST, source: _Source) -> Iterator[_Change]:
    if isinstance(node, ast.Call) and node.args:
        items: list[ast.AST] = [*node.args, *node.keywords]
        for at, keyword in enumerate(node.keywords, len(node.args)):
            if _OPTIONS.search(keyword.arg or ""):
                yield source.without(KEYWORD, items, at)


def _lost_term(node: ast.AST, source: _Source) -> Iterator[_Change]:
    """`n + 1` becomes `n`, and so do `n + offset`, `n * stride` and `n % size`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Mod):
        pairs = [(node.left, node.right)]
        if isinstance(node.op, ast.Add | ast.Mult):
            pairs.append((node.right, node.left))
        for kept, lost in pairs:
            if isinstance(kept, ast.Constant | ast.List | ast.Tuple):
                continue
            if source.text(lost) == b"1":
                if not _DATA.fullmatch(source.text(kept)):
                    yield source.reduced(OFF_BY_ONE, node, kept)
            elif isinstance(lost, ast.Name | ast.Subscript) and not _DATA.match(source.text(lost)):
                yield source.reduced(STEP, node, kept)


def _wrong_boundary(node: ast.AST, source: _Source) -> Iterator[_Change]:
    """`<` becomes `<=`: in Python, in an operator's name, or in the text of generated C++."""
    if isinstance(node, ast.Compare) and not re.search(rb"opset|numel", source.text(node)):
        (_, start), (end, _) = source.span(node.left), source.span(node.comparators[0])
        pattern = rb"[<>]=?"
    elif isinstance(node, ast.Attribute):
        start, end = source.span(node.value)[1], source.span(node)[1]
        pattern = rb"(?<=\.)[lg][te]$"
    elif isinstance(node, ast.JoinedStr):
        start, end = source.span(node)
        pattern = rb"(?<= )[<>]=?(?= )"
    else:
        return
    for found in re.finditer(pattern, source.data[start:end]):
        other = _ALMOST[found[0].decode()].encode()
        yield _Change(OFF_BY_ONE, start + found.start(), start + found.end(), other)


def _wrong_dim(node: ast.AST, source: _Source) -> Iterator[_Change]:
    """The last dim is taken for granted, or `stride[1]` is copied from `stride[0]`."""
    if isinstance(node, ast.Call) and _callee(node) not in _TIDIERS:
        for value in [*node.args[1:], *(each.value for each in node.keywords)]:
            if isinstance(value, ast.Name) and value.id in ("dim", "axis"):
                yield _Change(DIM, *source.span(value), b"-1")
                yield _Change(DIM, *source.span(value), b"0")
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        others = {b"0": b"1", b"1": b"0", b"-2": b"-1", b"-1": b"-2", b"dim": b"-1"}
        is_per_dim = re.search(rb"size|shape|stride|pad|dilation|kernel", source.text(node.value))
        if is_per_dim and (other := others.get(source.text(node.slice))):
            yield _Change(DIM, *source.span(node.slice), other)


def _swapped_arguments(node: ast.AST, source: _Source) -> Iterator[_Change]:
    if isinstance(node, ast.Call):
        for first, second in itertools.pairwise(node.args):
            if not (isinstance(first, ast.Name) and isinstance(second, ast.Name)):
                continue
            if second.id in _twins_of(first.id, _OPERANDS):
                (start, gap), (gap_end, end) = source.span(first), source.span(second)
                text = second.id.encode() + source.data[gap:gap_end] + first.id.encode()
                yield _Change(ORDER, start, end, text)


def _wrong_twin(node: ast.AST, source: _Source) -> Iterator[_Change]:
    """A line for the width is copied from that for the height, and one name is left as it was."""
    if isinstance(node, ast.BinOp):
        for operand in (node.left, node.right):
            if isinstance(operand, ast.Name):
                for twin in sorted(_twins_of(operand.id, _TWINS) & source.names):
                    yield _Change(TWIN, *source.span(operand), twin.encode())


_RULES: list[Callable[[ast.AST, _Source], Iterator[_Change]]] = [
    _lost_operand,
    _lost_statement,
    _lost_call,
    _dropped_keyword,
    _lost_term,
    _wrong_boundary,
    _wrong_dim,
    _swapped_arguments,
    _wrong_twin,
]


def mistakes_in(file: str, text: str, function: str | None = None) -> list[Mistake]:
    """Every mistake that the rules can make in a file, or in one of its functions."""
    source, found = _Source(text), []
    repeats: Counter[object] = Counter()
    for name, definition in functions_in(source.tree):
        if function not in (None, name):
            continue
        source.names = _names_in(definition)
        for node in [definition, *_nodes(definition.body)]:
            for change in (each for rule in _RULES for each in rule(node, source)):
                if b"#" in source.data[change.start : change.end] and change.kind == KEYWORD:
                    continue  # a comment would end up beside the wrong argument
                line = bisect.bisect(source.starts, change.start)
                what = name, source.data[change.start : change.end].split(), change.text.split()
                repeats[repr(what)] += 1
                mark = digest(what, repeats[repr(what)])[:8]
                needs, span = change.needs or line, change[1:4]
                found.append(Mistake(file, name, change.kind, mark, line, needs, *span))
    return found


def functions_in(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    """Each function with its qualified name."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
            yield from functions_in(child, f"{prefix}{child.name}.<locals>.")
        elif isinstance(child, ast.ClassDef):
            yield from functions_in(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from functions_in(child, prefix)


def _nodes(nodes: list[ast.stmt] | list[ast.AST]) -> Iterator[ast.AST]:
    """A function's own nodes that take part in computing its result."""
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) or _only_checks(node):
            continue
        yield node
        if not isinstance(node, ast.JoinedStr):  # Python 3.11 has no true positions inside one
            yield from _nodes(list(ast.iter_child_nodes(node)))


def _only_checks(node: ast.AST) -> bool:
    match node:
        case ast.Assert() | ast.Raise():
            return True
        case ast.Expr(value=ast.Call() as call) | ast.Return(value=ast.Call() as call):
            return bool(_CHECKS_AND_LOGS.search(_callee(call)))
        case ast.If(body=body, orelse=[]):
            return all(map(_only_checks, body))
    return False


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _twins_of(name: str, pairs: list[tuple[str, str]]) -> set[str]:
    """The names that differ from this one in a single word, as `pad_w` does from `pad_h`."""
    words, others = name.split("_"), dict(pairs) | {b: a for a, b in pairs}
    return {
        "_".join([*words[:at], others[word], *words[at + 1 :]])
        for at, word in enumerate(words)
        if word in others
    }


def _kind_of(text: bytes, otherwise: str) -> str:
    """What losing this code amounts to."""
    kinds = {
        CAST: rb"dtype|[cC]ast\b|convert|promot|type_as|(^|\.)(to|int|float|long|bool)\b",
        ORDER: rb"sorted|reversed|permute|transpose|flip",
        DIM: rb"canonicalize|squeeze|\b(dim|axis|rank)s? \+?=",
    }
    return next((kind for kind, pattern in kinds.items() if re.search(pattern, text)), otherwise)
