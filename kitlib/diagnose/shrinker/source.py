"""A program as Python: the `fn` and `inputs()` of a case file."""

import itertools

from kitlib.diagnose.shrinker.inputs import stored
from kitlib.diagnose.shrinker.program import Name, Program, Step, Value
from kitlib.errors import KitError
from kitlib.passes.core import printing

MOST_LITERALS = 1_000_000  # elements of one input that a script will spell out


def function(program: Program) -> str:
    names = _short_names(program)
    body = []
    for origin, steps in itertools.groupby(program.steps, lambda step: str(step.origin)):
        if origin:
            body.append(f"# {origin}")
        body += [_statement(step, names) for step in steps]
    outputs = ", ".join(names[name] for name in program.outputs)
    body.append(f"return {outputs or None}")
    return printing.definition("fn", [names[name] for name in program.inputs], body)


def inputs(program: Program, called: str = "inputs") -> str:
    names = _short_names(program)
    body: list[str] = []
    for name in stored(program):
        names.setdefault(name, f"buffer{len(body)}")
        body.append(f"{names[name]} = {_data(program.values[name])}")
    for name in program.inputs:
        value = program.values[name]
        if value.view_of:
            body.append(f"{names[name]} = {names[value.view_of[0]]}.as_strided{value.view_of[1]}")
        if value.requires_grad:
            body.append(f"{names[name]}.requires_grad_()")
    body.append(f"return {printing.literal(tuple(program.inputs), names)}")
    return printing.definition(called, [], body)


def calls(program: Program) -> list[str]:
    """A function for each call's inputs, and `calls()` if the first says too little."""
    makers = ["inputs", *(f"inputs_{n}" for n in range(2, 2 + len(program.earlier)))]
    parts = [inputs(call, name) for name, call in zip(makers, program.calls, strict=True)]
    body = [f"yield {name}()" for name in makers]
    if program.autocast:
        device, dtype = program.autocast
        body = [f'with torch.autocast("{device}", {dtype}):', *(f"    {x}" for x in body)]
    if len(body) > 1:
        parts.append(printing.definition("calls", [], body))
    return parts


def _short_names(program: Program) -> dict[str, str]:
    used = {*program.outputs, *(name for step in program.steps for name in step.reads)}
    made = [name for step in program.steps for name in step.results]
    return {
        **dict.fromkeys(made, "_"),
        **{name: f"x{index}" for index, name in enumerate(program.inputs)},
        **{name: f"t{index}" for index, name in enumerate(n for n in made if n in used)},
    }


def _statement(step: Step, names: dict[str, str]) -> str:
    targets = ", ".join(names[name] for name in step.results)
    if step.unpacks and len(step.results) == 1:
        targets = f"({targets},)"
    variables = {Name(name): names[name] for name in step.reads}
    call = printing.call(step.function, step.args, step.kwargs, variables)
    return f"{targets} = {call}" if targets else call


def _data(value: Value) -> str:
    tensor = value.tensor
    if value.recipe:
        return value.recipe + ("" if tensor.is_cpu else f'.to("{tensor.device}")')
    if tensor.numel() > MOST_LITERALS:
        raise KitError(
            f"The failure needs the exact values of an input of {tensor.numel():,} elements, "
            f"and a script spells out at most {MOST_LITERALS:,}."
        )
    return printing.tensor_literal(tensor)
