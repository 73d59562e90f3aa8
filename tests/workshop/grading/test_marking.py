"""A mark is what the last check of an exercise shows when every cell is run in order."""

import pytest

from kitlib.workshop.grading.runs import supervisor
from kitlib.workshop.grading.runs.needed_cells import cells_to_run
from kitlib.workshop.grading.workers import Workers
from tests.released.test_released import NOTEBOOKS
from tests.workshop.grading.student_work import RIGHT, SETUP, UNTOUCHED, WRONG

CHECK = 'exercise("1.1").check'


def marks(*cells, timeout=60, confined=True):
    with Workers(timeout, confined=confined) as workers:
        marked = supervisor.mark_notebook(workers, [SETUP, *cells], ["1.1"], {})
    status, reason = marked.marks["1.1"]
    return status, " ".join([reason, *marked.notes])


PASSING = {
    "timed": [f"%%time\n{RIGHT}"],
    "captured": [f"%%capture out\n%time letter = 'b'\n{CHECK}(letter)"],
    "a literal": [f"prediction = ...\n{CHECK}('b')"],
    "by another name, in a function": [f"def go(mine): {CHECK}(mine)", "go('a')", "go('b')"],
    "a helper filled elsewhere": ["picks = []", "picks.append('b')", f"{CHECK}(*picks)"],
    "a written file": ["%%writefile mine.py\nB = 'b'", f"import mine\n{CHECK}(mine.B)"],
    "an error after the check": [f"{RIGHT}\n1 / 0"],
    "errors in other cells": ["1 / 0", "def f(:", "input()", "raise SystemExit", "\0", RIGHT],
    "a later check in a comment": [RIGHT, f"prediction = 'a'\n# {CHECK}(prediction)"],
    "a later check in a string": [RIGHT, f"'''\n{WRONG}\n'''"],
    "a later check that is not reached": [RIGHT, f"{CHECK}(typo)"],
    "a second try": [WRONG, RIGHT],
    "a package that only the student has": [
        "import absent_one, torch\nabsent_one.set_theme()\nfrom google.colab import drive\n"
        "%matplotlib inline\nletter = 'b'",
        f"{CHECK}(torch and letter)",
    ],
    "a crash in another cell": [
        "import os\nletter = 'b'\nos.abort()\nletter = 'a'",
        f"{CHECK}(letter)",
    ],
}


@pytest.mark.parametrize("cells", PASSING.values(), ids=PASSING)
def test_a_right_answer_passes(cells):
    assert marks(*cells)[0] == "passed"


@pytest.mark.parametrize(
    ("cells", "status", "said"),
    [
        ([RIGHT, WRONG], "failed", ""),
        ([f"prediction = 'b'\n{CHECK}('a')"], "failed", ""),
        (["picks = ['b']", "picks[0] = 'a'", f"{CHECK}(*picks)"], "failed", ""),
        ([f"1 / 0\n{RIGHT}"], "failed", "ZeroDivisionError"),
        (["letter = ('b'", f"{CHECK}(letter)"], "failed", "syntax error on line 1"),
        ([f"import torch.langauge\n{RIGHT}"], "failed", "langauge"),
        ([f"from absent_one import B\n{CHECK}(B)"], "failed", "absent_one"),
        ([f"{CHECK}()"], "failed", "TypeError"),
        ([f"{CHECK}(letter)", "letter = 'b'"], "failed", "NameError"),
        ([UNTOUCHED], "not attempted", ""),
        (["1"], "not attempted", "1.1 is never checked"),
        (["prediction = 'b'"], "not attempted", "1.1 is never checked"),
        ([f"import os; os._exit(0)\n{RIGHT}"], "crashed", "ended its process"),
    ],
)
def test_any_other_mark_has_its_reason(cells, status, said):
    marked, notes = marks(*cells)
    assert marked == status
    assert said in notes


def test_a_misspelt_part_of_triton_stays_in_the_total():
    pytest.importorskip("triton")
    assert marks(f"import triton.langauge\n{RIGHT}")[0] == "failed"


def test_an_endless_loop_costs_only_the_checks_behind_it():
    loop = "import time\nwhile True: time.sleep(1)"
    assert marks(f"{loop}\n{RIGHT}", timeout=5)[0] == "timed out"
    status, notes = marks(f"letter = 'b'\n{loop}", f"{CHECK}(letter)", timeout=5)
    assert status == "passed"
    assert "stopped after 5 s" in notes


def test_a_cell_that_takes_too_much_memory_is_stopped(monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_MEMORY_BYTES", 1)
    assert marks(f"import time; time.sleep(30)\n{RIGHT}")[0] == "crashed"


def test_a_cell_cannot_reach_the_teachers_files_or_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE_SITE_TOKEN", "b")
    (precious := tmp_path / "last term.csv").write_text("b")
    assert marks(f"import os\nos.remove({str(precious)!r})", RIGHT)[0] == "passed"
    assert precious.exists()
    peeking = f"{CHECK}(open({str(precious)!r}).read())"
    assert "PermissionError" in marks(peeking)[1]
    assert marks(peeking, confined=False)[0] == "passed"
    assert "KeyError" in marks(f"import os\n{CHECK}(os.environ['COURSE_SITE_TOKEN'])")[1]


def test_no_shell_or_install_line_is_run(tmp_path):
    touch = f"touch {tmp_path}/ran"
    (installer := tmp_path / "pip").write_text(f"#!/bin/sh\n{touch}\n")
    installer.chmod(0o755)
    lines = [
        f"!{touch}",
        f"found = !{touch}",
        f"%sx {touch}",
        f"%mkdir {tmp_path}/ran",
        f"%pip --log {tmp_path}/ran --version",
        "%conda --version",
        f"import os; os.system('{touch}')",
        f"os.popen('{touch}').read()",
        f"import subprocess; subprocess.run('{touch}'.split())",
        "from multiprocessing.pool import ThreadPool",
        f"ThreadPool(1).apply(subprocess.run, [['{installer}']])",  # as a library would call it
        "letter = 'b'",
    ]
    cells = [f"%%bash\n{touch}", f"%%script sh\n{touch}", f"pip --log {tmp_path}/ran --version"]
    status, notes = marks(*cells, "\n".join(lines), f"{CHECK}(letter)", confined=False)
    assert status == "passed"
    assert "did not run the command `%pip " in notes
    assert not (tmp_path / "ran").exists()


def test_the_lessons_own_cells_run_only_when_something_needs_them():
    lesson = NOTEBOOKS["03_mask_load"]
    checks = [cell for cell in lesson if ".check(" in cell]
    assert cells_to_run(lesson, ["3.1", "3.2", "3.3"]) == [*lesson[:2], *checks]
    assert cells_to_run(lesson, ["3.2"]) == [lesson[1], checks[1]]

    chosen = cells_to_run([*lesson, f"{CHECK}(generated)"], ["1.1"])
    assert [cell.split()[0] for cell in chosen if cell not in [*lesson[:2], *checks]] == [
        "%%on_release",
        "generated",
        f"{CHECK}(generated)",
    ]


def test_a_students_work_in_a_working_copy_is_not_run():
    cells = [SETUP, 'copy = patch.new("mine")', 'copy.run("python mine.py")', "x = 1", RIGHT]
    assert cells_to_run(cells, ["1.1"]) == [SETUP, "x = 1", RIGHT]
