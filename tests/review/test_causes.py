"""Which of the variants that still fail are held against a patch. A stand-in plays the torch."""

from types import SimpleNamespace

import pytest

from kitlib.programs.files.samples import Sample, Symptom
from kitlib.review.causes import Causes
from kitlib.review.changes import Changes
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.seen import Seen

REPORTED, ANOTHER = Symptom("error", "no overload fits"), Symptom("error", "a float has no dtype")


@pytest.mark.parametrize(
    ("with_the_patch", "without_the_bug", "is_relative"),
    [(REPORTED, None, True), (ANOTHER, None, True), (ANOTHER, ANOTHER, False)],
)
def test_a_bug_that_the_fix_uncovers_is_another(with_the_patch, without_the_bug, is_relative):
    control = Sample("control", "export")
    torch = SimpleNamespace(
        ask=lambda job, sample, changes: [control] if changes else [],
        all=lambda samples, look=None: [Seen(without_the_bug) for _ in samples],
    )
    causes = Causes(ReportedBug(Sample("report", "export"), REPORTED, "export"), torch, Changes())
    causes.note(Sample("right", "export", ("tensor 2 as float32",), ("mixed dtype",)), Seen())
    variant = Sample("variant", "export", ("mul as a function",), ("form",))
    assert causes.is_relative(variant, Seen(REPORTED), Seen(with_the_patch)) == is_relative
