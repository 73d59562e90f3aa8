"""What confined code can and cannot do. Each deed is also shown to work with no confinement."""

import json
import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from kitlib import paths
from kitlib.errors import KitError
from kitlib.process import Limits
from kitlib.process.confinement import Sandbox, linux, macos

LIMITS = Limits(seconds=600)
TRY_EACH = """
import json, os, socket, subprocess, sys
from pathlib import Path

def works(deed):
    try:
        exec(deed)
    except (OSError, KeyError, subprocess.CalledProcessError):
        return False
    return True

print(json.dumps([deed for deed in sys.argv[1:] if works(deed)]))
"""


def python(sandbox, code, *args):
    with sandbox.command([sys.executable, "-c", textwrap.dedent(code), *args], LIMITS) as child:
        child.wait_for()
    assert child.status == 0, child.stderr
    return child.stdout


def that_work(deeds, *readable, confined=True):
    with Sandbox(readable, confined=confined) as sandbox:
        return json.loads(python(sandbox, TRY_EACH, *deeds))


def assert_only_confinement_stops(*deeds):
    assert that_work(deeds) == []
    assert that_work(deeds, confined=False) == list(deeds)


def test_files_outside_are_neither_read_nor_changed(tmp_path):
    marks = tmp_path / "marks.csv"
    marks.write_text("marks")
    file, folder = f"Path({str(marks)!r})", f"Path({str(tmp_path)!r})"
    assert_only_confinement_stops(
        f"{file}.read_text()",
        f"os.listdir({folder})",
        f"subprocess.run(['cat', {file}], check=True, capture_output=True)",
        f"os.symlink({file}, 'link'); open('link').read()",
        f"open({file}, 'a')",
        f"os.truncate({file}, 0)",
        f"({folder} / 'new').mkdir()",
        f"{file}.unlink()",
    )


def test_a_files_mode_is_kept_where_disks_can_be_mounted(tmp_path):
    if sys.platform == "linux" and not linux._may_mount(tmp_path):
        pytest.skip("this system has no user namespaces")
    assert_only_confinement_stops(f"os.chmod({str(tmp_path)!r}, 0o777)")


def test_landlock_is_enough_by_itself(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "marks.csv").write_text("marks")
    code = """
from pathlib import Path
from kitlib.process.confinement import access, linux
linux._may_mount = lambda _: False
linux.confine(Path("own").absolute(), access.installed_software(), access.import_folders())
"""
    deeds = ["open('own/new', 'w')", "open('marks.csv')", "os.remove('marks.csv')"]
    if sys.platform != "linux":
        pytest.skip("Landlock is Linux's")
    command = [sys.executable, "-c", code + TRY_EACH, *deeds]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == deeds[:1]


def test_a_folder_on_the_import_path_shows_only_its_modules(tmp_path, monkeypatch):
    (tmp_path / "helper.py").touch()
    (tmp_path / "class").mkdir()
    (tmp_path / "class" / "bob.ipynb").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    deeds = ["import helper", f"open({str(tmp_path / 'class' / 'bob.ipynb')!r})"]
    assert that_work(deeds) == deeds[:1]


def test_its_own_folders_and_what_it_is_given_are_open(tmp_path):
    (given := tmp_path / "data.txt").write_text("data")
    deeds = [
        "Path('a').mkdir(); Path('a/b').write_text('b'); os.rename('a/b', 'c'); os.chmod('c', 0)",
        "import tempfile; tempfile.TemporaryFile()",
        "(Path.home() / 'note').touch()",
        "import kitlib.paths; next(kitlib.paths.NOTEBOOKS.glob('*.ipynb')).read_bytes()",
        f"open({str(given)!r})",
    ]
    assert that_work([*deeds, f"open({str(given)!r}, 'w')"], given) == deeds


def test_secrets_in_variables_stay_behind(monkeypatch):
    monkeypatch.setenv("COURSE_SITE_TOKEN", "secret")
    assert that_work(["os.environ['COURSE_SITE_TOKEN']"]) == []
    if sys.platform == "linux":
        assert_only_confinement_stops(f"open('/proc/{os.getpid()}/environ').read()")


def test_there_is_no_network(tmp_path_factory):
    local = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(local, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        assert_only_confinement_stops(
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({local!r})",
        )


def test_the_shared_caches_cannot_be_spoilt():
    spoil = """
        from pathlib import Path
        links = [path for path in Path("..").rglob("*") if path.is_symlink() and path.is_file()]
        for link in links:
            try:
                link.open("ab")
                print("could write through", link)
            except OSError:
                link.unlink()
        print(len(links))
    """
    counts = []
    for _ in range(2):
        with Sandbox() as sandbox:
            counts.append(int(python(sandbox, spoil)))
    assert counts[0] == counts[1] > 0


@pytest.mark.long
def test_inductor_compiles_inside_with_the_shared_header():
    code = """
        import torch
        print(torch.compile(lambda x: x * 3 + 2)(torch.ones(64)).sum().item())
    """
    with Sandbox() as sandbox:
        assert python(sandbox, code) == "320.0\n"
        headers = list(sandbox.folder.parent.rglob("*.[gp]ch"))
        assert headers and all(map(Path.is_symlink, headers))


def test_a_link_does_not_carry_a_file_out(tmp_path):
    (tmp_path / "secret").write_text("secret")
    with Sandbox() as sandbox:
        code = "import os, sys; os.symlink(sys.argv[1], 'link'); open('file', 'w').write('own')"
        python(sandbox, code, tmp_path / "secret")
        assert [sandbox.read(name) for name in ("file", "link", "none")] == [b"own", None, None]


@pytest.mark.parametrize("fresh", ["0", "1"], ids=["forked", "fresh"])
def test_a_job_is_confined_and_sends_only_plain_data(tmp_path, monkeypatch, fresh):
    monkeypatch.setenv("KITLIB_FRESH_PROCESS", fresh)

    def items(job, *args):
        with Sandbox() as sandbox, sandbox.child(job, *args, limits=LIMITS) as child:
            return list(child)

    assert sorted(items(os.listdir, paths.DATA)) == sorted(p.name for p in paths.DATA.iterdir())
    with pytest.raises(KitError, match="PermissionError"):
        items(os.listdir, tmp_path)
    assert items(Path.iterdir, paths.DATA) == []


def test_a_system_that_cannot_confine_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "freebsd14")
    with pytest.raises(KitError, match="add --unconfined"):
        Sandbox()


def test_a_path_stays_a_path_in_the_profile_for_macos(tmp_path):
    profile = macos.profile(tmp_path / 'José") (allow default', [], [])
    assert f'(subpath "{tmp_path.resolve()}/José\\") (allow default")' in profile
