"""Run a case inside one release, and judge here what it did there."""

import functools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kitlib.catalog import RELEASED_ROUTES
from kitlib.compare import onnx_runtime
from kitlib.compare.findings import Finding, judge_eager, judge_run
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import PROGRAM_ERRORS, Baseline
from kitlib.compare.routes import EAGER, chosen
from kitlib.diagnose import loader
from kitlib.errors import KitError, Unavailable
from kitlib.programs import SENT_TO_RELEASES, trial
from kitlib.programs.exchange import unpack
from kitlib.programs.files.case_text import names_defined
from kitlib.programs.files.sources import Source
from kitlib.programs.outcomes import Outcome
from kitlib.releases import Result
from kitlib.releases.recordings import HARNESS

TIMEOUT = 600.0
# How an old release says that it has no such function, argument or kernel.
_NO_FEATURE = re.compile(
    rf"({'|'.join(PROGRAM_ERRORS)}|TypeError|NotImplementedError)|.*not implemented for"
)
_NO_TOOL = re.compile(r"ModuleNotFoundError|.*(InvalidCxxCompiler|Module onnx is not installed)")


def harness_files() -> list[Path]:
    """The modules that are sent to a release, to run the case there."""
    return [Path(trial.__file__).with_name(f"{name}.py") for name in SENT_TO_RELEASES]


class ReleaseCase:
    """A case and a route, ready to be sent to any release."""

    def __init__(self, source: Source, route: str | None) -> None:
        self.source = source
        has_expected = "expected" in _names_of_a_case(source.text, str(source.path))
        self.route = chosen(route or (EAGER if has_expected else "inductor"))[0]
        if self.route not in RELEASED_ROUTES:
            raise KitError(
                f"Old releases lack the kit. Bisect one of: {', '.join(RELEASED_ROUTES)}."
            )

    def lacking(self, version: str) -> bool:
        return tuple(map(int, version.split(".")[:2])) < RELEASED_ROUTES[self.route]

    def on(self, version: str, run: Callable[..., Result], timeout: float) -> Finding:
        if self.lacking(version):
            first = ".".join(map(str, RELEASED_ROUTES[self.route]))
            return Finding("skipped", f"{self.route} came with torch {first}")
        start = f"from portable.trial import main\n\nmain({self.route!r})"
        result = run(version, start, files=self._files(), timeout=timeout)
        if trial.OUTCOMES not in result.files:
            return Finding("error", " ".join((result.error or "it exited").split()), crashed=True)
        with quietly():
            try:
                return self._judge(unpack(result.files[trial.OUTCOMES]), result.files)
            except Unavailable as reason:
                return Finding("skipped", str(reason))

    def _files(self) -> dict[str, bytes]:
        texts = {f"{HARNESS}{x.name}": x.read_text(encoding="utf-8") for x in harness_files()}
        texts[f"{trial.CASE}.py"] = self.source.text
        return {name: text.encode() for name, text in texts.items()}

    def _judge(self, found: dict[str, Any], files: dict[str, bytes]) -> Finding:
        if "unloadable" in found:
            raise Unavailable(f"the case does not load here: {found['unloadable']}")
        eager, again, exact = (Outcome.from_data(found[run]) for run in ("eager", "again", "exact"))
        if eager.raised and not self._is_on_trial(eager.raised):
            raise Unavailable(f"its eager cannot run the case: {eager.raised}")
        shaken = map(Outcome.from_data, found.get("shaken", ()))  # older recordings have none
        baseline = Baseline(eager, exact, [again], shaken=shaken)
        if self.route == EAGER:
            if baseline.unrepeatable:
                raise Unavailable(baseline.unrepeatable)
            return judge_eager(eager, found["expected"], baseline)
        onnx, run = "feeds" in found, functools.partial(_actual, found, files, eager)
        return judge_run(baseline, run, onnx or self.route == "export", onnx=onnx)

    def _is_on_trial(self, raised: str) -> bool:
        """Is this error of an old eager the behaviour in question, and not a missing feature?"""
        if self.route == EAGER:
            return not _NO_FEATURE.match(raised)
        return self._raises_today and not raised.startswith(PROGRAM_ERRORS)

    @functools.cached_property
    def _raises_today(self) -> bool:
        return loader.eager_raises(self.source)


def _actual(found: dict[str, Any], files: dict[str, bytes], eager: Outcome) -> Outcome:
    """What the route gave in the release, or what the model that it exported gives here."""
    if "actual" in found:
        if _NO_TOOL.match(found["actual"]["raised"] or ""):
            raise Unavailable(found["actual"]["raised"])
        return Outcome.from_data(found["actual"])
    with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
        for name, content in files.items():
            if name.startswith(trial.MODEL):  # its weights may be in a second file
                Path(folder, name).write_bytes(content)
        return onnx_runtime.run(Path(folder, trial.MODEL), found["feeds"], eager)


def _names_of_a_case(source: str, filename: str) -> set[str]:
    try:
        names = names_defined(source, filename)
    except SyntaxError as error:
        raise KitError(f"{filename} is not valid Python: SyntaxError: {error}.") from error
    needed = ("fn", "calls" if "calls" in names else "inputs")
    if missing := [name for name in needed if name not in names]:
        raise KitError(f"{filename} must define `{missing[0]}`.")
    return names
