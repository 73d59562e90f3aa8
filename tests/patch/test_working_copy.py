"""The working copy, made from a torch of a few lines so that each test takes a moment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kitlib import patch
from kitlib.errors import KitError
from kitlib.patch import Edit
from kitlib.review.changes import Changes
from tests.command import kitlib

MATH, HEADER = "torch/maths.py", "torch/include/ATen/vec.h"
FILES = {
    "torch/__init__.py": "from torch.maths import answer\n",
    "torch/version.py": "__version__ = '2.0.0'\ngit_version = 'abcdef123'\n",
    MATH: "def answer():\n    # café \f\n\n    return 1\n",
    "torch/no_newline.py": "x = 1",
    HEADER: "#pragma once\n",
    "torch/lib/libtorch.so": "\0",
}
ASK = "python -c 'import torch; print(torch.answer())'"


def returning(code):
    return Edit(MATH, "answer", "return", code, "in place of")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def read(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and p.suffix not in (".pyc", ".zip"))
    return {p.relative_to(folder).as_posix(): p.read_text(encoding="utf-8") for p in files}


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    write(folder := tmp_path / "site", FILES)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{Path(__file__).parents[2]}")
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return folder


@pytest.fixture
def copy(tmp_path):
    return patch.new(tmp_path / "my cöpy")


def test_no_edit_reaches_the_installed_torch(copy, site):
    links = [path.name for path in copy.folder.rglob("*") if path.is_symlink()]
    assert links == ["libtorch.so"]
    write(copy.folder, {MATH: "answer = int", HEADER: "", "torch/lib/notes.txt": ""})
    assert (copy.run(ASK).stdout, patch.run_installed(ASK).stdout) == ("0\n", "1\n")
    shutil.rmtree(copy.folder)
    assert read(site) == FILES


def test_a_script_that_lies_in_a_copy_gets_the_torch_that_was_asked_for(copy, tmp_path):
    copy.edit(returning("return 2"))
    write(copy.folder, {"ask.py": "import torch; print(torch.answer())"})
    runners = [copy.run, patch.run_installed, patch.new(tmp_path / "other").run]
    assert [run(["python", copy.folder / "ask.py"]).stdout[0] for run in runners] == list("211")


def test_new_never_overwrites(copy, tmp_path, site):
    copy.edit(returning("return 2"))
    for taken in (copy.folder, copy.folder / MATH, tmp_path):
        with pytest.raises(KitError, match="exists already"):
            patch.new(taken)
    with pytest.raises(KitError, match="inside the installed torch"):
        patch.new(site / "torch" / "mine")
    assert patch.new(copy.folder, exist_ok=True).changed() == [MATH]


def test_an_interrupted_new_can_be_tried_again(tmp_path, monkeypatch):
    with monkeypatch.context() as broken, pytest.raises(SystemExit):
        broken.setattr(patch.installed, "archive", lambda *_: sys.exit())
        patch.new(tmp_path / "copy")
    assert patch.new(tmp_path / "copy").changed() == []


def test_no_bytecode_hides_an_edit_of_the_same_size_and_time(copy):
    times = (copy.folder / MATH).stat()
    for number in (1, 2, 3, 1):
        copy.edit(returning(f"return {number}"))
        os.utime(copy.folder / MATH, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert copy.run(ASK).stdout == f"{number}\n"


def test_torch_is_not_told_that_it_is_in_its_own_ci(copy, monkeypatch):
    monkeypatch.setenv("CI", "true")
    ask = ["python", "-c", "import os; print(os.getenv('CI'))"]
    assert copy.run(ask).stdout == "None\n"
    assert copy.run(ask, env={"CI": "1"}).stdout == "1\n"


def test_compile_caches_follow_the_edits(copy):
    def caches():
        found = copy.runner().environment()
        return found["TORCHINDUCTOR_CACHE_DIR"], found["TORCH_COMPILE_CACHE_KEY_TAG"]

    untouched = caches()
    copy.edit(returning("return 2"))
    python = caches()
    write(copy.folder, {HEADER: "// edited\n"})
    assert python[0] == untouched[0] != caches()[0]
    assert len({untouched[1], python[1], caches()[1]}) == 3


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("return (", "exited with status 1"),
        ("import json; json.loads('')", "exited with status 1"),
        ("import ctypes; ctypes.string_at(0)", "crashed"),
        ("import time; time.sleep(60)", "was stopped"),
    ],
)
def test_a_failure_names_its_file_and_line(copy, code, fault):
    copy.edit(returning(code))
    run = copy.run(ASK, timeout=4 if "sleep" in code else 60)
    assert fault in run.fault and run.location == f"{MATH}, line 4"


def test_the_users_own_sitecustomize_still_runs(copy, site):
    write(site, {"sitecustomize.py": "print('mine')"})
    assert copy.run(ASK).stdout == "mine\n1\n"


def test_a_copy_without_its_init_does_not_fall_back_on_the_installed_torch(copy):
    (copy.folder / "torch/__init__.py").unlink()
    with pytest.raises(KitError, match="is gone"):
        copy.run(ASK)


def test_git_takes_the_diff_in_a_checkout_and_so_does_another_copy(copy, tmp_path):
    copy.edit(returning("return 2"))
    added = {
        "torch/no_newline.py": "x = 2",
        "torch/new/a b.py": "y = 1\n",
        "torch/new/__init__.py": "",
    }
    write(copy.folder, {**added, HEADER: "// edited\n"})
    (copy.folder / "torch/version.py").unlink()
    (saved := tmp_path / "my.diff").write_text(copy.diff(), encoding="utf-8")

    def as_checkout(files):
        return {name.replace("torch/include", "aten/src"): text for name, text in files.items()}

    write(checkout := tmp_path / "checkout", as_checkout(FILES))
    subprocess.run(["git", "apply", saved], cwd=checkout, check=True)
    assert read(checkout) == as_checkout(
        {f"torch/{n}": t for n, t in read(copy.folder / "torch").items()}
    )
    subprocess.run(["git", "init", "-q", tmp_path], check=True)  # a copy may lie in a repository
    (other := patch.new(tmp_path / "other")).apply(saved)
    assert other.diff() == copy.diff()


def test_what_editors_do_is_not_a_change(copy):
    litter = [".ipynb_checkpoints/maths-checkpoint.py", "maths.py~", ".#maths.py", "maths.py.orig"]
    write(copy.folder / "torch", dict.fromkeys(litter, "x"))
    (copy.folder / MATH).write_text(FILES[MATH], encoding="utf-8-sig", newline="\r\n")
    assert (copy.changed(), copy.diff()) == ([], "")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n \n", "\n\n").rstrip(),
        lambda text: f"Here is my fix.\n\n{text}\n\n",
        lambda text: f"{text}--- a/test/test_x.py\n+++ b/test/test_x.py\n@@ -1 +1 @@\n-a\n+b\n",
    ],
    ids=["windows", "trimmed", "with a note", "with a test"],
)
def test_a_diff_applies_as_people_save_it(copy, tmp_path, resave):
    copy.edit(returning("return 2"))
    diff = copy.diff()
    (saved := tmp_path / "my.diff").write_bytes(resave(diff).encode())
    copy.undo(MATH)
    copy.apply(saved)
    assert copy.diff() == diff


NEW_FILE = (
    "diff --git a/{0} b/{0}\nnew file mode {1}\n--- /dev/null\n+++ b/{0}\n@@ -0,0 +1 @@\n+x\n"
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("no diff", "does not apply"),
        (NEW_FILE.format("notes.py", 100644), "no file under torch/"),
        (NEW_FILE.format("torch/../../out.py", 100644), "does not apply"),
        (NEW_FILE.format("torch/link.py", 120000), "symbolic link"),
        (NEW_FILE.format("torch/a.py", 100644) + NEW_FILE.format(MATH, 100644), "does not apply"),
    ],
)
def test_a_bad_diff_changes_nothing(copy, tmp_path, text, words):
    (tmp_path / "bad.diff").write_text(text)
    before = read(tmp_path)
    with pytest.raises(KitError, match=words):
        copy.apply(tmp_path / "bad.diff")
    assert read(tmp_path) == before


def test_undo_restores_one_file_and_keeps_what_it_undid(copy):
    write(copy.folder, {HEADER: "// edited\n"})
    for name in (MATH, "maths.py", copy.folder / MATH):
        copy.edit(returning("return 2"))
        kept = copy.undo(name)
        assert copy.changed() == [HEADER]
    copy.apply(kept)
    assert copy.run(ASK).stdout == "2\n" and len(list(kept.parent.iterdir())) == 3
    for outside in ("../site/torch/maths.py", "torch/lib/libtorch.so", "torch/nope.py", "torch"):
        with pytest.raises(KitError, match="no source file"):
            copy.undo(outside)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_a_file_in_another_encoding_is_refused_by_name_and_undo_keeps_its_bytes(copy, encoding):
    name = MATH if encoding == "latin-1" else "torch/no_newline.py"
    (copy.folder / name).write_bytes(saved := f"{FILES[name]}\n# mine\n".encode(encoding))
    assert copy.changed() == [name]
    for action in (copy.diff, lambda: copy.edit(Edit(name, None, "mine", "pass"))):
        with pytest.raises(KitError, match=f"{name} is not UTF-8"):
            action()
    assert copy.undo(name).read_bytes() == saved
    assert copy.changed() == []


def test_the_diff_says_which_files_are_new(copy):
    copy.edit(returning("return 2"))
    shutil.copy(copy.folder / MATH, copy.folder / "torch/maths-Copy1.py")
    assert copy.added() == ["torch/maths-Copy1.py"]
    assert "torch/maths-Copy1.py" in kitlib("patch", "diff", copy.folder).stderr


def test_the_changes_of_a_patch_are_its_lines_with_code_and_their_functions(copy):
    copy.edit(returning("# Two.\ntwo = 2\nreturn two"))
    shutil.copy(copy.folder / MATH, copy.folder / "torch/maths-Copy1.py")
    changes = Changes.of({name: copy.texts(name) for name in copy.changed()})
    assert changes.lines == {("maths.py", 5), ("maths.py", 6)}
    assert changes.functions == {("maths.py", "answer")} and not changes.is_anywhere
    copy.edit(Edit("torch/no_newline.py", None, "x = ", "x = 2", "in place of"))
    assert Changes.of({name: copy.texts(name) for name in copy.changed()}).is_anywhere


def test_edits_are_made_all_or_not_at_all(copy):
    with pytest.raises(KitError, match="answer has no line with `nope`"):
        copy.edit(returning("return 2"), Edit(MATH, "answer", "nope", "pass"))
    assert copy.changed() == []


def test_a_copy_of_another_torch_is_named_and_its_diff_is_saved(copy, site):
    copy.edit(returning("return 2"))
    diff = copy.diff()
    write(site, {"torch/version.py": "__version__ = '3.0.0'\ngit_version = '1'", MATH: ""})
    refused = kitlib("patch", "run", copy.folder, "--", "python", "-V")
    assert refused.returncode == 2 and "another torch: torch 2.0.0" in refused.stderr
    saved = kitlib("patch", "diff", copy.folder)
    assert (saved.returncode, saved.stdout) == (0, diff) and "3.0.0" in saved.stderr


def test_the_commands(tmp_path):
    def command(*words, cwd=tmp_path):
        return kitlib("patch", *words, cwd=cwd)

    assert [command("new", "mine").returncode for _ in range(2)] == [0, 2]
    patch.load(tmp_path / "mine").edit(returning("return 7"))
    leave = ["--", "python", "-c", "import torch; raise SystemExit(torch.answer())"]
    assert [command("diff", "mine", "--save", "my.diff").returncode for _ in range(2)] == [0, 2]
    command("undo", "mine", MATH)
    assert command("run", "mine", *leave).returncode == 1
    command("apply", "mine", "my.diff")
    assert command("run", ".", *leave, cwd=tmp_path / "mine").returncode == 7
    assert "Try: python repro.py" in command("run", "mine", "--", "repro.py").stderr


def test_a_planted_edit_is_the_original_and_leaves_no_trace(site, tmp_path):
    subprocess.run([sys.executable, "-c", "import torch"], check=True)  # it writes the bytecode
    planted = patch.new(tmp_path / "planted", planted=[returning("return 2")])
    assert planted.run(ASK).stdout == "2\n"
    assert planted.changed() == [] and planted.diff() == ""
    for file in (site / "torch").rglob("*.py*"):
        twin = planted.folder / file.relative_to(site)
        assert twin.stat().st_mtime_ns == file.stat().st_mtime_ns
    assert planted.runner().cache_tag() != patch.new(tmp_path / "plain").runner().cache_tag()

    planted.edit(returning("return 1"))
    assert "-    return 2\n+    return 1\n" in planted.diff()
    planted.undo(MATH)
    assert planted.run(ASK).stdout == "2\n"


def test_an_edit_that_cannot_be_planted_leaves_no_folder(tmp_path):
    with pytest.raises(KitError, match="no line with"):
        patch.new(tmp_path / "planted", planted=[Edit(MATH, "answer", "missing", "pass")])
    assert not (tmp_path / "planted").exists()
