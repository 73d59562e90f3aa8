"""Write what a pull request needs into a new folder. Nothing is sent anywhere."""

import platform
import re
import shutil
from pathlib import Path

from kitlib import catalog, patch
from kitlib.formatting import fenced
from kitlib.programs.files.samples import META
from kitlib.review.regression import proven_test
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.verdict import Review

# The first pattern that fits a changed file gives the tag of the title and the file for the test.
_HOMES = {
    r"onnx/_internal/exporter/": ("ONNX", "test/onnx/exporter/test_small_models_e2e.py"),
    r"onnx/": ("ONNX", "test/onnx/test_pytorch_onnx_onnxruntime.py"),
    r"_inductor/(fx_passes/fuse_attention|pattern_matcher.*attention)": (
        "inductor",
        "test/inductor/test_fused_attention.py",
    ),
    r"_inductor/fx_passes/reinplace": ("inductor", "test/inductor/test_inplacing_pass.py"),
    r"_inductor/(fx_passes/|pattern_matcher)": (
        "inductor",
        "test/inductor/test_pattern_matcher.py",
    ),
    r"_inductor/codegen/cpp|include/": ("inductor", "test/inductor/test_cpu_repro.py"),
    r"_inductor/": ("inductor", "test/inductor/test_torchinductor.py"),
    r"_dynamo/variables/dicts": ("dynamo", "test/dynamo/test_dicts.py"),
    r"_dynamo/variables/nn_module": ("dynamo", "test/dynamo/test_modules.py"),
    r"_dynamo/": ("dynamo", "test/dynamo/test_misc.py"),
    r"_functorch/": ("aotautograd", "test/functorch/test_aotdispatch.py"),
    r"_meta_registrations": ("meta", "test/test_meta.py"),
    r"_decomp/|_refs/|_prims": ("decomp", "test/test_decomp.py"),
    r"_?export/": ("export", "test/export/test_export.py"),
    r"fx/experimental/sym|utils/_sympy": ("dynamic shapes", "test/test_dynamic_shapes.py"),
    r"": ("compile", "test/dynamo/test_repros.py"),
}
_PULL_REQUEST = """\
# [{tag}] TODO: say in one line what the change does

## Issue

Fixes {issue}

## Summary

With torch {version}, {route} does not do what eager does on the program in the test:

{symptom}

TODO: in your own words, and in one paragraph, say what the cause is and why your change mends it.

## Test plan

I added `{test}`. It fails without this change, and passes with it.

I also compared variants of that program with eager. {counts} {cost}{unreached}

All of this ran on a CPU ({machine}), on the Python of torch {version}. TODO: say what you ran on
`main`, and what you did not try.

## BC-breaking?

TODO: "No", or who would notice the change.
"""
_README = """\
# {name}

| file | what it is |
|---|---|
| `{name}.diff` | Your patch, for `git apply` in a PyTorch checkout. {new} |
| `{test_file}` | A regression test. It probably belongs in `{home}`. |
| `before.txt`, `after.txt` | That test failing in the installed torch, and passing in your copy. |
| `pull_request.md` | A draft. The parts marked TODO are yours to write. |

Nothing has been sent anywhere. {warning}

## Before you open a pull request

1. Run the test on the nightly build, and search the open pull requests. The bug may be mended.
2. Find the issue, or file one. Wait until a maintainer has given it the label `actionable`: a pull
   request that links no such issue is closed automatically.
3. Apply the diff to a checkout of `main`, and move the test into its file, beside tests like it.
   Run that file's tests, and `spin fixlint`.
4. Write the summary yourself, and keep it to a paragraph. If an AI tool wrote any of your text, say
   so and set that part off. You must understand every line that you send.
5. Open it as a draft, and mark it ready when it is.

These rules change, so read PyTorch's own:
[the contributing guide](https://github.com/pytorch/pytorch/blob/main/CONTRIBUTING.md),
[the template](https://github.com/pytorch/pytorch/blob/main/.github/PULL_REQUEST_TEMPLATE/fix_issue.md)
and [the policy on AI tools](https://github.com/pytorch/pytorch/blob/main/AI_POLICY.md).
"""


def write(
    folder: Path,
    copy: patch.WorkingCopy,
    bug: ReportedBug,
    review: Review,
    *,
    upstream: str | None = None,
    warning: str = "",
) -> None:
    """All of the folder, or none of it."""
    name, diff = review.challenge, copy.diff()
    word = re.sub(r"\W", "_", name)
    test, before, after = proven_test(f"test_{word}.py", word, copy, bug)
    tag, home = next(
        found
        for pattern, found in _HOMES.items()
        if any(re.match(f"torch/({pattern})", file) for file in copy.changed())
    )
    issue = "#TODO: the number of an issue labelled `actionable`"
    if upstream:
        issue = f"{upstream.removeprefix('pytorch/pytorch')} (TODO: check that it is `actionable`)"
    route = bug.sample.route
    relatives, neighbours = (review.ran.get(role, 0) for role in ("relative", "neighbour"))
    unreached = f" None of them ran these lines: {'; '.join(review.unreached)}."
    new = f"It adds these files: {', '.join(copy.added())}." * bool(copy.added())
    files = {
        f"{name}.diff": diff,
        f"test_{word}.py": test,
        "before.txt": before,
        "after.txt": after,
        "pull_request.md": _PULL_REQUEST.format(
            tag=tag,
            issue=issue,
            version=copy.origin.version,
            route="the meta device" if route == META else catalog.ROUTES[route].title,
            symptom=fenced(bug.symptom.text if bug.symptom else ""),
            test=f"test_{word}",
            counts=f"{relatives} that were wrong are now right, and {neighbours} stay right.",
            cost=review.cost,
            unreached=unreached * bool(review.unreached),
            machine=f"{platform.system()} {platform.machine()}",
        ),
        "README.md": _README.format(
            name=name, test_file=f"test_{word}.py", home=home, new=new, warning=warning
        ),
    }
    folder.mkdir()
    try:
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
    except BaseException:
        shutil.rmtree(folder)
        raise
