"""A case file that also fails when it is run, with nothing of the kit."""

import ast
from dataclasses import replace

from kitlib.catalog import RouteSpec
from kitlib.compare.findings import Finding
from kitlib.compare.routes import Compiled, Route
from kitlib.diagnose.shrinker import source, trials
from kitlib.diagnose.shrinker.program import Program, without
from kitlib.errors import KitError
from kitlib.programs.calls import COMPARED_ON_REQUEST
from kitlib.programs.files.samples import Sample, Symptom
from kitlib.programs.files.scripts import Script
from kitlib.programs.outcomes import FIRST_SEED, observe

# Stands for the inputs while the test is added, since a million numbers are slow to parse.
_NO_INPUTS = "def inputs():\n    return ()"


def write(program: Program, route: Route, finding: Finding, *, gradients: bool) -> str:
    fn = source.function(program)
    imports = ["import torch", *(["import torch.nn.functional as F"] if " F." in fn else [])]
    is_random = observe(trials.as_call(program, False)).drew
    if route != Compiled("inductor"):  # only that route takes its backend from the options
        program = replace(program, options=without(program.options, "backend"))
    constants = _constants(program, finding, gradients, is_random)
    head = "\n\n".join(filter(None, ["\n".join(imports), "\n".join(constants)]))
    parts, count = source.calls(program), len(program.calls)
    text = "\n\n\n".join([head, fn, _NO_INPUTS, *parts[count:]])
    seed = FIRST_SEED + len(program.earlier) if is_random else None
    symptom = replace(Symptom.of(finding), call=count)
    if symptom.kind == "structure":  # a program returns only tensors, which need a tolerance
        symptom = replace(symptom, kind="values", where="output")
    script = Script(Sample(text, ""), symptom, _spec_of(route), seed, may_draw=False)
    return script.asserting.replace(_NO_INPUTS, "\n\n\n".join(parts[:count]))


def _spec_of(route: Route) -> RouteSpec:
    if isinstance(route, Compiled):
        return RouteSpec("", None, backend=route.backend)
    return RouteSpec("", None if route.kit else (0, 0), dynamo=route.dynamo if route.onnx else None)


def _constants(program: Program, finding: Finding, gradients: bool, is_random: bool) -> list[str]:
    """What `check` and `bisect` read, to run the script as it was run here."""
    options = dict(program.options)
    if is_random and not finding.drew_others and "mode" not in options:
        options["options"] = {**(options.get("options") or {}), "fallback_random": True}
    try:
        ast.literal_eval(repr(options))
    except (ValueError, SyntaxError) as error:
        raise KitError(f"A script cannot spell out the options that it needs: {options}") from error
    kinds = [each.kind for each in finding.differences[:1] if each.kind in COMPARED_ON_REQUEST]
    values = {"OPTIONS": options, "COMPARE": ["gradients", *kinds] if gradients else kinds}
    return [f"{name} = {value!r}" for name, value in values.items() if value]
