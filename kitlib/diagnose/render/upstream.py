"""The text of a bug report for PyTorch's tracker. Nothing is sent anywhere."""

import platform
from importlib import metadata

import numpy as np
import torch

from kitlib.catalog import ROUTES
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


def bug_report(script: str, route: str, finding: Finding, *, versions: bool = True) -> str:
    """Markdown: a title, the script, expected and actual, and this machine's versions."""
    first = finding.differences[0] if finding.differences else None
    expected = "What eager does." if route != "eager" else "What `expected()` returns."
    actual = fenced(finding.summary)
    if first and first.expected is not None and first.actual is not None:
        expected += "\n\n" + fenced(_printed(first.expected))
        actual += "\n\n" + fenced(_printed(first.actual))
    if finding.stage:
        actual += f"\n\nThe first stage that is wrong: `{finding.stage}`"
    sections = {"To reproduce": fenced(script, "python"), "Expected": expected, "Actual": actual}
    if versions:
        sections["Versions"] = fenced(_versions(route))
    title = f"# {ROUTES[route].title} {_SYMPTOMS[first.kind] if first else 'fails with an error'}"
    return "\n\n".join([title, *(f"## {name}\n\n{text}" for name, text in sections.items())]) + "\n"


def _printed(tensor: torch.Tensor) -> str:
    values = tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
    text = np.array2string(values.numpy(force=True), threshold=_MOST_ELEMENTS, separator=", ")
    return f"{text}  # {tensor.dtype}, shape {list(tensor.shape)}"


def _versions(route: str) -> str:
    packages = ["onnx", "onnxscript", "onnxruntime"] if "onnx" in route else []
    packages += ["torch-bug-kit"] if "kitlib" in route else []
    return "\n".join(
        [
            f"torch {torch.__version__}",
            *(f"{x.name} {x.version}" for name in packages for x in _installed(name)),
            f"Python {platform.python_version()}",
            f"{platform.system()} {platform.machine()}, {torch.backends.cpu.get_cpu_capability()}",
        ]
    )


def _installed(name: str) -> list[metadata.Distribution]:
    return list(metadata.distributions(name=name))[:1]
