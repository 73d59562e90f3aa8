"""The cell metadata without which nbgrader refuses a notebook that has solution markers."""

from collections import Counter

from nbformat import NotebookNode

from kitlib.workshop.cells import checks_in
from kitlib.workshop.exercises import exercise


def label(notebook: NotebookNode) -> None:
    """Make each cell with a solution an answer, and the last one of a marked exercise a point.

    A check shows its verdict and never raises, so to nbgrader these are "manually graded answers".
    """
    number, answers = "extra", Counter[str]()
    for cell in reversed(notebook.cells):  # an answer is checked in its own cell, or in a later one
        cell.metadata.pop("nbgrader", None)
        if cell.cell_type == "code":
            number = next(iter(checks_in(cell.source)), number)
        if "BEGIN SOLUTION" not in cell.source:
            continue
        answers[number] += 1
        is_last = answers[number] == 1
        name = f"exercise-{number.replace('.', '-')}"
        cell.metadata["nbgrader"] = {
            "schema_version": 3,
            "grade_id": name if is_last else f"{name}-part-{answers[number]}",
            "solution": True,
            "grade": True,
            "points": int(is_last and number != "extra" and exercise(number).marked),
            "locked": False,
            "task": False,
        }
