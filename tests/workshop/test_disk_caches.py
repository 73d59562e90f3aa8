import re
from pathlib import Path

import pytest

import kitlib as package
from kitlib.workshop import disk_caches
from tests.command import kitlib

GENERATED = "chosen/22/c22" + "a" * 49 + ".main.so"
CACHED = ["home/kernels/a.so", "home/patch/b/c", "tmp/torchinductor_ann/d/e", GENERATED]
USERS = ["home/notes.txt", "home/work/patch/f", "chosen/db/users.db", "chosen/model.py"]
RELEASE = "home/releases/1.9.0/installed"


@pytest.fixture
def cache(tmp_path):
    for name in [*CACHED, *USERS, RELEASE]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(1_000_000))
    places = {"KITLIB_HOME": "home", "TMPDIR": "tmp", "TORCHINDUCTOR_CACHE_DIR": "chosen"}
    env = {name: tmp_path / place for name, place in places.items()}
    return lambda *words: kitlib("cache", *words, LOGNAME="ann", **env)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_each_cache_is_shown_with_its_size(cache):
    sizes = dict(re.findall(r"(?m)^(\w+) +(\d+) MB", cache().stdout))
    assert (sizes["kernels"], sizes["suspects"], sizes["inductor"]) == ("1", "0", "2")


def test_clearing_leaves_a_users_files_and_what_was_downloaded(cache, tmp_path):
    assert "Choose from" in cache("clear", "kernels", "typo").stderr
    assert files_in(tmp_path) == {*CACHED, *USERS, RELEASE}
    assert cache("clear").returncode == 0
    assert files_in(tmp_path) == {*USERS, RELEASE}
    assert cache("clear", "releases").returncode == 0
    assert files_in(tmp_path) == set(USERS)


def test_every_folder_that_the_kit_makes_is_listed():
    files = Path(package.__file__).parent.rglob("*.py")
    source = "\n".join(file.read_text(encoding="utf-8") for file in files)
    made = set(re.findall(r'writable_cache\("(\w+)"', source))
    assert made == {folder for _, folders in disk_caches.FOLDERS.values() for folder in folders}
