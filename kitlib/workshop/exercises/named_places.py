"""Which places in PyTorch an answer names, however the learner has written them."""

import re
from collections.abc import Iterable

_FOLDERS = re.compile(r"[\w./-]*/(?=\w+\.(?:py|cpp|cu|h|yaml)\b)")
_FILE = re.compile(r"\w+\.(?:py|cpp|cu|h|yaml)\b")
_ARGUMENTS_OR_LINE = re.compile(r"(?<=\w)\(.*?\)|\bline \d+|:\d+")
_BETWEEN_GUESSES = re.compile(r"[/|,;+&\n]|\b(?:or|and)\b")

Words = frozenset[str]


def guesses_in(answer: str, places: Iterable[str], around: str) -> list[str | None]:
    """The place that each guess in the answer names. None stands for a guess that names none.

    A place is a list of its names, with spaces between them. `around` lists the classes, modules
    and keys that hold the right place. They count as a guess only if nothing else is named, and
    so does a file.
    """
    text = _FOLDERS.sub("", _ARGUMENTS_OR_LINE.sub("", answer.lower()))
    place_of = {_words(name): place for place in places for name in place.split()}
    outer = {_words(name) for name in [*around.split(), *_FILE.findall(text)]}

    found = _names_in(_FILE.sub("", text), place_of) or _names_in(text, place_of)
    inner = [name for name in found if name not in outer]
    guesses: list[str | None] = list(dict.fromkeys(place_of[name] for name in inner or found[:1]))

    understood = frozenset().union(*found, *outer)
    for part in map(_words, _BETWEEN_GUESSES.split(text)):
        if part and part.isdisjoint(understood):
            guesses.append(None)
    return guesses


def _names_in(text: str, names: Iterable[Words]) -> list[Words]:
    found = [name for name in names if name <= _words(text)]
    # "CppVecKernel.load" holds the name "load", but does not mean that place.
    return [name for name in found if not any(name < other for other in found)]


def _words(text: str) -> Words:
    return frozenset(re.findall(r"\w+", text.lower()))
