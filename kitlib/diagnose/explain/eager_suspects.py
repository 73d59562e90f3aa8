"""The suspects for a fault in eager itself, which has no stages and nothing to switch off."""

from typing import Any

import torch

from kitlib.compare.findings import Suspect
from kitlib.compare.operators import operators_run
from kitlib.compare.reference import Reference
from kitlib.diagnose.source import ranking, weights
from kitlib.diagnose.source.coverage import covering
from kitlib.diagnose.source.ranking import Evidence
from kitlib.diagnose.source.weights import Strength
from kitlib.internals.source import handlers
from kitlib.internals.source.functions import Function, cpp_library
from kitlib.programs.outcomes import observe

_IN_PYTHON = ("decompositions", "meta functions")


def blame_eager(reference: Reference) -> tuple[Suspect, ...]:
    """Some of eager is Python, such as most of the meta device. The rest is C++."""
    with covering() as coverage, torch.compiler.set_stance("force_eager"):
        observe(reference.call)
    priors = ranking.priors(coverage, {}, _IN_PYTHON)
    in_python = [function for function in priors if function.part in _IN_PYTHON]
    if not in_python:
        return in_cpp(reference, "eager's own kernel, in C++, runs")
    evidence = [Evidence(Strength.RAN, in_python, "runs in place of a C++ kernel", is_guess=True)]
    for operator in _last_first(reference):
        kernel = map(Function.of, handlers.meta_kernel_of(operator))
        evenly = {x: weights.NAMED_OUTRIGHT / priors[x] for x in kernel if x and x in priors}
        why = f"is the meta kernel of {operator}"
        evidence.append(Evidence(Strength.RAN, evenly, why, is_guess=True))
    found = ranking.ranked(priors, evidence)
    return tuple(Suspect(function.at_its_def()._asdict(), why=why) for function, why in found)


def in_cpp(reference: Reference, what: str) -> tuple[Suspect, ...]:
    """A wheel has no C++ source, so the library and the program's operators stand for it."""
    operators = [str(x) for x in _last_first(reference)[: ranking.MOST_SUSPECTS]]
    why = f"{what} this operator, so the fault is not Python's"
    if len(operators) > 1:
        why = f"a guess: {why}"
    return tuple(Suspect(file=cpp_library(), function=x, line=0, why=why) for x in operators)


def _last_first(reference: Reference) -> list[Any]:
    """The operators that eager runs, once each."""
    return list(dict.fromkeys(reversed(operators_run(reference.call, lambda each, *_: each))))
