import pytest

from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading.marks import Mark, Marked
from kitlib.workshop.grading.runs import supervisor
from tests.workshop.grading.student_work import RIGHT


@pytest.fixture
def marks_without_a_process(monkeypatch):
    """test_marking.py and test_grading.py run notebooks for real."""

    def mark_notebook(workers, cells, numbers, beside):
        status = Status.PASSED if RIGHT in cells else Status.FAILED
        return Marked(dict.fromkeys(numbers, Mark(status)))

    monkeypatch.setattr(supervisor, "mark_notebook", mark_notebook)
