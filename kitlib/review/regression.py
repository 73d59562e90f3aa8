"""A regression test in the style of PyTorch's suite, seen to fail before a patch and pass after."""

import logging
import re
import sys
import tempfile
import textwrap
from pathlib import Path

from kitlib import patch
from kitlib.errors import KitError
from kitlib.programs.files.samples import META
from kitlib.programs.files.scripts import EAGER, Script, imports_for
from kitlib.review.reported_bug import ReportedBug

_TEST_SECONDS = 600
_TEST = """\
# Owner(s): ["module: {owner}"]
{imports}
from {runner} import run_tests, TestCase
{case}

class RegressionTests(TestCase):
    def test_{name}(self):
{body}


if __name__ == "__main__":
    run_tests()
"""
_SUITES = {
    "dynamo": ("dynamo", "torch._dynamo.test_case"),
    "onnx-torchscript": ("onnx", "torch.testing._internal.common_utils"),
    "onnx-dynamo": ("onnx", "torch.testing._internal.common_utils"),
    META: ("decompositions", "torch.testing._internal.common_utils"),
}

log = logging.getLogger("kitlib")


def proven_test(
    file: str, name: str, copy: patch.WorkingCopy, bug: ReportedBug
) -> tuple[str, str, str]:
    """A test, and its output as it failed before the patch and passed after it."""
    for nested in (True, False):
        test = _as_test(name, bug, nested)
        with tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
            Path(scratch, file).write_text(test, encoding="utf-8")
            # The case may import the modules beside it.
            start = "import runpy, sys; sys.path.append(sys.argv.pop()); del sys.argv[0]; "
            start += "runpy.run_path(sys.argv[0], run_name='__main__')"
            command = [sys.executable, "-P", "-c", start, f"{scratch}/{file}", bug.sample.folder]
            log.info("Running the regression test with the patch")
            after = copy.run(command, timeout=_TEST_SECONDS)
            if not (after.ok and re.search(r"Ran 1 test.*\s+OK\s*$", after.stderr, re.MULTILINE)):
                trouble = f"does not pass with your patch:\n{after}"
                continue
            log.info("Running the regression test without the patch")
            before = patch.run_installed(command, timeout=_TEST_SECONDS)
            if before.ok:
                trouble = "passes without your patch too."
                continue
        outputs = (run.stderr.replace(f"{scratch}/", "") for run in (before, after))
        return test, next(outputs) + f"\n{before.summary}\n", next(outputs)
    raise KitError(f"Nothing was written, since the regression test made from the case {trouble}")


def _as_test(name: str, bug: ReportedBug, nested: bool) -> str:
    """A nested case starts afresh for each run. A fault may need it to be global instead."""
    script = Script(bug.sample, bug.symptom)
    (route, wrapper), limits = script.wrapper, f", {script.limits}" * bool(script.limits)
    assertion = f"self.assertEqual(observe({route}), observe({EAGER}){limits})"
    body = "\n\n".join([wrapper, script.observer(nested=nested), assertion])
    owner, runner = _SUITES.get(bug.first_wrong, ("inductor", "torch._inductor.test_case"))
    return _TEST.format(
        owner=owner,
        imports=imports_for(body),
        runner=runner,
        case="" if nested else f"\n\n{script.nestable}\n",
        name=name,
        body=textwrap.indent(body, " " * 8),
    )
