"""The small programs that drills are made from, and the calls that each can make.

data/drills/templates.toml holds them, and says how they are written.
"""

import ast
import functools
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kitlib import paths

Choices = tuple[int, ...]  # which alternative is taken at each place
_PLACE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")
# Quarters are exact in every float type, and often tie. randint gives the same on every machine.
_MAKERS = {
    "floats": "torch.randint(-8, 9, {shape}) / 4",
    "positive": "torch.randint(1, 9, {shape}) / 4",
    "probabilities": "torch.randint(1, 8, {shape}) / 8",
    "ints": "torch.randint(-9, 10, {shape})",
    "bools": "torch.randint(0, 2, {shape}).bool()",
    "below2": "torch.randint(0, 2, {shape})",
    "below3": "torch.randint(0, 3, {shape})",
}
_MAKER = re.compile(rf"\b({'|'.join(_MAKERS)})\(([^()]*)\)")


@dataclass(frozen=True)
class Example:
    """One call: a function of x, y, z and w, and the expressions that make them."""

    code: str  # its last line is the result
    inputs: str
    gradient: bool = False  # whether the gradient for x is compared too

    def arguments(self) -> list[str]:
        """The expression of each input, in plain PyTorch."""

        def spelled_out(maker: re.Match[str]) -> str:
            return f"({_MAKERS[maker[1]].format(shape=f'[{maker[2]}]')})"

        listed = ast.parse(f"[{_MAKER.sub(spelled_out, self.inputs)}]", mode="eval").body
        return [ast.unparse(each) for each in listed.elts]  # type: ignore[attr-defined]

    def with_other_numbers(self) -> Iterator["Example"]:
        """The call at other sizes, and with each of its whole numbers changed."""
        for grow in (lambda n: n + 2, lambda n: 2 * n, lambda n: n + 1):
            yield replace(self, inputs=_resized(self.inputs, grow))
        for found in _NUMBER.finditer(self.code):
            number = str(int(found[0]) + 1)
            yield replace(self, code=self.code[: found.start()] + number + self.code[found.end() :])


def _resized(inputs: str, grow: Callable[[int], int]) -> str:
    def size(number: re.Match[str]) -> str:
        return number[0] if int(number[0]) < 2 else str(grow(int(number[0])))

    return _MAKER.sub(lambda maker: f"{maker[1]}({_NUMBER.sub(size, maker[2])})", inputs)


@dataclass(frozen=True)
class Template:
    name: str
    stages: tuple[str, ...]  # those in which it is worth looking for faults
    inputs: str
    code: str
    gradient: bool

    @property
    def plain(self) -> Choices:
        """The ordinary call, which a drill's fault must leave right."""
        return (0,) * len(self._alternatives())

    def example(self, choices: Choices) -> Example:
        taken = iter(choices)
        inputs, code = (
            _PLACE.sub(lambda place: place[1].split("|")[next(taken)], text)
            for text in (self.inputs, self.code)
        )
        return Example(code, inputs, self.gradient)

    def around(self, choices: Choices) -> list[Choices]:
        """The calls that differ from this one at a single place."""
        return [
            (*choices[:at], other, *choices[at + 1 :])
            for at, count in enumerate(self._alternatives())
            for other in range(count)
            if other != choices[at]
        ]

    def searched(self) -> list[Choices]:
        """The calls on which a mistake is tried, the ordinary one first."""
        single, code = self.around(self.plain), self.example(self.plain).code
        other_inputs = [each for each in single if self.example(each).code == code]
        # A call that is unusual at every place shows many mistakes, so these come early.
        counts = self._alternatives()
        mixed = [tuple(1 for _ in counts), tuple(count - 1 for count in counts)]
        return list(dict.fromkeys([self.plain, *other_inputs, *mixed, *single]))

    def _alternatives(self) -> list[int]:
        return [place.count("|") + 1 for place in _PLACE.findall(self.inputs + self.code)]


@functools.cache
def templates() -> dict[str, Template]:
    text = (paths.DATA / "drills" / "templates.toml").read_text(encoding="utf-8")
    found = {}
    for name, (words, inputs, code) in tomllib.loads(text).items():
        stages = tuple(word for word in words.split() if word != "gradient")
        found[name] = Template(name, stages, inputs, code, "gradient" in words.split())
    return found
