"""Run a case on real releases, and find the one where its verdict changed."""

import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kitlib.compare.findings import Finding
from kitlib.diagnose import loader
from kitlib.diagnose.history import release_case
from kitlib.diagnose.launcher import Launcher
from kitlib.diagnose.render.timeline import Timeline
from kitlib.errors import KitError
from kitlib.programs.files import sources
from kitlib.programs.files.sources import Source
from kitlib.releases import pins, runner, store


def bisect(
    case: sources.File | None = None,
    *,
    source: str | None = None,
    route: str | None = None,
    releases: Sequence[str] | None = None,
    yes: bool = False,
    timeout: float = release_case.TIMEOUT,
    run: Callable[..., runner.Result] | None = None,
) -> Timeline:
    """Run a file, or a case's `source`, on exactly `releases`, or else halve between all of them.

    It asks before a download unless `yes`. A `run` that stands in for `kitlib.releases.run`
    must provide its own releases: nothing is installed or asked.
    """
    if (case is None) == (source is None):
        raise KitError("Give bisect either a case file or its source.")
    program = Source(source, Path("the case")) if source is not None else sources.read(case or "")
    if source is None and not program.is_case:
        rewritten = loader.as_case(program, timeout=timeout)
        program, route = replace(program, text=rewritten.source, args=()), route or rewritten.route
    subject = release_case.ReleaseCase(program, route)
    is_untrusted = program.is_report and not program.unconfined
    run_in_release = run or (functools.partial(_confined, program) if is_untrusted else runner.run)
    known = pins.known()
    for version in releases or ():
        pins.require_known(version)
    if releases is not None and not releases:
        raise KitError("The list of releases is empty.")
    chosen = [version for version in known if releases is None or version in releases]
    able = [version for version in chosen if not subject.lacking(version)]
    most = len(able) if releases else 2 + math.ceil(math.log2(max(len(able) - 1, 1)))
    downloads = _Downloads(able, most, yes)
    findings: dict[str, Finding] = {}

    def test(version: str) -> str:
        if version not in findings:
            if run is None and version in able:
                downloads.ensure(version)
            findings[version] = subject.on(version, run_in_release, timeout)
        return findings[version].verdict

    if releases is None:
        halve(able, test)
    for version in chosen:
        if releases or version not in able:
            test(version)
    ordered = {version: findings[version] for version in known if version in findings}
    return Timeline(subject.route, ordered, tuple(known))


def _confined(
    report: Source, version: str, code: str, *, files: dict[str, bytes], timeout: float
) -> runner.Result:
    """A sandbox sees only the releases that are installed when it is made."""
    with Launcher(report) as launcher:
        found, fault = launcher.run(_run, version, code, files, timeout, timeout=2 * timeout)
    return found[0] if found else runner.Result(version, "", f"The code {fault}.")


def _run(
    version: str, code: str, files: dict[str, bytes], timeout: float
) -> Iterator[runner.Result]:
    yield runner.run(version, code, files=files, timeout=timeout)


def halve(versions: Sequence[str], test: Callable[[str], str]) -> None:
    """Test releases until the one where the newest's verdict begins has its neighbour tested."""
    left = list(versions)
    while left and test(left[-1]) == "skipped":
        left.pop()
    if len(left) < 2:
        return
    today = test(left[-1])
    # Throughout, left[-1] has today's verdict. left[0] has another, or lacks the feature.
    while len(left) > 2 and test(left[0]) != today:
        middle = len(left) // 2
        verdict = test(left[middle])
        if verdict == today:
            left = left[: middle + 1]
        elif verdict == "skipped" and test(left[0]) != "skipped":
            del left[middle]  # it says nothing about which side the change is on
        else:
            left = left[middle:]
    test(left[0])


class _Downloads:
    """Installs releases as they are needed, and asks before more than was agreed to."""

    def __init__(self, versions: list[str], most: int, yes: bool) -> None:
        self._versions, self._most, self._yes = versions, most, yes
        self._agreed = 0

    def ensure(self, version: str) -> None:
        if store.is_installed(version):
            return
        if not self._agreed:
            self._ask()
        self._agreed -= 1
        store.install(version)

    def _ask(self) -> None:
        missing = [version for version in self._versions if not store.is_installed(version)]
        if len(missing) <= self._most:
            size, what = store.download_size(missing), f"torch {', '.join(missing)}"
        else:
            sizes = sorted(store.download_size([version]) for version in missing)
            size = min(sum(sizes[-self._most :]), store.download_size(missing))
            what = f"{self._most} releases"
        print(f"This downloads up to {size / 1e6:,.0f} MB: {what}.", file=sys.stderr)
        if not self._yes and not _confirmed():
            raise KitError("Stopped before the download. To allow it, answer y or pass --yes.")
        self._agreed = min(len(missing), self._most)


def _confirmed() -> bool:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return input().strip().lower() in ("y", "yes")
    except (EOFError, NotImplementedError):  # no terminal, or a notebook that nobody is watching
        return False
