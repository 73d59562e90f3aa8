"""Which of PyTorch's test files covers each part of it. A wheel does not hold those files.

Run on torch 2.13.
"""

import re
from collections.abc import Collection
from typing import NamedTuple


class Suite(NamedTuple):
    tag: str  # that the title of a pull request begins with
    file: str  # in a checkout
    device: str = ""  # how its tests name their device, if they run on several


_OPERATORS_IN_INDUCTOR = Suite("inductor", "test/inductor/test_torchinductor.py", "self.device")
# The first pattern that fits a changed file decides.
_SUITES = {
    r"onnx/_internal/exporter/": Suite("ONNX", "test/onnx/exporter/test_small_models_e2e.py"),
    r"onnx/": Suite("ONNX", "test/onnx/test_pytorch_onnx_onnxruntime.py"),
    r"_inductor/fx_passes/fuse_attention": Suite(
        "inductor", "test/inductor/test_fused_attention.py"
    ),
    r"_inductor/fx_passes/reinplace": Suite("inductor", "test/inductor/test_inplacing_pass.py"),
    r"_inductor/(fx_passes/|pattern_)": Suite("inductor", "test/inductor/test_pattern_matcher.py"),
    r"_inductor/codegen/cpp|include/": Suite("inductor", "test/inductor/test_cpu_repro.py"),
    r"_inductor/": _OPERATORS_IN_INDUCTOR,
    r"_dynamo/variables/dicts": Suite("dynamo", "test/dynamo/test_dicts.py"),
    r"_dynamo/variables/nn_module": Suite("dynamo", "test/dynamo/test_modules.py"),
    r"_dynamo/": Suite("dynamo", "test/dynamo/test_misc.py"),
    r"_functorch/": Suite("aotautograd", "test/functorch/test_aotdispatch.py"),
    r"_meta_registrations": Suite("meta", "test/test_meta.py"),
    r"_decomp/|_refs/|_prims": Suite("decomp", "test/test_decomp.py", "device"),
    r"_?export/": Suite("export", "test/export/test_export.py"),
    r"fx/experimental/sym|utils/_sympy": Suite("dynamic shapes", "test/test_dynamic_shapes.py"),
}
_ANY_OTHER = Suite("compile", "test/dynamo/test_repros.py")
COMMON = "torch.testing._internal.common_utils"
DEVICE_TYPES = "torch.testing._internal.common_device_type"


def suite_for(edited: Collection[str]) -> Suite:
    """Where the test of a patch to files such as "torch/_refs/__init__.py" probably belongs."""
    for pattern, suite in _SUITES.items():
        if any(re.match(f"torch/({pattern})", file) for file in edited):
            return suite
    return _ANY_OTHER


def owner_and_base(route: str) -> tuple[str, str]:
    """The label of the team that owns a route's tests, and the module that has their `TestCase`."""
    if route.startswith("onnx"):
        return "onnx", COMMON
    if route == "export":
        return "export", COMMON
    if route == "meta":
        return "decompositions", COMMON
    if route == "inductor":
        return "inductor", "torch._inductor.test_case"
    return "dynamo" if route == "dynamo" else "aotdispatch", "torch._dynamo.test_case"
