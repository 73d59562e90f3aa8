"""Start `kitlib lab`, and drive it in headless Chromium."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request

from playwright.sync_api import expect, sync_playwright

from kitlib import catalog
from kitlib.process import kill_tree
from kitlib.workshop.exercises import of_bug
from kitlib.workshop.extension.skipped_cells import UNFINISHED

TOKEN = "only-for-this-test"
FOLDER = "my läb"
LONG = 300_000  # ms: the first run compiles


def status(url):
    try:
        return urllib.request.urlopen(url).status
    except urllib.error.HTTPError as refusal:
        return refusal.code
    except OSError:
        return None


@contextlib.contextmanager
def lab(kitlib, scratch, **variables):
    """Run `kitlib lab` in `scratch`, with none of the user's settings. Yields its URL."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = ["--no-browser", "--allow-root", f"--port={port}", "--LabApp.news_url=None"]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    env = {f"JUPYTER_{name}_DIR": str(scratch / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    server = subprocess.Popen(
        [*kitlib, "lab", FOLDER, "--", *options],
        cwd=scratch,
        env=os.environ | env | {"JUPYTER_TOKEN": TOKEN} | variables,
    )
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
    try:
        while status(f"{url}/api") is None:
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.3)
        yield url
    finally:
        kill_tree(server.pid)
        server.wait()


@contextlib.contextmanager
def open_page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "This test needs chromium or google-chrome on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        # Tall enough for the whole lesson, since JupyterLab draws only what is in view.
        yield browser.new_page(viewport={"width": 1280, "height": 16_000})


def run_all(page, url, lesson):
    """Run an untouched student notebook, and see that every cell of it works."""
    page.goto(f"{url}/lab/tree/exercises/{lesson}.ipynb?token={TOKEN}&reset")
    run_menu(page, "Run All Cells")
    outputs = page.locator(".jp-OutputArea-output")
    expect(outputs.filter(has_text="This torch").first).to_be_visible(timeout=LONG)
    wait_until_idle(page)
    gaps = len(of_bug(catalog.find(lesson[1]))) + 1  # and the warm-up
    expect(outputs.filter(has_text="not attempted")).to_have_count(gaps)
    expect(outputs.filter(has_text="Skipped").filter(has_not_text=UNFINISHED)).to_have_count(0)
    for unwanted in ("Traceback", "Warning", "Running: "):
        expect(outputs.filter(has_text=unwanted)).to_have_count(0)


def wait_until_idle(page):
    expect(page.locator(".jp-InputPrompt").filter(has_text="[*]")).to_have_count(0, timeout=LONG)
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=LONG)


def run_menu(page, item):
    wait_until_idle(page)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text(item, exact=True).click()


def code_cell(page, text):
    return page.locator(".jp-CodeCell").filter(has=page.locator(".cm-content", has_text=text)).first


def retype_and_run(page, cell, line, text):
    """Replace a line of a cell, keeping its indent, and run the cell."""
    cell.locator(".cm-line").nth(line).click()
    page.keyboard.press("End")
    page.keyboard.press("Shift+Home")
    page.keyboard.insert_text(text)
    page.keyboard.press("Control+Enter")
