"""A server takes in an edit only where that is the same as loading the edited file."""

import os
import sys
import traceback

import pytest

from kitlib import process

SOURCE = """\
import functools
import inspect

LIMIT = 1


def ran_on_loading():
    return 10


def maker(n):
    def made():
        return n + 100

    return made


def read_on_loading():
    return 1000


class Box:
    def method(self, by=2):
        return by * 10_000


def fails():
    raise ValueError


TABLE = {"ran": ran_on_loading(), "made": maker(0), "text": inspect.getsource(read_on_loading)}
bound = functools.partial(Box().method)


def answers():
    return LIMIT, TABLE["ran"], TABLE["made"](), TABLE["text"][-5:], bound()
"""
BEFORE = (1, 10, 100, "1000\n", 20_000)


def ask():
    import edited

    try:
        edited.fails()
    except ValueError as error:
        line = traceback.extract_tb(error.__traceback__)[-1].lineno
    yield edited.answers(), line, edited.SERVER


@pytest.fixture
def after_edit(tmp_path):
    """The answers and the failing line after an edit, and whether the same server gave them."""
    file = tmp_path / "edited.py"
    ending = "import os\nSERVER = os.getpid()\n"
    file.write_text(SOURCE + ending)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    env = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    python = process.Python(("edited", __name__), env).taking_in_edits()
    if python.warm() is None:
        pytest.skip("nothing is forked here")
    ((answers, _, first),), _ = process.isolated(ask, python=python)
    assert answers == BEFORE

    def edit(old, new):
        assert old in SOURCE
        file.write_text(SOURCE.replace(old, new) + ending)
        ((answers, line, server),), _ = process.isolated(ask, python=python)
        return answers, line, server == first

    return edit


def test_functions_that_have_not_run_are_swapped_again_and_again(after_edit):
    line = SOURCE.split("\n").index("    raise ValueError") + 1
    assert after_edit("n + 100", "n + 200") == ((1, 10, 200, "1000\n", 20_000), line, True)
    moved = after_edit("return by * 10_000", "by += 1\n        return by * 10_000")
    assert moved == ((1, 10, 100, "1000\n", 30_000), line + 1, True)
    assert after_edit("LIMIT = 1", "LIMIT = 1") == (BEFORE, line, True)


@pytest.mark.parametrize(
    ("old", "new", "at", "answer"),
    [
        ("LIMIT = 1", "LIMIT = 1.0", 0, 1.0),
        ("return 10\n", "return 11\n", 1, 11),
        ("return 1000", "return 2000", 3, "2000\n"),
        ("by=2", "by=3", 4, 30_000),
    ],
    ids=["a constant", "a function that ran", "one whose source was read", "a default"],
)
def test_any_other_edit_starts_afresh(after_edit, old, new, at, answer):
    answers, _, is_same_server = after_edit(old, new)
    assert repr(answers[at]) == repr(answer)
    assert not is_same_server
