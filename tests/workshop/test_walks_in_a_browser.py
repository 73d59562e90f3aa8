"""Whole notebooks in JupyterLab, with PyTorch's source edited in its editor, as a learner does."""

import re

import pytest
from playwright.sync_api import expect

from kitlib import patch
from tests import browser
from tests.browser import LONG, code_cell, retype_and_run, run_menu
from tests.command import KITLIB

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def url(scratch):
    with browser.lab(KITLIB, scratch) as url:
        yield url


@pytest.fixture
def page(url, tmp_path):
    with browser.open_page() as page:
        yield page
        page.screenshot(path=tmp_path / "page.png")


def run_all(page, url, notebook, last_words):
    page.goto(f"{url}/lab/tree/exercises/{notebook}.ipynb?token={browser.TOKEN}&reset")
    expect(page.get_by_text(last_words).filter(visible=True).last).to_be_visible(timeout=60_000)
    run_menu(page, "Run All Cells")
    expect(page.locator(".jp-InputPrompt").filter(has_text="[2]")).to_be_visible(timeout=LONG)
    browser.wait_until_idle(page)
    expect(page.locator('[data-mime-type="application/vnd.jupyter.error"]')).to_have_count(0)
    expect(page.locator(".jp-InputPrompt:visible").filter(has_text="[ ]")).to_have_count(0)


def run_cell(page, text, shows):
    cell = code_cell(page, text)
    cell.locator(".cm-line").first.click()
    page.keyboard.press("Control+Enter")
    expect(cell.locator(".jp-OutputArea")).to_contain_text(shows, timeout=LONG)


def edit_by_its_link(page, cell, notebook, old, new):
    """Follow the cell's link, retype the line that holds `old`, save, and come back."""
    cell.get_by_role("link").first.click()
    expect(page.get_by_text(re.compile(r"Ln \d\d+, Col 1"))).to_be_visible(timeout=60_000)
    # The link leaves the `def` on the last row of the editor.
    page.locator(".jp-FileEditor .cm-scroller").evaluate("editor => editor.scrollBy(0, 1000)")
    page.locator(".jp-FileEditor .cm-line", has_text=old).first.click()
    page.keyboard.press("End")
    page.keyboard.press("Shift+Home")
    page.keyboard.insert_text(new)
    tab = page.locator(".lm-DockPanel-tabBar .lm-mod-current")
    expect(tab).to_contain_class("jp-mod-dirty")
    page.keyboard.press("Control+s")
    expect(tab).not_to_contain_class("jp-mod-dirty", timeout=30_000)
    page.locator(".lm-DockPanel-tabBar").get_by_text(f"{notebook}.ipynb").click()


def test_the_first_fix(url, page):
    run_all(page, url, "00_start_here", "When the hints run out")
    fixed = "return self * torch.clamp(self + 3, min=0, max=6) / 6"
    opening = code_cell(page, 'hunt.open(file, "hardswish")')
    edit_by_its_link(page, opening, "00_start_here", "self * torch.clamp(self + 3", fixed)
    run_cell(page, "# Your code here.", "The script succeeded.")
    run_cell(page, "hunt.copy.diff()", "max=6")


def test_the_search_of_lesson_3(url, page):
    run_all(page, url, "03_mask_load", "A copy of as many bytes")
    search = code_cell(page, "# Your code here.")
    opening = 'hunt.open("torch/_inductor/codegen/cpp.py", "_get_vec_load_line")  # search'
    retype_and_run(page, search, 0, opening)
    search = code_cell(page, "# search")
    edit_by_its_link(page, search, "03_mask_load", "::from<{lanes}>", "pass")
    run_cell(page, "# Your code here.", "The script succeeded.")


def test_the_primer_on_debugging(url, page):
    run_all(page, url, "primers/debugging", "Now practise on a bug")
    expect(code_cell(page, '"-m", "pdb"').locator(".jp-OutputArea")).to_contain_text("scale=3")


def test_a_case_from_its_symptom_to_a_hand_over(url, page, scratch):
    name, function = "multi_margin_of_one_sample", "multi_margin_loss"
    run_all(page, url, "08_on_your_own", "For the next bug, go back")
    choice = code_cell(page, "unconfined = False")
    retype_and_run(page, choice, 0, f'name = "{name}"')
    expect(choice.locator(".jp-OutputArea")).to_contain_text("Your PyTorch is in", timeout=LONG)
    run_cell(page, "bench.run(backend, logs)", "compiled: tensor([")
    suspect = code_cell(page, "my_evidence = ")
    retype_and_run(page, suspect, 0, f'my_suspect = "{function}"')
    retype_and_run(page, suspect, 1, 'my_evidence = "It makes the input 2-D."')
    run_cell(page, "bench.compare(", "Among the suspects: it is number")

    copy = patch.load(scratch / browser.FOLDER / "exercises" / f"pytorch-{name}")
    lines = "if target.ndim == 0 and reduction == 0:\n    reduction = 1"
    copy.edit(patch.Edit("torch/_decomp/decompositions.py", function, "atleast", lines))
    run_cell(page, "bench.run(backend, logs)", "compiled: tensor(0.")
    run_cell(page, "bench.bug.check(", f"✓ {name}: fixed")
    run_cell(page, "hand_over_once(bench", "Read its README")
