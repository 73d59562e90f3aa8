"""What a newer torch says of a bug. Small stand-ins play the two torches here."""

import sys
import zipfile

import pytest

from kitlib.errors import KitError
from kitlib.patch import installed
from kitlib.programs.files.samples import Sample, Symptom
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.upstream import newer_torch
from kitlib.review.upstream.newer_torch import Offer, OtherTorch
from kitlib.review.upstream.news import news_of, with_changes
from kitlib.workshop import challenge
from kitlib.workshop.challenges import outlook

CASE = "import torch\ndef fn(x):\n    return x\ndef inputs():\n    return (1,)\n"
BUG = ReportedBug(Sample(CASE, "inductor"), Symptom("state", "", where="output"), "inductor")
WRONG = "def compile(fn):\n    return lambda x: x + 1\n"


def stand_in(folder, version, text):
    (folder / "torch").mkdir(parents=True)
    (folder / "torch" / "__init__.py").write_text(text)
    return installed.Torch(str(folder / "torch"), version, "0")


@pytest.mark.parametrize(
    ("old", "new", "state", "words"),
    [
        (WRONG, WRONG, "alive", "still there in torch 9.0"),
        (WRONG, WRONG.replace(" + 1", ""), "fixed", "-    return lambda x: x + 1"),
        (WRONG, "", "unknown", "another way: AttributeError"),
        (WRONG.replace(" + 1", ""), WRONG, "unknown", "does not fail even in torch 1.0"),
    ],
)
def test_the_news(old, new, state, words, tmp_path, monkeypatch):
    ours, theirs = stand_in(tmp_path / "a", "1.0", old), stand_in(tmp_path / "b", "9.0", new)
    monkeypatch.setattr(installed, "find", lambda: ours)
    other = OtherTorch(theirs, sys.executable, str(tmp_path / "b"))
    news = with_changes(news_of(BUG, other), other, [("__init__.py", "compile")], None)
    assert news.state == state and words in " ".join([news.summary, *dict(news.diffs).values()])


def test_nothing_is_downloaded_without_a_yes(tmp_path, monkeypatch):
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path))
    monkeypatch.setattr(Offer, "newest", lambda index_url: Offer("99.0"))
    monkeypatch.setattr(newer_torch, "run_limited", None)
    news = outlook.newer_torch(False, None, None)
    assert news.state == "unknown" and "would download torch 99.0" in news.summary
    monkeypatch.setattr(Offer, "newest", lambda index_url: Offer("1.0"))
    assert "no torch newer" in outlook.newer_torch(True, None, None).summary


def index_with(versions, folder):
    """An index on the disk, whose torches hold nothing but their version."""
    (folder / "torch").mkdir()
    for version in versions:
        about = f"torch-{version}.dist-info"
        with zipfile.ZipFile(folder / "torch" / f"torch-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("torch/version.py", f"__version__ = git_version = {version!r}")
            wheel.writestr(f"{about}/METADATA", f"Name: torch\nVersion: {version}\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{about}/RECORD", "")
    links = [f'<a href="{each.name}">{each.name}</a>' for each in (folder / "torch").iterdir()]
    (folder / "torch" / "index.html").write_text("".join(links))
    return folder.as_uri()


@pytest.mark.long
@pytest.mark.parametrize(
    ("constraints", "words", "version"),
    [
        ("torchvision<1", "would download torch 99.0+cpu,", "99.0+cpu"),
        ("torch <= 98.5  # a cap", "would download torch 98.0,", "98.0"),
        ("torch<2", "has torch 99.0+cpu, but pip's settings allow only torch<2.", None),
    ],
)
def test_what_is_offered_is_what_is_installed(constraints, words, version, tmp_path, monkeypatch):
    index = index_with(["98.0", "99.0+cpu"], tmp_path)
    (tmp_path / "caps.txt").write_text(constraints)
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "caps.txt"))
    monkeypatch.setenv("KITLIB_HOME", str(tmp_path))
    news = outlook.newer_torch(False, index, None)
    assert news.state == "unknown" and words in news.summary
    if version:
        assert outlook.newer_torch(True, index, None).torch.version == version


def test_an_environment_that_is_none_is_named(tmp_path):
    with pytest.raises(KitError, match="is no Python"):
        newer_torch.of_environment(tmp_path)


@pytest.mark.parametrize(
    ("text", "issue"),
    [
        ("See https://github.com/pytorch/pytorch/issues/191308.", "pytorch/pytorch#191308"),
        ("As in issue #191308.", "pytorch/pytorch#191308"),
        ("Either pytorch/pytorch#191308 or pytorch/pytorch#191309.", None),
    ],
)
def test_a_case_gives_its_issue(text, issue, tmp_path):
    (tmp_path / "case.py").write_text(f'"""{text}"""\n{CASE}')
    assert challenge(tmp_path / "case.py").upstream == issue
