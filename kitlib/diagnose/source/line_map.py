"""From all that ran for a program, the few functions that handled each of its lines."""

from collections.abc import Iterator
from typing import NamedTuple

from kitlib.diagnose.source import ranking
from kitlib.diagnose.source.coverage import Coverage
from kitlib.diagnose.source.ordinary import Shares
from kitlib.internals.source.functions import PARTS, UNREGISTERED_HANDLERS, Function
from kitlib.internals.source.handlers import registered_operators
from kitlib.internals.source.tasks import Line, Task

# Each kind of task as the map names it, in the order in which a program meets them.
_KINDS = {
    "bytecode": "Dynamo",
    "tracing": "meta function",
    "decomposition": "decomposition",
    "pass": "pass",
    "pattern": "pattern",
    "expansion": "lowering",
    "lowering": "lowering",
    "fallback": "eager's kernel",
    "fusion": "scheduler",
    "instruction": "code generation",
    "loop": "code generation",
    "translation": "translation",
}
_ORDER = (*dict.fromkeys(_KINDS.values()), *PARTS)
# For a task whose handlers no table names: the share of ordinary programs that may run one.
_MOST_USUAL = {"bytecode": 1.0, "fusion": 0.3, "loop": 0.6}
_MOST = 3  # functions that no table names, for one task or one stage


class Handling(NamedTuple):
    """One of PyTorch's functions, and what it did for the program."""

    stage: str
    operator: str  # if it worked on one
    file: str  # relative to the torch package; empty where C++ does the work
    function: str
    line: int


def by_line(coverage: Coverage, ordinary: Shares) -> dict[Line | None, list[Handling]]:
    """Under None is what worked on the program as a whole, and does so for few programs."""
    priors = ranking.priors(coverage, ordinary, PARTS)
    likeliest = sorted(priors, key=lambda function: (-priors[function], function))
    found: dict[Line | None, list[Handling]] = {}
    for task in coverage.tasks:
        if task.kind in _KINDS:
            handlings = list(_of_task(task, coverage, likeliest, ordinary))
            for line in task.lines if handlings else ():
                found.setdefault(line, []).extend(handlings)
    placed = set().union(*(ran for task, ran in coverage.tasks.items() if task.lines))
    rare = [
        x for x in likeliest if x.key not in ordinary and x not in placed and x.name != "__init__"
    ]
    for stage in (stage for stage in PARTS if stage != "caches"):
        for function in [x for x in rare if x.part == stage][:_MOST]:
            found.setdefault(None, []).append(Handling(stage, "", *function.at_its_def()))
    return {
        line: sorted(dict.fromkeys(found[line]), key=lambda each: _ORDER.index(each.stage))
        for line in sorted(found, key=lambda line: (line is None, line))
    }


def _of_task(
    task: Task, coverage: Coverage, likeliest: list[Function], ordinary: Shares
) -> Iterator[Handling]:
    stage, ran = _KINDS[task.kind], coverage.tasks[task]
    operator = task.name if task.name in task.operators and task.kind != "expansion" else ""
    if task.kind == "fallback":
        yield Handling(stage, operator, "", "", 0)
    for function in ranking.handlers_of(task, coverage):
        if task.kind not in ("bytecode", "tracing"):
            yield Handling(stage, operator, *function.at_its_def())
            continue
        # Meta functions call one another. Only those for the program's own operators are shown.
        called = {f"aten.{name.rpartition('.')[2]}" for name in (*task.operators, *task.words)}
        for name in sorted(
            called & registered_operators().get(coverage.functions[function], set())
        ):
            if not any(x.kind == "decomposition" and x.name == name for x in coverage.tasks):
                yield Handling(_KINDS["tracing"], name, *function.at_its_def())
    if task.kind in UNREGISTERED_HANDLERS:
        folders, most_usual = UNREGISTERED_HANDLERS[task.kind], _MOST_USUAL[task.kind]
        operator = "" if task.kind == "loop" else operator  # a loop holds several
        own = [x for x in likeliest if x in ran and x.file.startswith(folders)]
        own = [x for x in own if ordinary.get(x.key, 0) < most_usual and x.name != "__init__"]
        for function in own[:_MOST]:
            yield Handling(stage, operator, *function.at_its_def())
