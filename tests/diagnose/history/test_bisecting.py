import io
import runpy
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kitlib import releases
from kitlib.diagnose import bisect
from kitlib.diagnose.history.bisection import halve
from kitlib.errors import KitError
from tests.diagnose.models import CASES

LESSONS = ["1.7.1", "1.8.0", "1.9.0", "1.11.0", "1.12.0", "1.13.1", "2.0.0"]
CLAMP = CASES / "clamp_promotes_to_bound.py"


@pytest.fixture
def lessons_only(monkeypatch):
    monkeypatch.setattr(releases.pins, "known", lambda: LESSONS)


@pytest.fixture
def imitation(tmp_path, monkeypatch, lessons_only):
    """Stands in for releases.run: this torch, with `clamp` replaced in some releases."""

    def run(version, source, *, files, timeout):
        run.ran.append(version)
        folder = tmp_path / f"{len(run.ran)}"
        for name, content in {**files, "start.py": source.encode()}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            patch.syspath_prepend(folder)
            patch.setattr(sys, "dont_write_bytecode", True)
            if version in run.clamps:
                patch.setattr(torch.Tensor, "clamp", run.clamps[version])
            runpy.run_path("start.py")
        for name in [n for n in sys.modules if n.startswith(("portable", "bisected_case"))]:
            del sys.modules[name]
        written = {path.name: path.read_bytes() for path in Path(folder).glob("*.*")}
        return releases.Result(version, "", None, written)

    run.ran, run.clamps = [], {}
    return run


def no_promotion(x, min):
    return torch.maximum(x, min.to(x.dtype))


def no_tensor_bounds(x, min):
    raise TypeError("clamp(): argument 'min' must be Number, not Tensor")


@settings(derandomize=True, deadline=None)
@given(st.data())
def test_halving_finds_any_change_whatever_is_skipped(data):
    verdicts = ["mismatch"] * data.draw(st.integers(1, 12)) + ["ok"] * data.draw(st.integers(1, 12))
    too_old = data.draw(st.integers(0, 5))
    gaps = data.draw(st.sets(st.integers(1, len(verdicts) - 1), max_size=0 if too_old else 3))
    verdicts = ["skipped"] * too_old + [
        "skipped" if i in gaps else v for i, v in enumerate(verdicts)
    ]
    tested = set()
    halve(range(len(verdicts)), lambda index: tested.add(index) or verdicts[index])
    if "ok" in verdicts:
        last_wrong = max(i for i, verdict in enumerate(verdicts) if verdict == "mismatch")
        assert {last_wrong, verdicts.index("ok")} <= tested
    assert len(tested) <= 7 + len(gaps)


def test_a_change_is_found_and_a_missing_feature_is_skipped(imitation):
    imitation.clamps = dict.fromkeys(LESSONS[:2], no_tensor_bounds)
    imitation.clamps |= dict.fromkeys(LESSONS[2:4], no_promotion)
    timeline = bisect(CLAMP, run=imitation)
    assert timeline.changes == [("1.11.0", "1.12.0")]
    assert repr(timeline).splitlines()[1:] == [
        "1.8.0 to 1.9.0    · untested",
        "1.11.0            ✗ mismatch  dtype of output: torch.float32, expected torch.float64",
        "1.12.0            ✓ ok",
        "1.13.1            ✓ ok",
        "2.0.0             ✓ ok",
        "",
        "eager: mismatch on 1.11.0, ok on 1.12.0.",
    ]
    data = timeline.to_json()
    assert data["releases"]["1.7.1"]["verdict"] == "skipped"
    assert data["untested"] == ["1.8.0", "1.9.0"]


def test_ends_that_agree_prove_nothing_about_the_middle(imitation):
    imitation.clamps = {"1.11.0": no_promotion}
    assert "can come and go" in bisect(CLAMP, run=imitation).summary
    assert sorted(imitation.ran) == ["1.7.1", "2.0.0"]
    every = bisect(CLAMP, releases=LESSONS, run=imitation)
    assert every.changes == [("1.9.0", "1.11.0"), ("1.11.0", "1.12.0")]


def test_a_release_without_the_route_is_skipped_unrun(imitation):
    timeline = bisect(CLAMP, route="aot_eager", releases=["2.0.0", "1.9.0"], run=imitation)
    assert list(timeline.verdicts.items()) == [("1.9.0", "skipped"), ("2.0.0", "ok")]
    assert imitation.ran == ["2.0.0"]


def test_raising_on_both_sides_is_ok_only_if_raising_is_the_point(imitation):
    imitation.clamps = {"1.8.0": lambda x, min: x.reshape(7)}
    options = {"route": "onnx-torchscript", "releases": ["1.8.0"], "run": imitation}
    assert bisect(CLAMP, **options).verdicts == {"1.8.0": "skipped"}
    always = "import torch\nfn = lambda x: x.reshape(7)\ninputs = lambda: (torch.ones(2),)"
    assert bisect(source=always, **options).verdicts == {"1.8.0": "ok"}


