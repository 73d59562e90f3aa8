"""A learner's first minutes, in a real JupyterLab in headless Chromium."""

import pytest
from playwright.sync_api import expect

from kitlib import catalog
from tests import browser
from tests.browser import LONG, code_cell, retype_and_run, run_all, run_menu
from tests.command import KITLIB

pytestmark = pytest.mark.browser

# For each lesson: the buttons to press, one from each control, and what the caption then says.
PLAYS = {
    "01": [("(0, 1, 2)", "all 8 values are right")],
    "02": [("(1e+08, -1e+08, 1)", "1e+08 0 1")],
    "03": [("4", "9 of 19")],
    "04": [("elements", "all 9"), ("True", "3 of 9"), ("one for each", "3 of 9")],
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    # As on a Mac, no old release can run, whichever ones this machine has.
    with browser.lab(KITLIB, tmp_path_factory.mktemp("lab"), CONDA_SUBDIR="osx-arm64") as url:
        yield url


@pytest.fixture
def page(url):
    with browser.open_page() as page:
        yield page


def run_down_to(page, url, lesson, text):
    page.goto(f"{url}/lab/tree/exercises/{lesson}.ipynb?token={browser.TOKEN}&reset")
    cell = code_cell(page, text)
    cell.locator(".cm-line").first.click(timeout=LONG)
    run_menu(page, "Run All Above Selected Cell")
    cell.locator(".cm-line").first.click()
    page.keyboard.press("Control+Enter")
    browser.wait_until_idle(page)
    return cell


def test_the_lab_lands_in_the_exercises(url, page):
    assert browser.status(f"{url}/api/contents") == 403
    page.goto(f"{url}/?token={browser.TOKEN}")
    link = page.get_by_role("link", name="1. The misordered split + cat").first
    link.click(timeout=LONG)
    gaps = page.get_by_text("raise NotImplementedError").filter(visible=True)  # 00 has one too
    expect(gaps.first).to_be_visible(timeout=LONG)
    expect(page.get_by_text("BEGIN SOLUTION")).to_have_count(0)


def test_run_a_lesson_and_do_an_exercise(url, page):
    run_all(page, url, "01_split_cat")
    source = page.locator(".jp-OutputArea").get_by_text("def is_valid_splitwithsizes_cat")
    expect(source).to_be_visible()
    for listing in page.locator(".jp-OutputArea .highlight pre").all():
        expect(listing).to_have_css("white-space", "pre")
    cell = code_cell(page, "def is_round_trip")
    for answer, feedback in [
        ("return True", "Your check let the rule replace this by x"),
        ("raise ValueError('<img src=x>')", "ValueError: <img src=x>"),
    ]:
        retype_and_run(page, cell, 4, answer)
        expect(cell.locator(".jp-OutputArea")).to_contain_text(feedback, timeout=LONG)


@pytest.mark.parametrize(
    "bug",
    [
        # Lesson 3 has both kinds of control.
        pytest.param(bug, marks=[pytest.mark.slow] * (bug.name != "mask_load"), id=bug.name)
        for bug in catalog.BUGS
        if bug.notebook[:2] in PLAYS
    ],
)
def test_every_control_redraws_its_picture(bug, url, page):
    cell = run_down_to(page, url, bug.notebook, "show.play(")
    picture, caption = cell.locator(".widget-image"), cell.locator(".widget-html")

    def changes(act, said):
        before = picture.get_attribute("src", timeout=LONG)
        act()
        expect(picture).not_to_have_attribute("src", before, timeout=LONG)
        expect(caption).to_contain_text(said, timeout=LONG)

    for label, said in PLAYS[bug.notebook[:2]]:
        changes(cell.get_by_role("button", name=label, exact=True).first.click, said)
    if bug.name == "mask_load":
        changes(lambda: cell.get_by_role("slider").press("Home"), "right")


def test_an_endless_loop_is_stopped_and_its_line_is_named(url, page):
    cell = run_down_to(page, url, "02_index_put_int32", "def double_kernel")
    retype_and_run(page, cell, 2, "while n > 0: n += 0")
    output = cell.locator(".jp-OutputArea")
    expect(output).to_contain_text("ran for more than 5 s and was stopped", timeout=LONG)
    expect(output).to_contain_text("Line 3, in double_kernel: while n > 0")


def test_an_edited_recording_skips_what_follows_until_the_edit_is_undone(url, page):
    cell = run_down_to(page, url, "05_clamp_structured", "--into runs")
    table = code_cell(page, "answers = {}")
    for line, said, drawn in [("import torch, os", "Skipped.", 0), ("import torch  ", "NaN", 1)]:
        retype_and_run(page, cell, 1, line)
        table.locator(".cm-line").first.click()
        page.keyboard.press("Control+Enter")
        expect(table.locator(".jp-OutputArea")).to_contain_text(said, timeout=LONG)
        expect(table.locator(".jp-OutputArea img")).to_have_count(drawn)
