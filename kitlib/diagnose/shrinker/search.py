"""Delta debugging: keep every cut after which the same failure remains."""

import hashlib
import itertools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch

from kitlib.compare.findings import Finding
from kitlib.diagnose.shrinker import inputs, source
from kitlib.diagnose.shrinker.program import Program, without
from kitlib.diagnose.shrinker.recorder import record
from kitlib.programs.calls import Call

_SIMPLIFY_FIRST = 10_000  # numbers in the inputs; above this, no early script can be written
_HALVE_FIRST = 32  # operators; above this, a compile of the whole is worth avoiding


class Search:
    """`program` is the smallest so far that fails as the model did, and `finding` is how."""

    def __init__(
        self, call: Call, failure: Finding, test: Callable[[Program], Finding], seconds: float
    ) -> None:
        self.program, self._names = record(call)
        self.finding, self.out_of_time = failure, False
        self._failure, self._test, self._seconds = failure, test, seconds
        self._deadline = math.inf
        self._tried: set[str] = set()

    def begin(self) -> bool:
        """Find a first program that fails as the model did. False if not even the whole does."""
        whole = self.program
        wrong = [name for name in self.wrong_tensors(self._failure) if name in whole.outputs]
        cone = inputs.contiguous(whole.returning(tuple(wrong)) if wrong else whole)
        count = len(cone.steps)
        candidates = [cone, inputs.contiguous(whole), whole]
        if count > _HALVE_FIRST:
            candidates[:0] = [cone.without(0, count // 2), cone.without(count // 2, count)]
        found = self.take_first(candidates)
        self._deadline = time.monotonic() + self._seconds
        return found

    def wrong_tensors(self, failure: Finding) -> list[str]:
        """The recording's name for the tensor that differs, if it has one."""
        first = [each for each in failure.differences[:1] if each.kind != "gradient"]
        return [self._names[each.where] for each in first if each.where in self._names]

    def take_first(self, candidates: Iterable[Program]) -> bool:
        """Move on to the first candidate that still fails the same way, if there is one."""
        for candidate in candidates:
            if time.monotonic() > self._deadline:
                self.out_of_time = True
                break
            if candidate.steps and (key := _fingerprint(candidate)) not in self._tried:
                self._tried.add(key)
                if (finding := self._test(candidate)).repeats(self._failure):
                    self.program = Program.of_calls(candidate.calls[: finding.call])
                    self.finding = finding.led_by(self._failure)
                    return True
        return False

    def run(self) -> Iterator[Program]:
        """Shrink until a whole round gains nothing, yielding each gain."""
        if inputs.spelled_out(self.program) > _SIMPLIFY_FIRST:
            candidates = inputs.in_each_call(inputs.simpler_values, self.program)
            if self.take_first(itertools.islice(candidates, 2)):
                yield self.program
        start = None
        while self.program is not start and not self.out_of_time:
            start = self.program
            yield from self.cut_steps()
            while self.take_first(self._small_cuts()):
                yield self.program
            for simplify in (inputs.simpler_values, inputs.smaller_sizes):
                while self.take_first(inputs.in_each_call(simplify, self.program)):
                    yield self.program

    def cut_steps(self) -> Iterator[Program]:
        """Take out ever shorter runs of steps."""
        size = len(self.program.steps)
        while size > 1:
            size, start = (min(size, len(self.program.steps)) + 1) // 2, 0
            while start < len(self.program.steps):
                if self.take_first([self.program.without(start, start + size)]):
                    yield self.program
                else:
                    start += size
            self.take_first(self._focused())

    def _small_cuts(self) -> Iterator[Program]:
        program = self.program
        yield from self._focused()
        yield from _plainer_setups(program)
        yield from (program.without(index, index + 1) for index in range(len(program.steps)))
        yield from program.bypasses()
        for dropped in program.outputs if len(program.outputs) > 1 else ():
            yield program.returning(tuple(name for name in program.outputs if name != dropped))

    def _focused(self) -> Iterator[Program]:
        """Only the output that is wrong."""
        for first in self.finding.differences[:1]:
            if index := re.fullmatch(r"output\[(\d+)\]", first.where):
                yield self.program.returning((self.program.outputs[int(index[1])],))


def _plainer_setups(program: Program) -> Iterator[Program]:
    """Without one call, one option, or autocast."""
    calls = program.calls
    for index in range(len(program.earlier)):
        yield Program.of_calls(calls[:index] + calls[index + 1 :])
    for name in program.options:
        yield replace(program, options=without(program.options, name))
    for name in (settings := program.options.get("options") or {}):
        yield replace(program, options={**program.options, "options": without(settings, name)})
    yield replace(program, autocast=None)
    yield inputs.contiguous(program)


def _fingerprint(program: Program) -> str:
    digest = hashlib.sha256(source.function(program).encode())
    digest.update(repr((program.options, program.autocast)).encode())
    for call in program.calls:
        for name in [*call.inputs, *inputs.stored(call)]:
            value = call.values[name]
            layout = (value.tensor.shape, value.tensor.dtype, value.view_of, value.requires_grad)
            digest.update(repr((layout, value.recipe)).encode())
            digest.update(value.tensor.cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