def test_an_exported_model_is_judged_in_this_onnx_runtime(imitation):
    options = {"route": "onnx-torchscript", "releases": ["1.8.0"], "run": imitation}
    assert bisect(CASES / "onnx_mask_fill.py", **options).verdicts == {"1.8.0": "ok"}
    assert bisect(CASES / "onnx_mask_accumulate.py", **options).verdicts == {"1.8.0": "mismatch"}


def test_a_release_makes_every_call_with_the_cases_options(imitation):
    options = {"route": "aot_eager", "releases": ["2.0.0"], "run": imitation}
    found = bisect(CASES / "guard_inputs_overlap_later.py", **options).releases["2.0.0"]
    assert (found.verdict, found.call) == ("mismatch", 2)
    source = CLAMP.read_text(encoding="utf-8") + "OPTIONS = {'too_new': True}"
    assert "rejects OPTIONS" in bisect(source=source, **options).releases["2.0.0"].reason


def test_a_crash_is_a_verdict_and_what_is_sent_ignores_line_endings(tmp_path):
    sent = []

    def run(version, source, *, files, timeout):
        sent.append((source, files))
        return releases.Result(version, "", "The code crashed (Aborted).")

    windows = tmp_path / "modèle 1.py"
    windows.write_text(CLAMP.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    for path in (CLAMP, windows):
        assert bisect(path, releases=["1.9.0"], run=run).verdicts == {"1.9.0": "error"}
    assert sent[0] == sent[1]


@pytest.mark.parametrize(
    ("answer", "yes", "installs"),
    [("y\n", False, True), ("", True, True), ("n\n", False, False), ("", False, False)],
)
def test_it_states_the_download_and_asks_first(
    answer, yes, installs, imitation, monkeypatch, capsys
):
    installed = ["1.9.0"]
    monkeypatch.setattr(releases.store, "is_installed", installed.__contains__)
    monkeypatch.setattr(releases.store, "install", installed.append)
    monkeypatch.setattr(releases.store, "download_size", lambda versions: 300e6 * len(versions))
    monkeypatch.setattr(releases.runner, "run", imitation)
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    wanted = ["1.9.0", "1.11.0", "1.12.0"]
    if installs:
        bisect(CLAMP, releases=wanted, yes=yes)
    else:
        with pytest.raises(KitError, match="--yes"):
            bisect(CLAMP, releases=wanted, yes=yes)
    assert installed == (wanted if installs else ["1.9.0"])
    assert capsys.readouterr().err.count("600 MB: torch 1.11.0, 1.12.0") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"case": CLAMP, "releases": ["1.5.0"]}, "no release '1.5.0'"),
        ({"case": CLAMP, "releases": []}, "empty"),
        ({"case": CLAMP, "route": "kitlib"}, "Old releases lack the kit"),
        ({"source": "def fn(): ..."}, "must define `inputs`"),
        ({}, "either a case file or its source"),
    ],
)
def test_bad_arguments_name_their_cause(options, message):
    with pytest.raises(KitError, match=message):
        bisect(**options)


@pytest.mark.history
def test_real_releases_show_when_clamp_began_to_promote(lessons_only):
    timeline = bisect(CLAMP, yes=True)
    assert timeline.changes == [("1.11.0", "1.12.0")]
    assert timeline.verdicts["1.7.1"] == "skipped"


@pytest.mark.history
def test_real_releases_show_when_a_mask_began_to_export(lessons_only):
    timeline = bisect(CASES / "onnx_mask_fill.py", route="onnx-torchscript", yes=True)
    assert timeline.changes == [("1.7.1", "1.8.0")]
    assert "ScatterND" in timeline.releases["1.7.1"].reason


@pytest.mark.history
@pytest.mark.parametrize(
    ("case", "verdict"), [("cat_slice_cat", "mismatch"), ("split_cat_aliases_input", "ok")]
)
def test_the_first_inductor_is_judged(case, verdict):
    assert bisect(CASES / f"{case}.py", releases=["2.0.0"], yes=True).verdicts == {"2.0.0": verdict}


@pytest.mark.history
def test_the_first_dynamo_makes_a_second_call():
    case = CASES / "guard_inputs_overlap_later.py"
    found = bisect(case, route="aot_eager", releases=["2.0.0"], yes=True).releases["2.0.0"]
    assert (found.verdict, found.call) == ("mismatch", 2)


@pytest.mark.slow
def test_real_releases_show_when_index_put_broke():
    timeline = bisect(CASES / "index_put_computed_duplicates.py", yes=True)
    assert timeline.changes == [("2.12.1", "2.13.0")]
