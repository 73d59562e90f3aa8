"""Two drills in JupyterLab, as a learner does them."""

import pytest
from playwright.sync_api import expect

from kitlib.workshop import drills
from tests import browser
from tests.command import KITLIB

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def run_in_the_bench(page, code, shows):
    # JupyterLab draws its cells a few at a time, so wait for the last of them.
    expect(page.get_by_role("heading", name="What you have solved")).to_be_visible(timeout=60_000)
    expect(page.get_by_text("When these feel easy").filter(visible=True)).to_be_visible()
    cell = page.locator(".jp-CodeCell:visible").nth(-2)
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(code)
    page.keyboard.press("Control+Enter")
    expect(cell.locator(".jp-OutputArea")).to_contain_text(shows, timeout=browser.LONG)
    return cell


def test_the_first_two_of_the_series(tmp_path):
    with browser.lab(KITLIB, tmp_path) as url, browser.open_page() as page:
        page.goto(f"{url}/lab/tree/exercises/drills.ipynb?token={browser.TOKEN}&reset")
        browser.wait_until_idle(page)
        run_in_the_bench(page, "%load_ext kitlib\nfrom kitlib.workshop import drills\n6 * 7", "42")
        for number in (1, 2):
            start = f'mine = drills.from_series("Ada")\nprint("number", {number})\nmine.run()'
            run_in_the_bench(page, start, "exited with status 1")
            run_in_the_bench(page, "mine.hint()", "Hint 1 of 5")
            folder = tmp_path / browser.FOLDER / "exercises" / "my-drills" / f"drill-{number:02}"
            drill = drills.load(folder)
            mistake = drill.mistake()

            stop = f"mine.stop({mistake.file!r}, {mistake.function!r})"
            cell = run_in_the_bench(page, stop, "(Pdb)")
            for command in ("p 'here' * 2", "q"):
                cell.locator(".jp-Stdin-input").last.fill(command)
                cell.locator(".jp-Stdin-input").last.press("Enter")
                expect(cell).to_contain_text("herehere")

            opening = f"mine.open({mistake.file!r}, {mistake.line})"
            run_in_the_bench(page, opening, "To edit it").get_by_role("link").first.click()
            expect(page.get_by_text(f"Ln {mistake.line}, Col 1")).to_be_visible(timeout=60_000)
            page.locator(".lm-DockPanel-tabBar").get_by_text("drills.ipynb").click()

            (folder / "fix.diff").write_text(drill.answer()["fix"], encoding="utf-8")
            drill.copy.apply(folder / "fix.diff")
            run_in_the_bench(page, "mine.run()", "The script succeeded")
            run_in_the_bench(page, "mine.check()", "✓")
        run_in_the_bench(page, "drills.solved()", "Solved: 2. Hints used: 2.")
