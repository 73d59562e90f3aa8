"""The README and docs hold to the product: their code runs, and what they name exists."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from kitlib.cli import app

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
TEXT = {page: page.read_text(encoding="utf-8") for page in PAGES}


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", TEXT[page], re.MULTILINE | re.DOTALL)


def commands(program):
    """The arguments of each call of `program`, in a console block or between backticks."""
    for page in PAGES:
        lines = "".join(blocks(page, "console")).splitlines() + re.findall("`(.+?)`", TEXT[page])
        for line in lines:
            if found := re.match(rf" *(?:\w+=\S+ )*(?:\.venv/bin/)?{program} (.+)", line):
                yield shlex.split(found[1], comments=True)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_of_a_page_runs_from_top_to_bottom(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_each_kitlib_command_and_option_exists():
    calls = list(commands("kitlib"))
    assert len(calls) > 20
    for words in calls:
        command = typer.main.get_command(app)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for p in command.params for name in p.opts + p.secondary_opts)}
        words = words[: words.index("--")] if "--" in words else words  # a script's own follow
        assert {word for word in words if re.match(r"--\w", word)} <= known, words


def test_each_make_target_exists():
    targets = {word for words in commands("make") for word in words if "=" not in word}
    assert {"lab", "test"} < targets
    subprocess.run(["make", "--dry-run", *targets], cwd=CHECKOUT, check=True, capture_output=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_and_path_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", TEXT[page]):
        linked = (page.parent / target if target else page).resolve()
        assert linked.exists()
        if anchor:
            headings = re.findall("^#+ (.+)", TEXT[linked].lower(), re.MULTILINE)
            assert anchor.replace("-", " ") in headings
    for path in re.findall(r"(?<![\w/])(?:kitlib|tests|data)/[\w/.]*\w", TEXT[page]):
        assert (CHECKOUT / path).exists() or "my_bug" in path, path
