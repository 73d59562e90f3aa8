"""The real installer, against a channel of tiny packages served on loopback."""

import hashlib
import http.server
import io
import json
import os
import signal
import socket
import subprocess
import tarfile
import threading
from functools import partial

import pytest

from kitlib import releases
from kitlib.errors import KitError
from kitlib.releases import pins, store
from tests.command import KITLIB, NEARLY_FULL, kitlib, mounted, started


def write_package(folder, package):
    index = {"name": package.name, "version": package.version, "build": package.build}
    index |= {"build_number": 0, "depends": [], "subdir": folder.name}
    payload = f"share/{package.name}"
    listing = {"paths_version": 1, "paths": [{"_path": payload, "path_type": "hardlink"}]}
    path = folder / f"{package.stem}.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for name, content in {
            "info/index.json": index,
            "info/paths.json": listing,
            payload: 1,
        }.items():
            member = tarfile.TarInfo(name)
            member.size = len(data := json.dumps(content).encode())
            archive.addfile(member, io.BytesIO(data))
    return path.name, index | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


class Channel(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if "/pytorch-" in self.path:
            self.server.reached.set()
            self.server.go_on.wait(60)
        super().do_GET()

    def log_message(self, *args):
        pass


@pytest.fixture
def channel(home, tmp_path, monkeypatch):
    for subdir, versions in {"linux-64": ["1.7.1", "1.8.0"], "noarch": []}.items():
        (folder := tmp_path / "channel" / subdir).mkdir(parents=True)
        listed = dict(write_package(folder, p) for v in versions for p in pins.packages(v))
        (folder / "repodata.json").write_text(json.dumps({"packages": listed}))
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Channel, directory=tmp_path)
    ) as server:
        server.reached, server.go_on = threading.Event(), threading.Event()
        server.go_on.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("KITLIB_CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        yield server
        server.go_on.set()
        server.shutdown()


def is_whole(version):
    files = (store.prefix(version) / "share" / package.name for package in pins.packages(version))
    return releases.is_installed(version) and all(file.exists() for file in files)


def test_install_list_and_remove(channel, home):
    alone = releases.download_size(["1.8.0"])
    said = kitlib("releases", "install", "1.7.1").stdout.splitlines()
    assert said[0].endswith("MB to download.")
    assert said[1] == "torch 1.7.1 is installed."
    assert 0 < releases.download_size(["1.8.0"]) < alone
    releases.install("1.8.0")
    assert kitlib("releases", "list").stdout.count("installed") == 2

    assert releases.remove("1.7.1")
    assert not releases.remove("1.7.1")
    assert is_whole("1.8.0")
    kept = {folder.name for folder in (home / "packages").iterdir() if folder.is_dir()}
    assert kept == {package.stem for package in pins.packages("1.8.0")}


def test_several_installs_at_once_all_succeed(channel):
    command = [*KITLIB, "releases", "install", "1.7.1"]
    assert [p.wait(120) for p in [subprocess.Popen(command) for _ in range(3)]] == [0, 0, 0]
    assert is_whole("1.7.1")


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_install_does_not_count_and_the_next_one_works(channel, blow):
    channel.go_on.clear()
    process = started("releases", "install", "1.7.1")
    assert channel.reached.wait(60)
    os.killpg(process.pid, blow)
    said = process.communicate(timeout=60)[1]
    assert said.strip() == ("kitlib: interrupted." if blow == signal.SIGINT else "")
    assert not releases.is_installed("1.7.1")
    channel.go_on.set()
    releases.install("1.7.1")
    assert is_whole("1.7.1")


def test_no_network_is_one_clear_message(home, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/channel"
        done = kitlib("releases", "install", "1.7.1", KITLIB_CHANNEL=address)
    assert done.returncode == 2
    assert "Check the network" in done.stderr
    assert "Traceback" not in done.stderr
    assert not store.prefix("1.7.1").exists()


def test_a_cache_that_cannot_be_written_is_named(home):
    home.write_text("a file is in the way")
    with pytest.raises(KitError, match="set KITLIB_HOME"):
        releases.install("1.7.1")


def test_a_disk_that_fills_during_the_install(channel, home):
    done = kitlib("releases", "install", "1.7.1", under=mounted(home, NEARLY_FULL))
    assert done.returncode == 2
    assert "free space" in done.stderr
    assert "Traceback" not in done.stderr


def test_pins_hold_their_own_release_and_no_address():
    for version in pins.known():
        assert "://" not in (pins.FOLDER / f"{version}.json").read_text()
        for packages in pins.by_platform(version).values():
            (torch,) = (package for package in packages if package.name == "pytorch")
            assert (torch.version, torch.build[:3]) == (version, "cpu")
