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
from kitlib.programs.files.samples import LADDER, OWN
from kitlib.review.outline import Outline
from kitlib.review.seen import Passed, Role
from kitlib.review.upstream.regression_text import TestMethod, as_file

_TEST_SECONDS = 900
_MOST_PROGRAMS = 12
_MOST_PARTS = 6  # of a patch, that are taken out one at a time
_ON_THE_CPU = {"PYTORCH_TESTING_DEVICE_ONLY_FOR": "cpu"}
# The kinds of variant that most often tell a right patch from one that is narrow or too wide.
_TELLING = {
    Role.RELATIVE: ("dtype", "rank", "argument", "form", "python", "method", "member"),
    Role.NEIGHBOUR: ("rank", "argument", "value", "edge", "method"),
}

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
    method = replace(wanted, programs=_essential(wanted.programs))
    companions = companions_of(each.sample for each in method.programs)
    with tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
        bench = _Bench(Path(scratch, file))
        put_beside(companions, Path(scratch))
        log.info("Running the regression test with the patch")
        after = bench.run([method], copy)
        if not _has_passed(after):
            method = replace(method, programs=_those_that_pass_alone(method, bench, copy))
            after = bench.run([method], copy)
        log.info("Running the regression test without the patch")
        before = bench.run([method])
        if before.ok or not _has_passed(after):
            method = replace(method, programs=method.programs[:1], is_global=True)
            after, before = bench.run([method], copy), bench.run([method])
        failed = "Nothing was written, since the regression test made from the case"
        if not _has_passed(after):
            raise KitError(f"{failed} does not pass with your patch:\n{after}")
        if before.ok:
            raise KitError(f"{failed} passes without your patch too.")
        untested = tuple(_parts_not_needed(method, bench, copy))
    outputs = [each.stderr.replace(f"{scratch}/", "") for each in (before, after)]
    return ProvenTest(method, f"{outputs[0]}\n{before.summary}\n", outputs[1], companions, untested)


def _essential(programs: Sequence[Passed]) -> list[Passed]:
    """The report, the learner's own, and then whichever adds most to what those show."""
    report, *others = (each for each in programs if each.role != Role.CANARY)
    kept = [report, *(each for each in others if OWN in each.sample.kinds)]
    shown = {what for each in kept for what in _shown_by(each)}
    while others and len(kept) < _MOST_PROGRAMS:
        best = max(others, key=lambda each: len(_shown_by(each) - shown))
        if not _shown_by(best) - shown:
            break
        kept.append(best)
        shown |= _shown_by(best)
    return kept


def _shown_by(program: Passed) -> set[object]:
    """The lines and ways that it takes, and its kind. Neighbours are counted apart."""
    role = Role.NEIGHBOUR if program.role == Role.NEIGHBOUR else Role.RELATIVE
    found: list[object] = [*program.after.reached, *program.after.ways]
    telling = set(_TELLING[role])
    if program.sample.route == LADDER[0]:  # Dynamo's faults seldom depend on the tensors
        telling -= {"dtype", "rank", "value", "edge"}
    if len(program.sample.kinds) == 1:
        found += telling.intersection(program.sample.kinds)
    return {(role, each) for each in found}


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


def _those_that_pass_alone(
    method: TestMethod, bench: _Bench, copy: patch.WorkingCopy
) -> list[Passed]:
    """`assertEqual` is stricter than the review about rounding, and cannot compare every object."""
    report, *others = method.programs
    alone = [
        replace(method, name=f"alone_{at}", programs=[each], wanted_device="")
        for at, each in enumerate(others)
    ]
    output = bench.run(alone, copy).stderr if alone else ""
    failed = re.findall(r"(?m)^(?:FAIL|ERROR): test_alone_(\d+)", output)
    return [report, *(each for at, each in enumerate(others) if str(at) not in failed)]


def _parts_not_needed(method: TestMethod, bench: _Bench, copy: patch.WorkingCopy) -> Iterator[str]:
    """Take each part of the patch out in turn, in another copy, and see the test fail."""
    parts = [(name, *part) for name in copy.changed() for part in _without_each_part(copy, name)]
    if not 1 < len(parts) <= _MOST_PARTS:
        return
    with patch.temporary() as other:
        (bench.file.parent / "whole.diff").write_text(copy.diff(), encoding="utf-8")
        other.apply(bench.file.parent / "whole.diff")
        for name, line, text in parts:
            log.info("Running the regression test without the change at %s, line %d", name, line)
            whole = (other.folder / name).read_bytes()
            (other.folder / name).write_text(text, encoding="utf-8")
            if bench.run([method], other).ok:
                yield f"{name}, line {line}"
            (other.folder / name).write_bytes(whole)


def _without_each_part(copy: patch.WorkingCopy, name: str) -> Iterator[tuple[int, str]]:
    """The line at which each part of a file's edit begins, and the file without that part."""
    old_text, new_text = copy.texts(name)
    if old_text is None or new_text is None:
        return
    old, new = old_text.split("\n"), new_text.split("\n")
    code = ast.dump(Outline(new_text).tree)
    for action, old_start, old_end, start, end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if action != "equal":
            text = "\n".join([*new[:start], *old[old_start:old_end], *new[end:]])
            is_only_a_comment = name.endswith(".py") and ast.dump(Outline(text).tree) == code
            if not is_only_a_comment:
                yield start + 1, text
