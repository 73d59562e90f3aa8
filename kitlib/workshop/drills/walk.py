"""The short way to a drill's fault with PyTorch's own tools, from real runs.

The runs have the mistake swapped into the installed torch, so the learner's edits play no part.
"""

import ast
import logging
import re
import tempfile
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kitlib import catalog
from kitlib.formatting import without_prefixes, wrapped
from kitlib.patch import Run, warm_runs
from kitlib.patch.commands import Runner
from kitlib.workshop.drills.hunt import SYMPTOM
from kitlib.workshop.drills.mistakes import Mistake, functions_in
from kitlib.workshop.drills.search import PlantedFault, files_of
from kitlib.workshop.drills.selection import ordinary_call
from kitlib.workshop.drills.stages import INDUCTOR, META, ONNX, STAGES
from kitlib.workshop.drills.symptoms import SymptomScript
from kitlib.workshop.drills.templates import Example
from kitlib.workshop.drills.trials import JOBS, swap_for, try_mistake

_MOST_LINES = 6  # of a log
_MOST_FRAMES = 4
_MOST_VALUES = 6
_REGISTERED = re.compile(r"\b(?:aten|prims)(?:\.|::)\w+")
_FRAME = re.compile(r"(?m)^[ >] (.+)\((\d+)\)([\w<>]+)\(\)")

log = logging.getLogger("kitlib")


