"""Hints for a case that has no written ones: its stage, then a file, then a function."""

from kitlib import catalog
from kitlib.patch import installed
from kitlib.programs.files.samples import META
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.runners import Installed


def hints_for(bug: ReportedBug) -> tuple[str, ...]:
    """They come from the suspects that `check` names, which takes a while the first time."""
    stage = f"The stage is: {bug.stage}. {_where_to_look(bug.first_wrong)}"
    suspects = suspects_of(bug)
    if suspects and not is_in_the_copy(suspects[0]["file"]):
        stage += f" The likeliest cause, `{suspects[0]['function']}`, is outside the copy's Python."
    editable = [each for each in suspects if is_in_the_copy(each["file"])]
    if not editable:
        return (stage,)
    first, *others = editable
    file = (
        f"The likeliest file is `torch/{first['file']}`. That is the kit's guess, from running "
        "the program."
    )
    function = (
        f"The likeliest function is `{first['function']}`, at line {first['line']}. The "
        f"evidence: {first['why'].rstrip('.')}."
    )
    if others:
        names = ", ".join(f"`{each['function']}`" for each in others)
        function += f" If not, try {names}."
    return stage, file, function


def suspects_of(bug: ReportedBug) -> list[dict[str, str]]:
    if bug.sample.route == META:  # there is no compile to trace
        return []
    return Installed(installed.find(), bug.sample.route).ask("suspects", bug.sample)


def is_in_the_copy(file: str) -> bool:
    """A working copy holds neither the C++ libraries nor onnxscript."""
    return not file.startswith(("lib/", "../"))


def _where_to_look(route: str) -> str:
    if route == META:
        return "No compiler is involved. Ask `torch._C._dispatch_dump` which kernel runs."
    if route == "export":
        return "Print the exported program, and find the wrong node."
    if route not in catalog.LADDER:
        return "Print the exported model with `onnx.printer.to_text`, and find the wrong node."
    rung, below = catalog.LADDER[route], catalog.route_below(route)
    logs = f"`TORCH_LOGS={rung.logs}` shows what that stage made."
    if not below:
        return f"It is wrong even with `backend='{rung.backend}'`. {logs}"
    right = catalog.LADDER[below].backend
    return (
        f"It is right with `backend='{right}'`, and wrong with `backend='{rung.backend}'`. {logs}"
    )
