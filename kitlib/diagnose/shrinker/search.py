"""Delta debugging: keep every cut after which the same failure remains."""

import hashlib
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator

import torch

from kitlib.diagnose import cases
from kitlib.diagnose.portable.calls import Call
from kitlib.diagnose.shrinker import inputs, source
from kitlib.diagnose.shrinker.program import Program
from kitlib.diagnose.verdicts import Finding


def as_call(program: Program, gradients: bool) -> Call:
    """Run the very text that the script will hold."""
    text = f"import torch\nimport torch.nn.functional as F\n{source.function(program)}\n"
    fn = cases.as_module(text, f"<shrunk {hashlib.sha256(text.encode()).hexdigest()[:12]}>").fn
    stored = {name: program.values[name].tensor.clone() for name in inputs.stored(program)}
    args = []
    for name in program.inputs:
        value = program.values[name]
        tensor = (
            stored[value.view_of[0]].as_strided(*value.view_of[1])
            if value.view_of
            else stored[name]
        )
        args.append(tensor.requires_grad_(value.requires_grad))
    return Call(fn, tuple(args), {}, gradients)


class Search:
    """`program` is the smallest so far that fails as the model did, and `finding` is how."""

    def __init__(
        self, program: Program, failure: Finding, test: Callable[[Program], Finding]
    ) -> None:
        self.program, self.finding, self.out_of_time = program, failure, False
        self.deadline = math.inf
        self._failure, self._test = failure, test
        self._tried: set[str] = set()

    def take_first(self, candidates: Iterable[Program]) -> bool:
        """Move on to the first candidate that still fails the same way, if there is one."""
        for candidate in candidates:
            if time.monotonic() > self.deadline:
                self.out_of_time = True
                break
            if candidate.steps and (key := _fingerprint(candidate)) not in self._tried:
                self._tried.add(key)
                if (finding := self._test(candidate)).repeats(self._failure):
                    self.program, self.finding = candidate, finding.led_by(self._failure)
                    return True
        return False

    def run(self) -> Iterator[None]:
        """Shrink as far as it goes, pausing after each gain."""
        yield from self._cut_steps()
        while self.take_first(self._small_cuts()):
            yield
        for simplify in (inputs.simpler_values, inputs.smaller_sizes, inputs.simpler_values):
            while self.take_first(simplify(self.program)):
                yield

    def _cut_steps(self) -> Iterator[None]:
        size = len(self.program.steps)
        while size > 1:
            size, start = (min(size, len(self.program.steps)) + 1) // 2, 0
            while start < len(self.program.steps):
                if self.take_first([self.program.without(start, start + size)]):
                    yield
                else:
                    start += size
            self.take_first(self._focused())

    def _small_cuts(self) -> Iterator[Program]:
        program = self.program
        yield from self._focused()
        yield from (program.without(index, index + 1) for index in range(len(program.steps)))
        yield from program.bypasses()
        for dropped in program.outputs if len(program.outputs) > 1 else ():
            yield program.returning(tuple(name for name in program.outputs if name != dropped))

    def _focused(self) -> Iterator[Program]:
        """Only the output that is wrong."""
        for first in self.finding.differences[:1]:
            if index := re.fullmatch(r"output\[(\d+)\]", first.where):
                yield self.program.returning((self.program.outputs[int(index[1])],))


def _fingerprint(program: Program) -> str:
    digest = hashlib.sha256(source.function(program).encode())
    for name in [*program.inputs, *inputs.stored(program)]:
        value = program.values[name]
        layout = (value.tensor.shape, value.tensor.dtype, value.view_of, value.requires_grad)
        digest.update(repr((layout, value.recipe)).encode())
        digest.update(value.tensor.cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