class Walk:
    def __init__(
        self, runner: Runner, fault: PlantedFault, mistake: Mistake, symptom: SymptomScript
    ) -> None:
        self._runner, self._fault, self._mistake = runner, fault, mistake
        self._ground = STAGES[fault.stage]
        self._swap = swap_for(runner, mistake)
        self._tries_inductor = symptom.backend == INDUCTOR
        self._call = SymptomScript((fault.example(),), self._ground.backend, symptom.seed)

    def text(self) -> str:
        with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
            self._script = Path(folder, SYMPTOM)
            self._script.write_text(self._call.script(), encoding="utf-8")
            steps = [*self._vary(), *self._climb(), *self._read_the_log(), *self._stop()]
        return "\n\n".join(
            f"{wrapped(f'{number}. {sentence}')}\n\n{textwrap.indent(evidence, '    ')}"
            for number, (sentence, evidence) in enumerate(steps, 1)
        )

    def _vary(self) -> Iterator[tuple[str, str]]:
        log.info("Running the two calls")
        calls = [ordinary_call(self._fault), self._call]
        seen = try_mistake(self._runner, self._mistake, calls)
        rows = [
            f"{'right' if each.is_right else 'wrong'}:  {_in_short(call.examples[0])}"
            for call, each in zip(calls, seen, strict=False)
        ]
        yield "Cut the program down to one call, and find another that works.", "\n".join(rows)

    def _climb(self) -> Iterator[tuple[str, str]]:
        if self._ground.backend in (META, ONNX):
            return
        log.info("Trying the backends")
        backends = [rung.backend for rung in catalog.LADDER.values()]
        if not self._tries_inductor:
            backends.remove(INDUCTOR)
        calls = [replace(self._call, backend=each) for each in backends]
        seen = try_mistake(self._runner, self._mistake, calls)
        rows = [
            f"python symptom.py {backend:<28}{'right' if each.is_right else 'wrong'}"
            for backend, each in zip(backends, seen, strict=False)
        ]
        yield f"Try the backends in order. The fault is in {self._ground.title}.", "\n".join(rows)

    def _read_the_log(self) -> Iterator[tuple[str, str]]:
        log.info("Reading the logs")
        if self._ground.backend == META:
            yield "See what is wrong with the result.", self._run(swap=self._swap).stdout.strip()
            return
        logs = self._ground.logs
        args = [] if logs else ["graph"]
        true, planted = (_listing(self._run(args, logs=logs, swap=x)) for x in (None, self._swap))
        extra = [each for each in planted if _gist(each) not in set(map(_gist, true))]
        missing = [each for each in true if _gist(each) not in set(map(_gist, planted))]
        how = f"TORCH_LOGS={logs}" if logs else "`python symptom.py graph`"
        if extra:
            yield f"Read what {how} prints. These lines are wrong.", _first_lines(extra)
        elif missing:
            yield f"Read what {how} prints. It lacks these lines.", _first_lines(missing)

    def _stop(self) -> Iterator[tuple[str, str]]:
        log.info("Stopping at the line")
        mistake, path = self._mistake, Path(self._swap[0])
        removed = path.read_bytes()[mistake.start : mistake.end].decode()
        around = path.read_text(encoding="utf-8").split("\n")[mistake.line - 1]
        names = list(dict.fromkeys(re.findall(r"(?<![\w.])[a-z_]\w*", f"{removed} {around}")))
        local_names = f"[x for x in {names} if x in frame][:{_MOST_VALUES}]"
        values = f"(lambda frame: [f'{{x}} = {{frame[x]!r:.80}}' for x in {local_names}])(locals())"
        commands, printed = ["where", f"p {values}"], []

        def reply(text: str) -> str | None:
            printed.append(text.removesuffix("(Pdb) ").strip())
            return commands.pop(0) if commands else None

        # Up to this line the two sources do the same, and only the true one is on the disk.
        self._run(stop_at=(path, mistake.needs), reply=reply)
        if len(printed) < 3:
            return
        own = files_of(self._runner.package, self._fault.stage)
        frames = [
            (file, int(line), function)
            for name, line, function in _FRAME.findall(printed[1])
            if (file := name.removeprefix(f"{self._runner.package}/")) in own
        ]
        for at, (file, line, function) in reversed(list(enumerate(frames))):
            if operator := self._registered_for(file, line):
                sentence = "Search for where that operator is handled."
                yield sentence, f"grep -rn '{operator}' torch/{file}    leads to {function}"
                frames = frames[at:]
                break
        rows = [f"torch/{file}: {function}" for file, _, function in frames[-_MOST_FRAMES:]]
        if printed[2].startswith("["):
            rows += [f"    {' '.join(each.split())}" for each in ast.literal_eval(printed[2])]
        sentence = (
            "Put a `breakpoint()` in the first of these functions, and step down to the last. "
            "Below them are the values there."
        )
        yield sentence, "\n".join(rows)

    def _registered_for(self, file: str, line: int) -> str | None:
        """The operator that the decorators of the function around this line name."""
        tree = ast.parse((self._runner.package / file).read_text(encoding="utf-8"))
        for _, node in functions_in(tree):
            if node.lineno <= line <= (node.end_lineno or 0):
                named = _REGISTERED.findall(" ".join(map(ast.unparse, node.decorator_list)))
                code = self._fault.example().code
                used = [each for each in named if re.split(r"\W", each)[-1] in code]
                return next(iter([*used, *named]), None)
        return None

    def _run(self, args: list[str] | None = None, **options: Any) -> Run:
        return warm_runs.run_script(self._runner, self._script, args or [], modules=JOBS, **options)


def _in_short(example: Example) -> str:
    inputs = ", ".join(f"{a} = {b}" for a, b in zip("xyzw", example.arguments(), strict=False))
    return textwrap.indent(f"{example.code}\nwith {inputs}", " " * 8).lstrip()


def _listing(run: Run) -> list[str]:
    """The lines of code in a log or a printed model."""
    log = without_prefixes(run.stderr.partition("Traceback (most recent call last)")[0])
    lines = [line.strip() for line in (run.stdout.partition("eager:")[0] + log).split("\n")]
    code = [line for line in lines if line and not line.startswith("#")]
    return [re.sub(r"; +\w+( = \w+)* = None$", "", x) for x in code if not re.search(r"/\w+/", x)]


def _gist(line: str) -> str:
    """A line without the numbers in its names, which one more node would shift."""
    return re.sub(r"(?<=[a-zA-Z])_?\d+\b|(?<=[a-zA-Z])_\d+(?=_)", "", line)


def _first_lines(lines: list[str]) -> str:
    shown = [textwrap.shorten(each, 150, placeholder=" ...") for each in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"and {len(lines) - _MOST_LINES} more")
    return "\n".join(shown)
