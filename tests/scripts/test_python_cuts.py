"""The rewrites of a program's text, with no PyTorch to judge them."""

import ast
import math

from kitlib.diagnose.shrinker.python.flat_cases import flat_cases
from kitlib.diagnose.shrinker.python.text_search import TextSearch
from kitlib.diagnose.watch.moments import Site


def test_statements_blocks_and_expressions_are_cut():
    def still_fails(text):
        try:
            exec(text, names := {})
            names["fn"](*names["inputs"]())
        except Exception as error:
            return isinstance(error, ZeroDivisionError)
        return False

    search = TextSearch(
        "import math, os\n"
        "def fn(unused, n):\n"
        "    total = math.sqrt(4)\n"
        "    for step in (1, 0):\n"
        "        if total:\n"
        "            print(abs(n / step) + 2)\n"
        "    return total\n"
        "def inputs():\n"
        "    return (os.sep, 3)\n",
        still_fails,
        math.inf,
    )
    assert list(search.run())
    assert search.text == "def fn(n):\n    n / 0\n\ndef inputs():\n    return (3,)\n"


def first_case(script):
    calls = [x for x in ast.walk(ast.parse(script)) if isinstance(x, ast.Call)]
    sites = [x for x in calls if ast.unparse(x.func) == "fast"]
    stacks = [[Site("", x.lineno, x.end_lineno, x.end_col_offset)] for x in sites]
    return next(flat_cases(script, stacks, "{}", False, ()))


def test_one_call_becomes_inputs():
    case = first_case(
        "def f(x):\n    return x\n"
        "x = 1\nexpected = f(x)\nfast = torch.compile(f)\nprint(fast(x), expected)"
    )
    assert case == "def fn(x):\n    return x\n\ndef inputs():\n    x = 1\n    return (x,)\n"


def test_what_changes_between_calls_is_kept():
    case = first_case(
        "scale = 1\n@torch.compile\ndef fast(x):\n    return x * scale\n"
        "a = fast(1)\nassert a\nscale = 2\nfast(x=3)"
    )
    assert case.endswith("global scale\n    yield (1,)\n    scale = 2\n    yield {'x': 3}\n")
