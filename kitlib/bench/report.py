"""The benchmark's rows as a table: for a terminal, or for docs/kernels.md."""

from collections.abc import Sequence

from rich import box
from rich.table import Table

from kitlib.bench.measure import Row

_HEADINGS = ("kernel", "size", "kit", "eager", "compile", "copy", "speed-up", "peak")


def speedup(row: Row) -> float:
    """How many times as fast as the faster of eager and torch.compile the kit's kernel ran."""
    seconds = row["seconds"]
    peers = [seconds[name] for name in ("eager", "compile") if seconds[name] is not None]
    return min(peers) / seconds["kit"]


def table(rows: Sequence[Row]) -> Table:
    """A Rich table, with one line for each row."""
    result = Table(
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
        caption="Speed-up: over the faster peer. Peak: the kit's memory, its result included.",
    )
    for heading in _HEADINGS:
        result.add_column(heading, justify="left" if heading == "kernel" else "right")
    for row in rows:
        result.add_row(*_cells(row))
    return result


def markdown(rows: Sequence[Row]) -> str:
    """The same table in Markdown."""
    lines = [_HEADINGS, ["---", *["--:"] * (len(_HEADINGS) - 1)], *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row) -> list[str]:
    return [
        f"{row['kernel']}, {row['variant']}",
        _scaled(row["elements"], {"M": 1e6, "K": 1e3}, digits=2),
        *(_duration(row["seconds"][name]) for name in ("kit", "eager", "compile", "copy")),
        f"{speedup(row):.1f}x",
        _scaled(row["peak_bytes"]["kit"], {" GB": 1e9, " MB": 1e6, " kB": 1e3, " B": 1}),
    ]


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else _scaled(seconds, {" s": 1, " ms": 1e-3, " µs": 1e-6})


def _scaled(value: float, units: dict[str, float], digits: int = 3) -> str:
    """`value` in the largest of these units that it fills."""
    value = float(f"{value:.{digits}g}")
    unit = next((name for name, size in units.items() if value >= size), list(units)[-1])
    return f"{value / units[unit]:g}{unit}"
