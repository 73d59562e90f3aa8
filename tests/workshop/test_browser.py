"""A learner's first minutes, in a real JupyterLab in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.browser import LONG, lab, open_page, run_all, status
from tests.command import KITLIB

pytestmark = pytest.mark.browser


def test_run_a_lesson_and_do_an_exercise(tmp_path):
    with lab(KITLIB, tmp_path) as url, open_page() as page:
        assert status(f"{url}/api/contents") == 403
        run_all(page, url, "01_split_cat")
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
