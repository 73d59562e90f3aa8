"""`kitlib site`: the complete lessons as static pages and as slides, which need no network."""

import re
from pathlib import Path

from nbformat import NotebookNode

from kitlib import paths
from kitlib.errors import KitError
from kitlib.workshop.publish import markup, pack, slides
from kitlib.workshop.publish.markup import link

TITLE = "Five real PyTorch bugs"
# A page ends with a digest of the rest of it, which tells whether anyone has edited it since.
_SEAL = re.compile(rb"<!-- kitlib site (\w+) -->")


def build(folder: Path) -> None:
    """Write the site into `folder`. Only pages that are as the kit wrote them are replaced."""
    pages, contents = {}, []
    for lesson in pack.notebooks():
        notebook = pack.read(lesson)
        title = _title(notebook) or lesson.stem
        place = lesson.relative_to(paths.NOTEBOOKS).with_suffix("")  # primers keep their folder
        to_index = link("../" * len(place.parent.parts) + "index.html", "All lessons")
        to_page, to_deck = (
            link(f"{place.name}.html", title),
            link(f"{place.name}.slides.html", "Slides"),
        )
        page, deck = f"{place.as_posix()}.html", f"{place.as_posix()}.slides.html"
        body = "\n".join(map(_with_answers_folded, notebook.cells))
        pages[page] = _page(title, body, f"<nav>{to_index} {to_deck}</nav>")
        pages[deck] = slides.deck(notebook, title, f"<nav>{to_index} {to_page}</nav>")
        contents.append(f"<tr><td>{link(page, title)}</td><td>{link(deck, 'Slides')}</td></tr>")
    pages["index.html"] = _page(TITLE, _index("".join(contents)))

    for path in (folder / name for name in pages):
        if path.exists() and not _is_the_kits_own(path.read_bytes()):
            raise KitError(
                f"{path} is not the kit's page, or it was edited, so nothing was written. "
                "Move it, or choose another folder."
            )
    for name, html in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        seal = f"<!-- kitlib site {paths.digest(html.encode())} -->"
        paths.write_whole(folder / name, html + seal)


def _is_the_kits_own(page: bytes) -> bool:
    if seal := _SEAL.search(page):
        return seal[1].decode() == paths.digest(_SEAL.sub(b"", page))
    return markup.GENERATOR.encode() in page


def _title(notebook: NotebookNode) -> str | None:
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = re.search("^# (.+)", text, re.MULTILINE)
    return heading[1].replace("`", "").strip() if heading else None


def _page(title: str, body: str, navigation: str = "") -> str:
    main = f"{navigation}\n<main>\n{body}\n</main>\n{navigation}"
    main += "<script>addEventListener('load', watchWidths);</script>"
    return markup.document(title, markup.asset("page.css"), main)


def _index(rows: str) -> str:
    return (
        f"<h1>{TITLE}</h1>\n<p>Each lesson runs one bug in real PyTorch, finds its cause and has "
        "you write the fix. These pages show the outputs of a real run, with the answers folded "
        f"away.</p>\n<table>{rows}</table>"
    )


def _with_answers_folded(cell: NotebookNode) -> str:
    if markup.has_answer(cell):
        shown, label, folded = markup.question(cell), "Show the answer", markup.whole(cell)
    elif cell.get("outputs") and re.search(r"\bexercise\(.*\)\s*\.check\(", cell.source):
        shown, label, folded = markup.code(cell.source), "Show the result", markup.outputs(cell)
    else:
        return markup.whole(cell)
    return f"{shown}<details><summary>{label}</summary>{folded}</details>"
