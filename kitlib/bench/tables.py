"""The benchmarks' rows as tables. Each is made once, for a terminal or for the docs."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

Row = dict[str, Any]

TARGET, TARGET_FROM = 0.9, 250_000  # Of eager's speed, from so many elements up.
_CONTENDERS = ("kit", "eager", "compile")


def table(headings: Sequence[str], lines: Iterable[Sequence[str]], caption: str = "") -> Table:
    """Names in the first column and figures in the others. A short line ends in empty cells."""
    result = Table(headings[0], box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    result.caption = Text(caption)
    for heading in headings[1:]:
        result.add_column(heading, justify="right")
    for line in lines:
        result.add_row(*map(Text, line))
    return result


def markdown(table: Table) -> str:
    """The same table for the docs, without its caption."""
    columns = [
        [column.header, "--:" if column.justify == "right" else "---", *column.cells]
        for column in table.columns
    ]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in zip(*columns, strict=True))


def speedup(row: Row) -> float:
    """How many times as fast as the faster of eager and torch.compile the kit's kernel ran."""
    seconds = row["seconds"]
    return min(filter(None, [seconds["eager"], seconds.get("compile")])) / seconds["kit"]


def share_of_copy(row: Row) -> str:
    """The kit's bandwidth beside that of a plain copy, which is about all that memory can give."""
    return f"{row['seconds']['copy'] / row['seconds']['kit']:.0%}"


def gain_by_huge_pages(row: Row) -> str:
    seconds = row["seconds"]
    return times(seconds["kit"] / seconds["huge_pages"]) if "huge_pages" in seconds else "-"


def kernel_table(rows: Sequence[Row]) -> Table:
    """The rows of `measure_kernels`."""
    headings = ["kernel", "size", *_CONTENDERS, "speed-up", "of copy", "huge", "peak"]
    lines = [
        [
            case_name(row),
            short_count(row["elements"]),
            *(duration(row["seconds"][name]) for name in _CONTENDERS),
            *(times(speedup(row)), share_of_copy(row), gain_by_huge_pages(row)),
            _scaled(row["peak_bytes"]["kit"], {" GB": 1e9, " MB": 1e6, " kB": 1e3, " B": 1}),
        ]
        for row in rows
    ]
    caption = (
        "Speed-up: over the faster peer, on the same pages. Huge: what huge pages give the kit "
        "besides. Peak: its memory, the result included."
    )
    return table(headings, lines, caption)


def grid_table(rows: Sequence[Row], caption: str = "From the worst dtype to the best.") -> Table:
    """The rows of `measure_grid` or `measure_gradients`, with a column for each size."""
    sizes = list(dict.fromkeys(row["elements"] for row in rows))
    cases: dict[str, dict[int, list[float]]] = {}
    for row in rows:
        cases.setdefault(case_name(row), {}).setdefault(row["elements"], []).append(speedup(row))
    lines = [[case, *(_span(ratios[size]) for size in sizes)] for case, ratios in cases.items()]
    return table(["speed-up over eager", *map(short_count, sizes)], lines, caption)


def grid_summary(rows: Sequence[Row]) -> str:
    """The geometric mean and the spread, and how the rows stand to the speed target."""
    lines = [f"Geometric mean of {len(rows)} rows: {mean_and_spread(rows)}."]
    if large := [row for row in rows if row["elements"] >= TARGET_FROM]:
        under, worst = sum(speedup(row) < TARGET for row in large), min(large, key=speedup)
        lines.append(f"From 250K elements up, {under} of {len(large)} rows are under {TARGET}x.")
        lines.append(f"The worst is {_describe(worst)}: {times(speedup(worst))}.")
    if small := [row for row in rows if row["elements"] < TARGET_FROM]:
        excess = [1e6 * (row["seconds"]["kit"] - row["seconds"]["eager"]) for row in small]
        over = sum(each > 2 for each in excess)
        lines.append(f"Below 250K, {over} of {len(small)} rows take over 2 µs more than eager.")
        lines.append(f"The largest difference is {max(excess):+.1f} µs.")
    return "\n".join(lines)


def mean_and_spread(rows: Sequence[Row]) -> str:
    """The geometric mean of the speed-ups, and the range that holds the middle half of them."""
    ratios = sorted(map(speedup, rows))
    middle = ratios[len(ratios) // 4 : len(ratios) - len(ratios) // 4]
    return f"{times(statistics.geometric_mean(ratios))} (middle half: {_span(middle)})"


def beside_stock_table(rows: Sequence[Row]) -> Table:
    """The rows of `measure_beside_stock`, with the worst one named below them."""
    lines = []
    for row in rows:
        cells = [row.get("note", "")]
        if "ratio" in row:
            ratios = [f"{row[key]:.2f}x" for key in ("ratio", "size_ratio") if key in row]
            cells = [duration(row["stock_ms"] / 1e3), *ratios]
        lines.append([row["name"], row["route"], str(row["threads"]), *cells])
    caption = "The kit as a multiple of stock."
    if worst := max((r for r in rows if "ratio" in r), key=lambda r: r["ratio"], default=None):
        caption += f" Worst: {worst['name']}, {worst['route']}, {worst['ratio']:.2f}x."
    return table(["example", "route", "threads", "stock", "time", "file size"], lines, caption)


def backend_table(rows: Sequence[Row]) -> Table:
    """The rows of `measure_backend`. A ratio above 1 means that the kit is slower."""
    lines = [
        [row["model"], "skipped"]
        if "skipped" in row
        else [
            *(row["model"], str(row["rewrites"])),
            *(duration(row["inductor_run_ms"] / 1e3), f"{row['run_ratio']:.2f}x"),
            *(duration(row["inductor_compile_s"]), f"{row['compile_ratio']:.2f}x"),
        ]
        for row in rows
    ]
    headings = ["model", "rewrites", "stock's run", "the kit's", "stock's compile", "the kit's"]
    return table(headings, lines, "\n".join(row["skipped"] for row in rows if "skipped" in row))


def pass_time_table(rows: Sequence[Row]) -> Table:
    """The rows of `measure_pass_time`."""
    lines = [
        [str(nodes), str(row["rewrites"]), duration(seconds), duration(seconds / nodes)]
        for row in rows
        for nodes, seconds in [(row["nodes"], row["seconds"])]
    ]
    caption = "Linear growth keeps the last column level."
    return table(["nodes", "rewrites", "time in the passes", "per node"], lines, caption)


def case_name(row: Row) -> str:
    return f"{row['kernel']}, {row['variant']}"


def short_count(elements: int) -> str:
    return _scaled(elements, {"M": 1e6, "K": 1e3}, digits=2)


def duration(seconds: float | None) -> str:
    return "-" if seconds is None else _scaled(seconds, {" s": 1, " ms": 1e-3, " µs": 1e-6})


def times(ratio: float) -> str:
    if ratio < 1:
        return f"{ratio:.2f}x"
    return f"{ratio:.1f}x" if ratio < 10 else f"{ratio:.0f}x"


def _describe(row: Row) -> str:
    return f"{case_name(row)}, {row['dtype']}, {short_count(row['elements'])}"


def _span(ratios: Sequence[float]) -> str:
    return "-".join(dict.fromkeys([times(min(ratios)), times(max(ratios))])).replace("x-", "-")


def _scaled(value: float, units: dict[str, float], digits: int = 3) -> str:
    """`value` in the largest of these units that it fills."""
    value = float(f"{value:.{digits}g}")
    unit = next((name for name, size in units.items() if value >= size), list(units)[-1])
    return f"{value / units[unit]:g}{unit}"
