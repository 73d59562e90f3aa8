"""A regression test that is seen to fail before a patch, and to pass after it."""

import ast
import difflib
import logging
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlib import patch
from kitlib.errors import KitError
from kitlib.programs.files.companions import companions_of, put_beside
from kitlib.review.changes import Changes
from kitlib.review.outline import Outline
from kitlib.review.seen import Passed, Role
from kitlib.review.upstream.essentials import essential
from kitlib.review.upstream.regression_text import TestMethod, as_file

_TEST_SECONDS = 900
_MOST_PARTS = 6  # of a patch, that are taken out one at a time
_MOST_TRIES = 12  # programs, in the search for one that needs a part
_ON_THE_CPU = {"PYTORCH_TESTING_DEVICE_ONLY_FOR": "cpu"}

log = logging.getLogger("kitlib")


@dataclass(frozen=True)
class ProvenTest:
    method: TestMethod
    before: str  # its output as it failed in the installed torch
    after: str  # and as it passed in the copy
    companions: dict[Path, Path]  # each file that it needs beside it, and where that file is now
    untested: tuple[str, ...]  # the parts of the patch without which it still passes


def proven_test(wanted: TestMethod, file: str, copy: patch.WorkingCopy) -> ProvenTest:
    """`wanted` has every program that passed the review. The test keeps those that matter."""
    kept = essential(wanted.programs, Changes.in_copy(copy).words)
    with tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
        bench = _Bench(Path(scratch, file))
        put_beside(companions_of(each.sample for each in wanted.programs), Path(scratch))
        method, before, after = _plainest(replace(wanted, programs=kept), bench, copy)
        more, untested = _for_each_part(method, wanted.programs, bench, copy)
        if more:
            whole = replace(method, programs=[*method.programs, *more])
            method, before, after = _plainest(whole, bench, copy)
    companions = companions_of(each.sample for each in method.programs)
    outputs = [each.stderr.replace(f"{scratch}/", "") for each in (before, after)]
    return ProvenTest(method, f"{outputs[0]}\n{before.summary}\n", outputs[1], companions, untested)


@dataclass(frozen=True)
class _Bench:
    file: Path

    def run(
        self, methods: Sequence[TestMethod], copy: patch.WorkingCopy | None = None
    ) -> patch.Run:
        """In the copy, or else in the installed torch."""
        self.file.write_text(as_file(methods), encoding="utf-8")
        run = copy.run if copy else patch.run_installed
        return run([sys.executable, self.file, "-v"], timeout=_TEST_SECONDS, env=_ON_THE_CPU)


def _has_passed(run: patch.Run) -> bool:
    """A test that was skipped, or never run, has not."""
    return run.ok and bool(re.search(r"Ran 1 test.*\s+OK\s*$", run.stderr, re.MULTILINE))


def _plainest(
    wanted: TestMethod, bench: _Bench, copy: patch.WorkingCopy
) -> tuple[TestMethod, patch.Run, patch.Run]:
    """The first form of the test that fails without the patch and passes with it, and both runs."""
    with_limits = replace(wanted, has_limits=True)
    at_the_top = replace(with_limits, programs=wanted.programs[:1], is_global=True)
    for method in (wanted, with_limits, at_the_top):
        log.info("Running the regression test with the patch")
        after = bench.run([method], copy)
        if not _has_passed(after):
            # `assertEqual` is stricter than the review, and cannot compare every object.
            report, *others = method.programs
            failing = _failing(others, method, bench, copy)
            method = replace(method, programs=[report, *(x for x in others if x not in failing)])
            after = bench.run([method], copy) if failing else after
        log.info("Running the regression test without the patch")
        if _has_passed(after) and not (before := bench.run([method])).ok:
            return method, before, after
    failed = "Nothing was written, since the regression test made from the case"
    if _has_passed(after):
        raise KitError(f"{failed} passes without your patch too.")
    raise KitError(f"{failed} does not pass with your patch:\n{after}")


def _failing(
    programs: Sequence[Passed], method: TestMethod, bench: _Bench, copy: patch.WorkingCopy
) -> list[Passed]:
    """Those that fail in this copy, when each is a test of its own."""
    alone = [
        replace(method, name=f"alone_{at}", programs=[each], wanted_device="")
        for at, each in enumerate(programs)
    ]
    output = bench.run(alone, copy).stderr if alone else ""
    failed = re.findall(r"(?m)^(?:FAIL|ERROR): test_alone_(\d+)", output)
    return [each for at, each in enumerate(programs) if str(at) in failed]


def _for_each_part(
    method: TestMethod, passed: Sequence[Passed], bench: _Bench, copy: patch.WorkingCopy
) -> tuple[list[Passed], tuple[str, ...]]:
    """Take each part of the patch out in turn, in another copy, and see the test fail.

    Where it does not, look for a program that does. Returns those, and the parts that have none.
    """
    parts = [(name, *part) for name in copy.changed() for part in _without_each_part(copy, name)]
    if not 1 < len(parts) <= _MOST_PARTS:
        return [], ()
    more, untested = [], []
    with patch.temporary() as other:
        (bench.file.parent / "whole.diff").write_text(copy.diff(), encoding="utf-8")
        other.apply(bench.file.parent / "whole.diff")
        for name, lines, text in parts:
            place = f"{name}, line {lines.start}"
            log.info("Running the regression test without the change at %s", place)
            whole = (other.folder / name).read_bytes()
            (other.folder / name).write_text(text, encoding="utf-8")
            if bench.run([method], other).ok:
                tries = [] if method.is_global else _relatives_through(name, lines, passed)
                needing = _failing(tries, method, bench, other)
                unfit = _failing(needing, method, bench, copy)
                if found := [each for each in needing if each not in unfit]:
                    more.append(found[0])
                else:
                    untested.append(place)
            (other.folder / name).write_bytes(whole)
    return more, tuple(untested)


def _relatives_through(name: str, lines: range, passed: Sequence[Passed]) -> list[Passed]:
    """Some that run these lines of the file, or else, if the lines went unwatched, any."""
    relatives = [each for each in passed if each.role == Role.RELATIVE]
    wanted = {(name.removeprefix("torch/"), line) for line in lines}
    return ([each for each in relatives if wanted & each.after.reached] or relatives)[:_MOST_TRIES]


def _without_each_part(copy: patch.WorkingCopy, name: str) -> Iterator[tuple[range, str]]:
    """The lines of each part of a file's edit, and the file without that part."""
    old_text, new_text = copy.texts(name)
    if old_text is None or new_text is None:
        return
    old, new = old_text.split("\n"), new_text.split("\n")
    code = ast.dump(Outline(new_text).tree)
    differences = difflib.SequenceMatcher(None, old, new).get_opcodes()
    for action, old_start, old_end, start, end in differences:
        if action != "equal":
            text = "\n".join([*new[:start], *old[old_start:old_end], *new[end:]])
            is_only_a_comment = name.endswith(".py") and ast.dump(Outline(text).tree) == code
            if not is_only_a_comment:
                yield range(start + 1, end + 1), text
