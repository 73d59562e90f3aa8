"""Another torch to try a bug on: the newest that pip offers, or that of another environment."""

import ast
import functools
import logging
import os
import re
import runpy
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from kitlib import paths
from kitlib.errors import KitError, Unavailable
from kitlib.patch import Torch, installed
from kitlib.process import Finished, run_limited

_PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input"]
_ASKING_SECONDS = 120
_INSTALLING_SECONDS = 3600
_WHERE_IS_TORCH = "import importlib.util as u; print(u.find_spec('torch').origin)"

log = logging.getLogger("kitlib")


@dataclass(frozen=True)
class OtherTorch:
    torch: Torch
    python: str
    search_path: str = ""  # for PYTHONPATH, if that Python has a torch of its own

    def run(self, script: Path, timeout: float) -> Finished:
        """With caches of its own, and none of the graphs that an earlier run compiled."""
        env = os.environ | {
            "PYTHONPATH": self.search_path,
            "TORCHINDUCTOR_CACHE_DIR": str(paths.writable_cache("patch", paths.digest(self.torch))),
            "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
            "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
        }
        return run_limited([self.python, script], timeout=timeout, env=env)


@dataclass(frozen=True)
class Offer:
    """The newest torch that pip may install. It goes into the kit's cache, and nowhere else."""

    version: str
    index_url: str | None = None  # in place of pip's own. Its nightly builds count.
    held_back: str = ""  # a sentence, if pip's constraints rule out a newer one

    @classmethod
    @functools.cache
    def newest(cls, index_url: str | None = None) -> "Offer":
        """This asks the index, and downloads no package."""
        asked = [*_PIP, "index", "versions", "torch", *_index_options(index_url)]
        done = run_limited(asked, timeout=_ASKING_SECONDS)
        if not (found := re.search(r"(?m)^Available versions: (.+)", done.stdout)):
            raise Unavailable(f"pip could not say which torch is the newest: {_last_line(done)}")
        versions, constraint = found[1].strip().split(", "), _constraint_on_torch()
        allowed = next(constraint.filter(versions, prereleases=True), None)
        if allowed == versions[0]:
            return cls(allowed, index_url)
        held_back = (
            f"The index has torch {versions[0]}, but pip's settings allow only torch{constraint}. "
            "--python names another environment."
        )
        return cls(allowed or installed.find().version, index_url, held_back)

    @property
    def is_newer(self) -> bool:
        return _is_newer(self.version)

    @property
    def needs_a_download(self) -> bool:
        return self.is_newer and not self.folder.exists()

    @property
    def folder(self) -> Path:
        return _downloads() / f"{self.version}-{paths.digest(self.index_url)[:8]}"

    @property
    def notice(self) -> str:
        wanted = f"torch {self.version}, and the packages that it needs,"
        sentences = [f"This would download {wanted} into the kit's cache."]
        if sys.platform == "linux" and not self.index_url and "+cpu" not in self.version:
            sentences.append(
                "On Linux, PyPI's build brings NVIDIA's libraries, which makes about 3 GB. "
                "--index-url https://download.pytorch.org/whl/cpu has a far smaller build."
            )
        return " ".join([*sentences, self.held_back]).strip()

    def download(self) -> OtherTorch:
        """Exactly this version, unless that has been done."""
        options = ["--quiet", "--no-compile", *_index_options(self.index_url)]
        with FileLock(paths.writable_cache("patch") / "newer.lock"):
            if not self.folder.exists():
                log.info("Downloading torch %s", self.version)
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                with paths.new_folder(self.folder) as draft:
                    wanted = ["--target", str(draft), f"torch=={self.version}"]
                    command = [*_PIP, "install", *options, *wanted]
                    done = run_limited(command, timeout=_INSTALLING_SECONDS)
                    if done.fault:
                        raise Unavailable(f"pip could not install it: {_last_line(done)}")
        return _downloaded(self.folder)


def of_environment(python: str | Path) -> OtherTorch:
    """The torch of another Python, which is given by its program or its environment's folder."""
    path = Path(python).expanduser()
    program = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    if not program:
        raise KitError(f"{python} is no Python. Name one such as venv/bin/python, or its folder.")
    done = run_limited([program, "-I", "-c", _WHERE_IS_TORCH], timeout=_ASKING_SECONDS)
    if done.fault or not done.stdout.strip().endswith("__init__.py"):
        raise KitError(f"{python} has no torch.")
    return OtherTorch(_torch_in(Path(done.stdout.strip()).parent), program)


def last_downloaded() -> OtherTorch | None:
    """The last that was downloaded, while it is newer than the installed one."""
    folders = sorted(_downloads().glob("[0-9]*"), key=lambda each: each.stat().st_mtime)
    other = _downloaded(folders[-1]) if folders else None
    if other and _is_newer(other.torch.version):
        return other
    return None


def _downloads() -> Path:
    return paths.home() / "patch" / f"newer-{sys.implementation.cache_tag}"


def _downloaded(folder: Path) -> OtherTorch:
    return OtherTorch(_torch_in(folder / "torch"), sys.executable, str(folder))


def _torch_in(package: Path) -> Torch:
    facts = runpy.run_path(str(package / "version.py"))
    return Torch(str(package), facts["__version__"], facts["git_version"])


def _constraint_on_torch() -> SpecifierSet:
    """What the constraint files in pip's settings allow. `pip index` takes no notice of them."""
    listed = run_limited([*_PIP, "config", "list"], timeout=_ASKING_SECONDS).stdout
    settings = dict(re.findall(r"(?m)^(\S+)\.constraint=(.+)", listed))
    in_force = settings.get(":env:") or settings.get("install") or settings.get("global", "''")
    allowed = SpecifierSet()
    for file in filter(os.path.isfile, ast.literal_eval(in_force).split()):
        for line in Path(file).read_text(encoding="utf-8-sig").splitlines():
            if re.match(r"(?i)torch\s*[<>=!~]", line):
                wanted = Requirement(re.split(r"\s[#\\]", line)[0])
                if not wanted.marker or wanted.marker.evaluate():
                    allowed &= wanted.specifier
    return allowed


def _index_options(index_url: str | None) -> list[str]:
    return ["--pre", "--index-url", index_url] if index_url else []


def _is_newer(version: str) -> bool:
    """Than the installed torch. Another build of one release, such as "+cpu", is not."""
    theirs, ours = (Version(Version(each).public) for each in (version, installed.find().version))
    return theirs > ours


def _last_line(done: Finished) -> str:
    errors = [line for line in done.stderr.splitlines() if line.strip()]
    return errors[-1] if errors else f"it {done.fault or 'printed nothing'}."
