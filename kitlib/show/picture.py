"""What every picture shares: the palette, the canvas and the line of text."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from kitlib.formatting import wrapped

# Okabe and Ito's colours, which stay apart under every common colour blindness, and their tints.
RIGHT, RIGHT_TINT = "#0072B2", "#DCEBF5"
WRONG, WRONG_TINT = "#D55E00", "#FBE0CB"
MUTED, MUTED_TINT = "#6B6B6B", "#EFEFEF"
# For things that are told apart, and are neither right nor wrong. Each is also given a label.
OTHERS = (("#0072B2", "#CFE4F2"), ("#009E73", "#C8EDE0"), ("#CC79A7", "#F3DAE8"))
INK = "#1A1A1A"
CROSS = "\N{BALLOT X}"
DPI = 110


def canvas(width: float, height: float, title: str = "") -> Figure:
    """A figure that pyplot does not track, on white so that it reads in a dark theme too."""
    figure = Figure(figsize=(width, height), facecolor="white", layout="constrained")
    if title:
        figure.suptitle(literal(title), x=0.01, ha="left", fontsize=11, fontweight="bold")
    return figure


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def first_few(numbers: Sequence[int], most: int) -> str:
    """For a caption: the numbers with commas between them, and dots for those past `most`."""
    listed = ", ".join(map(str, numbers[:most]))
    return f"{listed}, ..." if len(numbers) > most else listed


@dataclass(frozen=True)
class Picture:
    """A figure, and a caption that says the same for screen readers and for nbval."""

    figure: Figure
    caption: str

    def __repr__(self) -> str:
        return self.caption

    def save(self, target: Any, format: str | None = None) -> None:
        self.figure.savefig(target, format=format, dpi=DPI, bbox_inches="tight", pad_inches=0.12)

    def png(self) -> bytes:
        file = io.BytesIO()
        self.save(file)
        return file.getvalue()

    def image(self) -> Any:
        from IPython.display import Image

        # Colab's IPython has no `alt` argument.
        return Image(self.png(), metadata={"alt": self.caption})

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(self.image())
        print(wrapped(self.caption))
