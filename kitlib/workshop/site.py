"""`make site`: the complete lessons as static pages and as slides."""

import re
import sys
from pathlib import Path

from nbconvert import HTMLExporter, SlidesExporter

from kitlib.workshop import pack

# nbconvert leaves code in a Markdown output in the prose font.
_STYLE = "<style>.jp-RenderedMarkdown pre { font-family: monospace !important; }</style>"


def build(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    exporters = {".html": HTMLExporter(), ".slides.html": SlidesExporter(reveal_scroll=True)}
    for lesson in pack.lessons():
        notebook = pack.read(lesson)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":  # each slide is some prose and the code that follows
                cell.source = re.sub(r"\]\((\w+)\.ipynb\)", r"](\1.html)", cell.source)
                cell.metadata.slideshow = {"slide_type": "slide"}
        for suffix, exporter in exporters.items():
            page, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": lesson.stem}})
            page = page.replace("</head>", f"{_STYLE}</head>", 1)
            (folder / f"{lesson.stem}{suffix}").write_text(page, encoding="utf-8")
    (folder / "index.html").write_bytes((folder / f"{pack.lessons()[0].stem}.html").read_bytes())


if __name__ == "__main__":
    build(Path(sys.argv[1]))
