"""Drawings of why a thing happens: pieces that change places, a view's storage, a lane's bits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import cast

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from kitlib.show import picture as style
from kitlib.show.cells import CELL, MAX_COLUMNS
from kitlib.show.picture import Picture, canvas, literal

Colours = tuple[str, str]  # of the edge, and of the fill
_PLAIN = style.MUTED, style.MUTED_TINT


def pieces(sizes: Sequence[int], order: Sequence[int]) -> Picture:
    """A split and a cat of `arange(sum(sizes))`, beside what is left when a rule drops them."""
    starts = [0, *accumulate(sizes)]
    width, in_order = starts[-1], range(len(sizes))
    parts = [list(range(starts[i], starts[i + 1])) for i in in_order]
    colours = [style.OTHERS[i % len(style.OTHERS)] for i in in_order]
    axes = _blank(2 * width + 13, 8)

    def row(which: Sequence[int], left: float, top: float, gap: float = 0) -> list[float]:
        """Draw these pieces side by side, and return the middle of each."""
        middles = []
        for i in which:
            for value in parts[i]:
                _cell(axes, left, top, str(value), colours[i])
                left += 1
            middles.append(left - sizes[i] / 2)
            left += gap
        return middles

    in_x = row(in_order, 0, 0)
    apart = row(in_order, -(len(sizes) - 1) / 2, 3, gap=1)
    joined = row(order, 0, 6)
    for i in in_order:
        _arrow(axes, (in_x[i], 1), (apart[i], 2.45), colours[i][0])
        axes.text(apart[i], 2.9, f"piece {i}", ha="center", size=9, color=colours[i][0])
    for i, middle in zip(order, joined, strict=True):
        _arrow(axes, (apart[i], 4), (middle, 6), colours[i][0])
    for y, step in {0.5: "x", 2: "split", 3.5: "getitem", 5: "cat", 6.5: "result"}.items():
        axes.text(-1.6, y, step, ha="right", va="center", family="monospace", size=10)

    left = width + 4
    row(in_order, left, 0)
    row(in_order, left, 6)
    _arrow(axes, (left + width / 2, 1), (left + width / 2, 6), style.MUTED)
    axes.text(left + width / 2 + 0.4, 3.5, "no nodes are left:\nthe result is x", va="center")
    meant = [value for i in order for value in parts[i]]
    for place in range(width):
        if meant[place : place + 1] != [place]:
            axes.text(left + place + 0.5, 7.6, style.CROSS, ha="center", color=style.WRONG)
    for middle, title in {width / 2: "the graph", left + width / 2: "after the rule"}.items():
        axes.text(middle, -0.5, title, ha="center", weight="bold")
    return _finished(axes, f"The graph gives {meant}. After the rule, it gives {[*range(width)]}.")


def storage(views: Mapping[str, torch.Tensor]) -> Picture:
    """For each view of one storage, the places that it reads, in the order that it reads them."""
    first = next(iter(views.values()))
    size = first.untyped_storage().nbytes() // first.element_size()
    if size > MAX_COLUMNS:
        raise ValueError(f"A storage of more than {MAX_COLUMNS} elements is too long to draw.")
    places = torch.arange(size)
    axes = _blank(size * 1.3 + 9, 2.4 * len(views) + 1)
    lines = []
    for row, (name, view) in enumerate(views.items()):
        top, colours = 2.4 * row, style.OTHERS[row % len(style.OTHERS)]
        read = places.as_strided(view.shape, view.stride(), view.storage_offset())
        readers = defaultdict(list)
        for index in torch.ones(view.shape).nonzero().tolist():
            readers[int(read[tuple(index)])].append(",".join(map(str, index)))
        for place in range(size):
            _cell(axes, 1.3 * place, top, str(place), colours if readers[place] else _PLAIN, 1.3)
            label = "\n".join(f"[{index}]" for index in readers[place])
            axes.text(1.3 * place + 0.65, top + 1.1, label, ha="center", va="top", size=8)
        layout = f"strides {view.stride()}, offset {view.storage_offset()}"
        axes.text(-0.4, top + 0.45, literal(name), ha="right", family="monospace", weight="bold")
        axes.text(-0.4, top + 1.05, layout, ha="right", size=9, color=style.MUTED)
        lines.append(f"{name}, with {layout}, reads {read.tolist()}")
    heading = "the one storage, with the elements that read each place"
    axes.text(0.65 * size, -0.5, heading, ha="center", color=style.MUTED)
    return _finished(axes, "\n".join(lines))


def lane(byte: int) -> Picture:
    """The two ways to widen a byte to a lane of 32 bits, and the float that each lane holds."""
    number = torch.tensor(float(byte))
    mask = torch.tensor(-1 if byte else 0, dtype=torch.int32).view(torch.float32)
    axes = _blank(23, 7.5)

    def bits(value: int, count: int, top: float, colours: Colours) -> None:
        for place, bit in enumerate(f"{value % 2**count:0{count}b}"):
            left = (place - count / 2) * 0.5
            _cell(axes, left, top, bit, colours if bit == "1" else (colours[0], "white"), 0.5)

    bits(byte, 8, 3, _PLAIN)
    axes.text(-2.4, 3.5, f"the byte {byte}, in memory", ha="right", va="center")
    ways = [
        ("as a number", number, 0, (style.RIGHT, style.RIGHT_TINT)),
        ("as a mask", mask, 6, (style.WRONG, style.WRONG_TINT)),
    ]
    lines = []
    for way, value, top, colours in ways:
        bits(int(value.view(torch.int32)), 32, top, colours)
        start, end = (3, 1) if top == 0 else (4, 6)
        _arrow(axes, (0, start), (0, end), colours[0])
        axes.text(0.4, (start + end) / 2, f"loaded {way}", va="center", color=colours[0])
        reading = f"{value.item()}".replace("nan", "NaN")
        axes.text(8.4, top + 0.5, f"= {reading}, as a float", va="center", weight="bold")
        lines.append(f"Loaded {way}, the byte {byte} is the float {reading}.")
    for name, left, right in [("sign", -8, -7.5), ("exponent", -7.5, -3.5), ("fraction", -3.5, 8)]:
        axes.plot([left + 0.08, right - 0.08], [-0.25, -0.25], color=style.MUTED, lw=1)
        axes.text((left + right) / 2, -0.45, name, ha="center", size=9, color=style.MUTED)
    return _finished(axes, "\n".join(lines))


def _blank(columns: float, rows: float) -> Axes:
    axes = canvas(columns * CELL, rows * CELL + 0.4).add_subplot()
    axes.axis("off")
    return axes


def _finished(axes: Axes, caption: str) -> Picture:
    axes.autoscale()
    axes.set_aspect("equal")
    axes.invert_yaxis()
    return Picture(cast(Figure, axes.figure), caption)


def _cell(
    axes: Axes, left: float, top: float, text: str, colours: Colours, width: float = 1
) -> None:
    edge, fill = colours
    axes.add_patch(Rectangle((left + 0.03, top + 0.03), width - 0.06, 0.94, fc=fill, ec=edge))
    axes.text(left + width / 2, top + 0.55, text, ha="center", va="center", size=9)


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour, "lw": 1.6})
