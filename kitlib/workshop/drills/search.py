"""Find the mistakes that are worth hunting: silently wrong, and for some calls only."""

import functools
import logging
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kitlib.patch.commands import Runner
from kitlib.paths import digest
from kitlib.workshop.drills.mistakes import Mistake, mistakes_in
from kitlib.workshop.drills.stages import DECOMPOSED, META, ONNX, STAGES
from kitlib.workshop.drills.symptoms import SymptomScript
from kitlib.workshop.drills.templates import Choices, Example, Template, templates
from kitlib.workshop.drills.trials import Lines, Showing, try_all, try_mistake

_SECONDS_FOR_A_TRY = 60.0
_MOST_CALLS = 7  # on which one mistake is tried
_MOST_MISSES = 8  # in a row. Another template is then the better bet.
# No fault is planted in a line that this model runs, so ordinary programs stay right.
_EVERYDAY = Example(
    "hidden = F.max_pool2d(F.conv2d(x, y).relu(), 2).flatten(1)\n"
    "for layer in [F.gelu, torch.tanh]:\n"
    "    hidden = hidden + layer(F.linear(F.layer_norm(hidden, hidden.shape[1:]), z))\n"
    "hidden.softmax(-1).mean(0) * x.size(0)",
    "floats(2, 1, 10, 10), floats(2, 1, 3, 3), floats(32, 32)",
)

_everyday: dict[tuple[Path, str], Lines] = {}  # for each torch and stage

log = logging.getLogger("kitlib")


@dataclass(frozen=True)
class PlantedFault:
    """A mistake that bites, and a call that shows it. It holds none of PyTorch's text."""

    stage: str
    file: str
    function: str
    mark: str  # of the mistake
    template: str
    choices: Choices
    shows: str  # in the "values", only in the "shape" or dtype, or only in the "gradient"

    @property
    def fingerprint(self) -> str:
        """Tells it from every other fault, and does not say where it is."""
        return digest(self.file, self.mark)

    def mistake(self, runner: Runner) -> Mistake | None:
        """None if this torch does not have the line."""
        if not (path := runner.package / self.file).is_file():
            return None
        found = mistakes_in(self.file, path.read_text(encoding="utf-8"), self.function)
        return next((each for each in found if each.mark == self.mark), None)

    def example(self) -> Example:
        example = templates()[self.template].example(self.choices)
        return replace(example, gradient=self.shows == "gradient")


def search(
    runner: Runner, stage: str, template: Template, seed: str, settled: set[tuple[str, str]]
) -> Iterator[PlantedFault | None]:
    """Try each mistake in the lines that the template runs. A try that finds no fault gives None.

    `settled` holds the file and mark of each mistake that was tried already, and grows.
    """
    backend = STAGES[stage].backend
    screen = DECOMPOSED if stage == "decompositions" else backend
    calls = {each: SymptomScript((template.example(each),), screen) for each in template.searched()}
    log.info("Seeing which lines a program runs")
    before = try_all(runner, list(calls.values()), files_of(runner.package, stage))
    lines_of = {each: x.lines for each, x in zip(calls, before, strict=True) if x.is_right}
    if template.plain not in lines_of:
        return
    misses = 0
    for mistake in _worth_trying(runner, stage, template, list(lines_of.values()), seed):
        if (mistake.file, mistake.mark) in settled:
            continue
        settled.add((mistake.file, mistake.mark))
        log.info("Trying mistake number %d", len(settled))
        touched = [each for each in lines_of if (mistake.file, mistake.needs) in lines_of[each]]
        tried = [calls[each] for each in touched[:_MOST_CALLS]]
        after = try_mistake(runner, mistake, tried, _SECONDS_FOR_A_TRY)
        choices = touched[len(after) - 1]  # the tries end at the first call that is not right
        bites = bool(after) and after[-1].is_wrong and choices != template.plain
        if bites and screen != backend:
            pair = [replace(calls[each], backend=backend) for each in (template.plain, choices)]
            after = try_mistake(runner, mistake, pair, _SECONDS_FOR_A_TRY)
            bites = len(after) == len(pair) and after[-1].is_wrong
        log.debug("%s, %s, line %d: %s", mistake.function, mistake.kind, mistake.line, after[-1:])
        if bites:
            misses = 0
            place = mistake.file, mistake.function, mistake.mark
            yield PlantedFault(stage, *place, template.name, choices, _where_it_shows(after[-1]))
        else:
            misses += 1
            yield None
        if misses == _MOST_MISSES:
            return


def _worth_trying(
    runner: Runner, stage: str, template: Template, runs: list[Lines], seed: str
) -> list[Mistake]:
    """The mistakes in the lines that these runs reached, the most promising first."""
    lines = frozenset.union(*runs) - _everyday_lines(runner, stage)
    mistakes = [
        mistake
        for file in sorted({file for file, _ in lines})
        for mistake in mistakes_of(runner.package, file)
        if (file, mistake.needs) in lines
    ]
    random.Random(f"{seed} {template.name}").shuffle(mistakes)
    # A mistake in a general helper seldom shows, unless only some of the calls run its line.
    shared = frozenset.intersection(*runs)
    mistakes.sort(key=lambda x: (not _is_named_in(x, template), (x.file, x.needs) in shared))
    return mistakes


def _where_it_shows(seen: Showing) -> str:
    if seen.starts_right:
        return "gradient"
    return "values" if seen.shows_in_a_model else "shape"


def _is_named_in(mistake: Mistake, template: Template) -> bool:
    """Whether its function looks like the template's own, as `pooling_size` does for max_pool."""
    words = re.findall(r"[A-Za-z][a-z]{2,}", mistake.function)
    return any(word[:4].lower() in f"{template.name} {template.code}" for word in words)


def files_of(package: Path, stage: str) -> frozenset[str]:
    paths = (path for pattern in STAGES[stage].files for path in package.glob(pattern))
    return frozenset(path.relative_to(package).as_posix() for path in paths)


@functools.cache
def mistakes_of(package: Path, file: str) -> list[Mistake]:
    return mistakes_in(file, (package / file).read_text(encoding="utf-8"))


def _everyday_lines(runner: Runner, stage: str) -> Lines:
    if (runner.package, stage) not in _everyday:
        (seen,) = try_all(runner, [everyday(stage)], files_of(runner.package, stage))
        _everyday[runner.package, stage] = seen.lines
    return _everyday[runner.package, stage]


def everyday(stage: str) -> SymptomScript:
    """A small model of ordinary layers, which is trained wherever there are gradients."""
    backend = STAGES[stage].backend
    return SymptomScript((replace(_EVERYDAY, gradient=backend not in (META, ONNX)),), backend)
