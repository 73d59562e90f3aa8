"""The kernels' speeds in a lesson: a recording, or a measurement of this machine.

`make record-speeds` runs this module, which records them and rewrites the tables in the docs.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kitlib import bench, paths, recorded, show
from kitlib.bench.beside_stock import EXAMPLES
from kitlib.bench.docs import doc_sections
from kitlib.bench.models import PRETRAINED
from kitlib.bench.tables import share_of_copy
from kitlib.kernels.registry import OPERATORS, require_known

RECORDING = paths.DATA / "speeds.json"
PAGES = [paths.DATA.parent / "docs" / name for name in ("kernels.md", "passes.md")]
ELEMENTS = 4_000_000
_MARKED = re.compile(r"(<!-- (\w+): from data/speeds.json -->)\n.*?<!-- end -->", re.DOTALL)
_BARS = {"eager": "eager", "compile": "torch.compile", "copy": "a plain copy", "kit": "kitlib"}


def speed(*operators: str, live: bool = False) -> show.Picture:
    """Plot these kernels, or all, beside PyTorch, on four million float32 elements."""
    operators = operators or OPERATORS
    for operator in operators:
        require_known(operator)
    if live:
        return plot(bench.measure_kernels(operators, [ELEMENTS]), bench.machine(), "Measured")
    recording = recorded.read(RECORDING)
    rows = [r for r in recording["rows"] if r["kernel"] in operators and r["elements"] == ELEMENTS]
    return plot(rows, recording["machine"], "Recorded")


def plot(rows: Sequence[Mapping[str, Any]], machine: Mapping[str, Any], how: str) -> show.Picture:
    """The benchmark's rows as bars."""
    timings, lines = {}, []
    for row in rows:
        name = f"{row['kernel']}, {row['variant']} ({row['elements']:,} elements)"
        timings[name] = {
            bar: row["seconds"][key] for key, bar in _BARS.items() if row["seconds"][key]
        }
        speedup, share = bench.speedup(dict(row)), share_of_copy(dict(row))
        lines.append(f"{name}: {speedup:.1f}x PyTorch's faster way, {share} of a copy's speed")
    hardware = f"{machine['cpu']}, {rows[0]['threads']} threads"
    hardware = hardware if rows[0]["device"] == "cpu" else machine["gpu"]
    title = f"{how} on {hardware}, torch {machine['torch']}"
    return show.speeds(
        timings, title=f"{title}. Shorter is faster.", caption="\n".join([f"{title}.", *lines])
    )


def with_recorded_figures(page: str) -> str:
    """The text of a page of the docs, with each marked section made afresh from the recording."""
    sections = doc_sections(recorded.read(RECORDING))
    return _MARKED.sub(lambda found: f"{found[1]}\n{sections[found[2]]}\n<!-- end -->", page)


def record() -> None:
    """Measure all that the docs and the lessons quote, and rewrite the docs' figures."""
    names = [name for name in EXAMPLES if name not in PRETRAINED]
    compiled = bench.measure_beside_stock(names, bench.COMPILED, threads=[2])
    measured = {
        "beside_stock": compiled + bench.measure_beside_stock(names, bench.EXPORTED),
        "grid": bench.measure_grid(),
        "gradients": bench.measure_gradients(),
        "rows": bench.measure_kernels(),
    }
    recorded.write(RECORDING, {"machine": bench.machine(), **measured})
    for page in PAGES:
        paths.write_whole(page, with_recorded_figures(page.read_text("utf-8")))


if __name__ == "__main__":
    record()
