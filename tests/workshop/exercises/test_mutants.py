"""Each mutant of a model answer either fails its check, or is shown here to be right."""

import pytest

from kitlib.workshop.exercises.kinds import Status, WriteTheFix, WriteTheTest
from tests.workshop.exercises.answers import TASKS, judge_cell, run_cell
from tests.workshop.exercises.mutants import mutants

COMPILED = ("3.2", "3.4", "5.5")  # each of their mutants takes a C++ build

# By exercise: a part of the changed line, and why the answer is still right.
_ADDS_NOTHING = "source holds 0 in a masked lane, so it adds nothing to whichever slot it names"
_NO_ROOM = "a mask of x's whole shape leaves no dim for a second index"
_LONGER_TAIL = "the scalar tail does what the vectors leave"
STILL_RIGHT = {
    "2.2": {
        "index_ptr + offsets, mask=offsets < n)": _ADDS_NOTHING,
        "other=1)": _ADDS_NOTHING,
        "other=-1)": _ADDS_NOTHING,
    },
    "2.7": {"other=-2": "no slot is -2 either"},
    "3.2": {
        "i + 8 < n": _LONGER_TAIL,
        "i + 9 <= n": _LONGER_TAIL,
        "i += 7": "the vectors overlap, and store the same value twice",
        "a[i] > 0": "a byte is never negative",
    },
    "4.2": {
        "one_mask = indices[0]": _NO_ROOM,
        "one_mask = True": _NO_ROOM,
        "len(indices) >= 1": _NO_ROOM,
        "len(indices) <= 1": "there is always an index",
        "indices[-1].dtype": "the only index is also the last",
        "indices[-1].shape": "the only index is also the last",
        ".shape >= x.shape": "a mask's shape is the start of x's, so it is never the greater",
        "value.ndim <= 0": "ndim is never negative",
    },
    "5.2": {
        "len(tensors) <= 1": "x is always there",
        "cannot cast {shape}": "only the error's wording changes",
        "to {out.shape}": "only the error's wording changes",
    },
    "5.5": {"x <= lo": "where they are equal, either will do"},
}


def of_kind(kind):
    tasks = [
        pytest.param(t, marks=pytest.mark.slow if t.number in COMPILED else pytest.mark.long)
        for t in TASKS
        if t.marked and isinstance(t, kind)
    ]
    return pytest.mark.parametrize("task", tasks, ids=lambda t: t.number)


def survivors(task):
    every = mutants(task.number)
    verdicts = {change: judge_cell(task.number, cell).status for change, cell in every.items()}
    if Status.UNAVAILABLE in verdicts.values():
        pytest.skip("this machine cannot run the check")
    assert Status.FAILED in verdicts.values()
    return {change: every[change] for change, status in verdicts.items() if status is Status.PASSED}


@of_kind(WriteTheFix)
def test_a_mutant_fix_fails_or_is_right(task):
    alive, right = survivors(task), STILL_RIGHT.get(task.number, {})
    assert [change for change in alive if not any(part in change for part in right)] == []
    assert [part for part in right if sum(part in change for change in alive) != 1] == []


@of_kind(WriteTheTest)
def test_a_mutant_test_fails_or_still_catches_every_fault(task):
    for cell in survivors(task).values():
        test = run_cell(task.number, cell)
        test(task.fixed)
        for faulty in task.faults.values():
            with pytest.raises((AssertionError, IndexError, RuntimeError, TypeError)):
                test(faulty)
