"""The other ways to run one program: again, without autograd, with other options.

A mode is spelled out at the end of the case file, so that a script made from the file has it too.
"""

from collections.abc import Iterable

from kitlib.programs.files.case_text import defines, ending_with

REPEATED = "called three times"
NO_GRAD = "under no_grad"
GRADIENTS = "with its gradients"
NO_GRADIENTS = "without its gradients"
STRIDES = "with its strides"
DYNAMIC = "with dynamic=True"
STATIC = "with dynamic=False"

OPTIONS = {DYNAMIC: {"dynamic": True}, STATIC: {"dynamic": False}}  # for torch.compile
# Those in which `kitlib check` may have found a failure, and those that a patch must survive.
OF_A_CHECK = (REPEATED, NO_GRAD, GRADIENTS, STRIDES, NO_GRADIENTS)
OF_A_REVIEW = (DYNAMIC, REPEATED, NO_GRAD, GRADIENTS, NO_GRADIENTS)


def in_mode(source: str, mode: str) -> str:
    """The case file in this mode. It is unchanged if the mode does not apply to it."""
    ending = _ending(source, mode)
    return ending_with(source, ending) if ending else source


def in_each_mode(source: str, modes: Iterable[str]) -> dict[str, str]:
    """The case file in each of these modes that applies to it."""
    sources = {mode: in_mode(source, mode) for mode in modes}
    return {mode: text for mode, text in sources.items() if text != source}


def _ending(source: str, mode: str) -> str | None:
    if mode == REPEATED:
        return None if defines(source, "calls") else "def calls():\n    return [inputs()] * 3"
    if mode == NO_GRAD:
        start = "def calls():\n    with torch.no_grad():\n"
        if defines(source, "calls"):
            return f"given = calls\n\n\n{start}        yield from given()"
        return f"{start}        yield inputs()"
    if mode == NO_GRADIENTS:  # comparing gradients makes every float require grad: another graph
        return "COMPARE = []" if defines(source, "COMPARE") else None
    if mode in (GRADIENTS, STRIDES):
        earlier = "*COMPARE, " if defines(source, "COMPARE") else ""
        return f'COMPARE = [{earlier}"{mode.split()[-1]}"]'
    earlier = "OPTIONS | " if defines(source, "OPTIONS") else ""
    return f"OPTIONS = {earlier}{OPTIONS[mode]}".replace("'", '"')
