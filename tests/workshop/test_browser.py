"""A learner's first minutes, in a real JupyterLab in headless Chromium."""

import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

from kitlib.process import kill_tree
from tests.command import KITLIB

pytestmark = pytest.mark.browser
TOKEN = "only-for-this-test"
LONG = 300_000  # ms: the first run compiles


def status(url):
    try:
        return urllib.request.urlopen(url).status
    except urllib.error.HTTPError as refusal:
        return refusal.code
    except OSError:
        return None


@pytest.fixture
def lab(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = ["--no-browser", "--allow-root", f"--port={port}", "--LabApp.news_url=None"]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    env = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    server = subprocess.Popen(
        [*KITLIB, "lab", tmp_path / "my läb", "--", *options],
        env=os.environ | env | {"JUPYTER_TOKEN": TOKEN},
    )
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
    while status(f"{url}/api") is None and server.poll() is None and time.monotonic() < deadline:
        time.sleep(0.3)
    yield url
    kill_tree(server.pid)
    server.wait()


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "This test needs chromium or google-chrome on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        # Tall enough for the whole lesson, since JupyterLab draws only what is in view.
        yield browser.new_page(viewport={"width": 1200, "height": 15_000})


def test_run_a_lesson_and_do_an_exercise(lab, page):
    assert status(f"{lab}/api/contents") == 403
    page.goto(f"{lab}/lab/tree/exercises/01_split_cat.ipynb?token={TOKEN}")
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=LONG)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()

    outputs = page.locator(".jp-OutputArea-output")
    expect(outputs.filter(has_text="This torch")).to_be_visible(timeout=LONG)
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=LONG)
    expect(outputs.filter(has_text="not attempted")).to_have_count(3)
    expect(outputs.filter(has_text="Traceback")).to_have_count(0)
    expect(outputs.filter(has_text="Working (")).to_have_count(0)

    cell = page.locator(".jp-CodeCell").filter(has_text="def is_round_trip")
    for answer, feedback in [
        ("return True", "Your guard let the rule replace this by x"),
        ("raise ValueError('<img src=x>')", "ValueError: <img src=x>"),
    ]:
        cell.locator(".cm-line").nth(4).click()
        page.keyboard.press("End")
        page.keyboard.press("Shift+Home")
        page.keyboard.insert_text(answer)
        page.keyboard.press("Control+Enter")
        expect(cell.locator(".jp-OutputArea")).to_contain_text(feedback, timeout=LONG)
