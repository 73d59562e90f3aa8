"""Release timelines, counts of outcomes, kernel speeds and the map of the lessons."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kitlib.catalog import Bug
from kitlib.show import picture as style
from kitlib.show.picture import Picture, canvas, literal

_MARKERS = {
    "ok": ("o", style.RIGHT, 110),
    "mismatch": ("X", style.WRONG, 150),
    "error": ("^", style.WRONG, 130),
    "skipped": ("s", style.MUTED, 50),
    "untested": (".", style.MUTED, 40),
}


def timeline(
    verdicts: Mapping[str, str],
    releases: Sequence[str] | None = None,
    *,
    title: str = "",
    rest: str = "untested",
) -> Picture:
    """Each release's verdict (ok, mismatch, error or skipped), with the untested ones marked."""
    releases = list(releases or verdicts)
    figure = canvas(max(5, 0.42 * len(releases) + 0.6), 1.6, title)
    axes = figure.add_subplot()
    axes.axhline(0, color=style.MUTED_TINT, lw=4, zorder=0)
    for verdict in dict.fromkeys([*_MARKERS, *verdicts.values(), rest]):
        marker, colour, size = _MARKERS.get(
            verdict, _MARKERS["untested" if verdict == rest else "ok"]
        )
        if xs := [x for x, v in enumerate(releases) if verdicts.get(v, rest) == verdict]:
            axes.scatter(xs, [0] * len(xs), marker=marker, color=colour, s=size, label=verdict)
    rotation = 45 if len(releases) > 8 else 0
    axes.set_xticks(range(len(releases)), releases, rotation=rotation, size=9)
    axes.set(yticks=[], ylim=(-0.3, 1.2), frame_on=False)
    axes.tick_params(length=0)
    axes.legend(loc="upper right", ncols=len(_MARKERS), fontsize=9, markerscale=0.7)
    stretches = itertools.groupby((v for v in releases if v in verdicts), verdicts.get)
    lines = [f"{verdict}: {', '.join(versions)}" for verdict, versions in stretches]
    return Picture(figure, "\n".join(lines))


def outcomes(named: Mapping[str, Iterable[float]], *, title: str = "") -> Picture:
    """How often each result came out, for each way of computing one number."""
    counts = {name: Counter(map(float, results)) for name, results in named.items()}
    seen = sorted(set().union(*counts.values()))
    figure = canvas(8, 1.25 * len(counts) + 0.9, title)
    panels = figure.subplots(len(counts), 1, sharex=True, squeeze=False)[:, 0]
    for axes, (name, count) in zip(panels, counts.items(), strict=True):
        look: dict[str, Any] = {"color": style.RIGHT}
        if len(count) > 1:
            look = {"color": style.WRONG_TINT, "edgecolor": style.WRONG, "hatch": "//"}
        axes.bar(range(len(seen)), [count[value] for value in seen], **look)
        axes.set_title(literal(name), loc="left", size=10)
        axes.set_ylabel("runs")
        axes.spines[["top", "right"]].set_visible(False)
    ticks = range(0, len(seen), -(-len(seen) // 8))
    panels[-1].set_xticks(ticks, [f"{seen[tick]:.9g}" for tick in ticks], size=8)
    lines = [
        f"{name}: {len(count)} {'different results' if len(count) > 1 else 'result'} "
        f"in {count.total()} runs"
        for name, count in counts.items()
    ]
    return Picture(figure, "\n".join(lines))


def speeds(timings: Mapping[str, Mapping[str, float]], *, title: str, caption: str) -> Picture:
    """Seconds per call, as one panel of bars for each workload. The last bar is the kit's."""
    figure = canvas(7.5, 1.3 * len(timings) + 0.6, title)
    panels = figure.subplots(len(timings), 1, squeeze=False)[:, 0]
    for axes, (workload, seconds) in zip(panels, timings.items(), strict=True):
        colours = [style.MUTED] * (len(seconds) - 1) + [style.RIGHT]
        bars = axes.barh(list(seconds), list(seconds.values()), color=colours, height=0.7)
        axes.bar_label(bars, [f"{s * 1e3:.3g} ms" for s in seconds.values()], padding=4, size=9)
        axes.set_title(literal(workload), loc="left", size=10)
        axes.set(xticks=[], xlim=(0, 1.15 * max(seconds.values())), frame_on=False)
        axes.tick_params(length=0, labelsize=9)
        axes.invert_yaxis()
    return Picture(figure, caption)


def lesson_map(paths: Mapping[str, Sequence[str]], bugs: Sequence[Bug]) -> Picture:
    """The layers that each way of running a model passes through, and the bug in each."""
    depth = max(map(len, paths.values()))
    figure = canvas(3.1 * len(paths), 0.85 * depth + 0.4)
    axes = figure.add_subplot()
    lines = []
    for x, (path, layers) in enumerate(paths.items()):
        axes.text(x, -0.75, path, ha="center", va="center", family="monospace", weight="bold")
        axes.plot([x, x], [-0.5, len(layers) - 1], color=style.MUTED, zorder=0)
        for y, layer in enumerate(layers):
            frame = {"boxstyle": "round,pad=0.5", "fc": style.MUTED_TINT, "ec": style.MUTED}
            for bug in [bug for bug in bugs if bug.layer == layer]:
                frame |= {"fc": style.WRONG_TINT, "ec": style.WRONG}
                lines.append(f"{bug.notebook}: {path}, in the {bug.layer}")
                layer += f"\n{style.CROSS} {bug.notebook[:2]}  {bug.title}"
            axes.text(x, y, layer, ha="center", va="center", size=9, bbox=frame, linespacing=1.5)
    axes.set(xlim=(-0.5, len(paths) - 0.5), ylim=(depth - 0.6, -1))
    axes.axis("off")
    return Picture(figure, "\n".join(sorted(lines)))
