"""The text of a bug report for PyTorch's tracker. Nothing is sent anywhere."""

from importlib import metadata
from typing import Any

import numpy as np
from torch.utils import collect_env

from kitlib.catalog import LADDER, ROUTES, route_below
from kitlib.compare.findings import Finding
from kitlib.formatting import fenced

_SYMPTOMS = {
    "raising": "accepts a call that eager rejects",
    "structure": "returns the wrong outputs",
    "shape": "returns the wrong shape",
    "dtype": "returns the wrong dtype",
    "values": "returns wrong values",
    "mutation": "leaves wrong values in an input",
    "aliasing": "changes which tensors share memory",
    "gradient": "computes a wrong gradient",
    "state": "leaves a Python object in the wrong state",
    "type": "returns the wrong kind of object",
    "strides": "returns the wrong strides",
    "signs": "returns a zero of the wrong sign",
}
_MOST_ELEMENTS = 64  # a larger tensor is printed with "..."
_NOT_ROUNDING = "The difference is larger than eager's own error against a run in float64."


def bug_report(
    script: str, route: str, finding: Finding, *, versions: bool = True, log: str = ""
) -> str:
    """Markdown: a title, and the fields of PyTorch's issue form. `log` is how the script fails."""
    first = finding.differences[0] if finding.differences else None
    title = f"{ROUTES[route].title} {_SYMPTOMS[first.kind] if first else 'fails with an error'}"
    description = [f"{title}.", fenced(script, "python")]
    description.append(
        "Expected: " + ("what `expected()` returns." if route == "eager" else "what eager does.")
    )
    has_values = first and first.expected is not None and first.actual is not None
    if first and has_values:
        description.append(fenced(_printed(first.expected)))
    description += ["Actual:", fenced(finding.summary)]
    if first and has_values:
        description.append(fenced(_printed(first.actual)))
    if first and first.tolerance.rtol and not finding.reason and route != "eager":
        description.append(_NOT_ROUNDING)
    if finding.stage:
        description.append(_ablation(finding.stage))
    sections = {"Describe the bug": "\n\n".join(description)}
    if log:
        sections["Error logs"] = fenced(log)
    if versions:
        sections["Versions"] = fenced(_versions(route))
    return "\n\n".join([f"# {title}", *(f"### {x}\n\n{sections[x]}" for x in sections)]) + "\n"


def _ablation(stage: str) -> str:
    """The search for the stage ran the backend that adds it, and the one below that."""
    sentences = [f"Ablation: the first stage that is wrong is `{stage}`."]
    for name, rung in LADDER.items():
        if stage.partition(" > ")[0] == rung.stage:
            sentences.append(f'It fails with `backend="{rung.backend}"`.')
            if below := route_below(name):
                sentences.append(f'It does not fail so with `backend="{LADDER[below].backend}"`.')
    return " ".join(sentences)


def _printed(tensor: Any) -> str:
    values = tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
    text = np.array2string(values.numpy(force=True), threshold=_MOST_ELEMENTS, separator=", ")
    return f"{text}  # {tensor.dtype}, shape {list(tensor.shape)}"


def _versions(route: str) -> str:
    """What `python -m torch.utils.collect_env` prints, which the form requires."""
    lines = [collect_env.get_pretty_env_info().rstrip()]
    if "kitlib" in route:
        lines += [f"{x.name} {x.version}" for x in metadata.distributions(name="torch-bug-kit")][:1]
    return "\n".join(lines)
