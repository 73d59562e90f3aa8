"""Tensors and tables drawn cell by cell, with the wrong cells marked."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from kitlib.show import picture as style
from kitlib.show.picture import Picture, canvas, first_few, literal

MAX_ROWS, MAX_COLUMNS = 8, 24  # a larger tensor is cut to a window around its first wrong value
CELL = 0.42  # inches


def tensors(
    named: Mapping[str, Any], *, reference: str | None = None, title: str = "", lanes: int = 0
) -> Picture:
    """Draw tensors. Those listed after `reference` are compared with it, value by value.

    `lanes` marks how a vector loop of that width would cut up a 1-D tensor.
    """
    values = {name: torch.as_tensor(value).detach().cpu() for name, value in named.items()}
    judged = list(values)[list(values).index(reference) + 1 :] if reference else []
    wrong = {name: _differs(values[name], values[reference or ""]) for name in judged}
    first = next((_matrix(marks) for marks in wrong.values() if marks.any()), None)
    focus = (
        divmod(int(first.flatten().byte().argmax()), first.shape[1])
        if first is not None
        else (0, 0)
    )

    windows = {name: _window(_matrix(value).shape, focus) for name, value in values.items()}
    shown = {name: _matrix(value)[windows[name]] for name, value in values.items()}
    texts = {
        name: [[_text(v) for v in row] for row in part.tolist()] for name, part in shown.items()
    }
    longest = max((len(text) for rows in texts.values() for row in rows for text in row), default=1)
    cell_width = max(1.0, (longest + 1.5) / 5)
    height = max(1, *(part.shape[0] for part in shown.values()))
    width = max(1, *(part.shape[1] for part in shown.values())) * cell_width
    side_by_side = height > 1 and width * len(shown) <= MAX_COLUMNS

    if side_by_side:
        figure = canvas((width + 1.5) * len(shown) * CELL, height * CELL + 0.9, title)
    else:
        figure = canvas(width * CELL + 2, (height * CELL + 0.1) * len(shown) + 0.7, title)
    axes = figure.add_subplot()
    axes.set(aspect="equal")
    axes.axis("off")
    for place, name in enumerate(shown):
        left, top = (place * (width + 1.5), 0.0) if side_by_side else (0.0, place * (height + 0.25))
        marks = _matrix(wrong[name])[windows[name]].tolist() if name in wrong else None
        is_input = reference is not None and name != reference and name not in wrong
        draw_cells(axes, texts[name], marks, left, top, cell_width, muted=is_input)
        if side_by_side:
            axes.text(left + width / 2, -0.2, literal(name), ha="center", va="bottom", size=10)
        else:
            axes.text(-0.25, top + height / 2, literal(name), ha="right", va="center", size=10)
    if lanes:
        _mark_vectors(axes, max(v.numel() for v in values.values()), lanes, cell_width, len(shown))
    axes.update_datalim([(0, 0), (width, top + height)])
    axes.autoscale()
    axes.margins(0.01)
    axes.invert_yaxis()

    lines = [_verdict(name, values[name], values[reference or ""], wrong[name]) for name in judged]
    lines = lines or [f"{name}: {_describe(value)}" for name, value in values.items()]
    if any(shown[name].numel() < values[name].numel() for name in values):
        rows, columns = windows[judged[0] if judged else next(iter(values))]
        lines.append(f"Only a part is drawn, from row {rows.start} and column {columns.start}.")
    return Picture(figure, "\n".join(lines))


def table(rows: Mapping[str, Mapping[str, str]], *, reference: str, title: str = "") -> Picture:
    """Draw a table of short texts, marking those that differ from the `reference` column."""
    if not rows:
        raise ValueError("The table has no rows to draw.")
    columns = list(next(iter(rows.values())))
    texts = [[row[column] for column in columns] for row in rows.values()]
    marks = [[row[column] != row[reference] for column in columns] for row in rows.values()]
    cell_width = (max(len(text) for line in [columns, *texts] for text in line) + 4) / 5
    figure = canvas(len(columns) * cell_width * CELL + 2.6, len(rows) * CELL + 0.9, title)
    axes = figure.add_subplot()
    draw_cells(axes, texts, marks, 0, 0, cell_width)
    for place, column in enumerate(columns):
        axes.text((place + 0.5) * cell_width, -0.15, literal(column), ha="center", va="bottom")
    for place, name in enumerate(rows):
        axes.text(-0.2, place + 0.5, literal(name), ha="right", va="center")
    axes.set(xlim=(-0.05, len(columns) * cell_width + 0.05), ylim=(len(rows) + 0.05, -0.05))
    axes.axis("off")
    lines = [
        f"{name} ({column}): {text}, instead of {row[reference]}"
        for name, row in rows.items()
        for column, text in row.items()
        if text != row[reference]
    ]
    return Picture(figure, "\n".join(lines) or f"Every column agrees with {reference}.")


def draw_cells(
    axes: Axes,
    texts: Sequence[Sequence[str]],
    wrong: Sequence[Sequence[bool]] | None,
    left: float,
    top: float,
    width: float,
    muted: bool = False,
) -> None:
    for r, row in enumerate(texts):
        for c, text in enumerate(row):
            x, y, bad = left + c * width, top + r, bool(wrong and wrong[r][c])
            fill = style.WRONG_TINT if bad else style.MUTED_TINT if muted else style.RIGHT_TINT
            edge = style.WRONG if bad else "none"
            axes.add_patch(Rectangle((x + 0.04, y + 0.04), width - 0.08, 0.92, fc=fill, ec=edge))
            axes.text(x + width / 2, y + 0.55, literal(text), ha="center", va="center", size=9)
            if bad:
                axes.text(x + 0.09, y + 0.07, style.CROSS, va="top", size=8, color=style.WRONG)


def _mark_vectors(axes: Axes, count: int, lanes: int, width: float, rows: int) -> None:
    if count > MAX_COLUMNS:
        return
    for start in range(0, count, lanes):
        end = min(start + lanes, count)
        name = f"vector {start // lanes}" if end - start == lanes else "scalar tail"
        axes.text((start + end) / 2 * width, -0.2, name, ha="center", size=9, color=style.MUTED)
        if start:
            axes.plot([start * width] * 2, [-0.6, rows * 1.25 - 0.2], color=style.INK, lw=1.2)


def _differs(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    if actual.shape != expected.shape:
        return torch.ones(actual.shape, dtype=torch.bool)
    common = torch.promote_types(actual.dtype, expected.dtype)
    actual, expected = actual.to(common), expected.to(common)
    return (actual != expected) & ~(actual.isnan() & expected.isnan())


def _verdict(name: str, actual: torch.Tensor, expected: torch.Tensor, wrong: torch.Tensor) -> str:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{name}: {_describe(actual)} instead of {_describe(expected)}."
    positions = wrong.flatten().nonzero().flatten()
    if not len(positions):
        return f"{name}: all {actual.numel()} values are right."
    if actual.numel() == 1:
        return f"{name}: the value is wrong."
    listed = first_few(positions.tolist(), 12)
    are, at = ("are", "positions") if len(positions) > 1 else ("is", "position")
    return f"{name}: {len(positions)} of {actual.numel()} values {are} wrong, at {at} {listed}."


def _describe(value: torch.Tensor) -> str:
    kind = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if value.numel() > MAX_COLUMNS:
        return kind
    return f"{kind} {' '.join(map(_text, value.flatten().tolist()))}"


def _matrix(value: torch.Tensor) -> torch.Tensor:
    return torch.atleast_2d(value).flatten(0, -2)


def _window(shape: Sequence[int], focus: tuple[int, int]) -> tuple[slice, slice]:
    def around(position: int, size: int, most: int) -> slice:
        start = max(0, min(position - most // 2, size - most))
        return slice(start, start + most)

    return around(focus[0], shape[0], MAX_ROWS), around(focus[1], shape[1], MAX_COLUMNS)


def _text(value: complex) -> str:
    if isinstance(value, bool):
        return "T" if value else "F"
    return str(value) if isinstance(value, int) else f"{value + 0:.4g}".replace("nan", "NaN")
