import pytest

from kitlib import releases
from kitlib.errors import KitError, Unavailable
from kitlib.releases import pins
from tests.command import ends


def test_a_cell_prints_and_echoes_its_last_expression(release):
    result = releases.run(release, "print('é')\n6 * 7")
    assert (result.output, result.error, result.origin) == ("é\n42\n", None, "live on torch 1.9.0")


def test_an_exception_keeps_the_output_before_it(release):
    assert releases.run(release, "print(1)\n[][0]").text == "1\nIndexError: list index out of range"


def test_files_go_in_and_only_new_ones_come_back(release):
    source = "import helper, os\nos.mkdir('d')\nopen('d/out', 'w').write(helper.WORD)"
    result = releases.run(release, source, files={"helper.py": b"WORD = 'hi'"})
    assert result.files == {"d/out": b"hi"}


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("while True: print('x' * 999)", "printed more than 1 MB"),
        ("import sys\nwhile True: sys.stderr.write('x' * 999)", "printed more than 1 MB"),
        ("import ctypes; ctypes.string_at(0)", "crashed (Segmentation fault)"),
        ("raise SystemExit(3)", "exited with status 3"),
        ("def f(:", "SyntaxError"),
        ("input()", "EOFError"),
    ],
)
def test_a_cell_that_goes_wrong_says_how(release, source, said):
    result = releases.run(release, source)
    assert said in result.error
    assert len(result.output) <= 1_000_000


def test_the_time_limit_also_stops_children(release):
    source = "import subprocess\np = subprocess.Popen(['sleep', '60'])\nprint(p.pid)\np.wait()"
    result = releases.run(release, source, timeout=3)
    assert "more than 3 s" in result.error
    assert ends(int(result.output))


def test_no_scratch_path_reaches_the_output(release):
    assert releases.run(release, "import os; print(os.getcwd())").output == "work\n"


def test_a_release_that_is_not_installed_names_the_command(home):
    with pytest.raises(Unavailable, match=r"kitlib releases install 1\.9\.0"):
        releases.run("1.9.0", "1")


def test_a_platform_with_no_build_is_named(home, monkeypatch):
    monkeypatch.setattr(pins, "this_platform", lambda: "osx-arm64")
    with pytest.raises(Unavailable, match=r"no build of torch 1\.9\.0 for osx-arm64"):
        releases.run("1.9.0", "1")


@pytest.mark.parametrize("version", ["1.9", "../1.9.0", ""])
def test_an_unknown_release_lists_the_known(home, version):
    with pytest.raises(KitError, match=r"It has: 1\.6\.0, 1\.7\.1"):
        releases.remove(version)
