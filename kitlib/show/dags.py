"""FX graphs, ONNX graphs and flow charts, drawn side by side."""

import graphlib
import itertools
import operator
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import fx

from kitlib.show import picture as style
from kitlib.show.picture import Picture, canvas, literal

MAX_NODES = 30  # a larger graph is drawn as a count of its operators


@dataclass(frozen=True)
class Box:
    label: str
    inputs: tuple[str, ...] = ()
    is_operator: bool = True
    note: str = ""  # a second line, such as the dtype of the box's result


def graphs(
    named: Mapping[str, Any], *, mark: Collection[str] = (), follow: str = "", title: str = ""
) -> Picture:
    """Draw FX graphs or ONNX models. Operators named in `mark` are crossed out as the fault.

    Each value of an ONNX model shows its dtype. Those of the dtype `follow` get a heavy arrow.
    """
    drawn = {name: _boxes(graph) for name, graph in named.items()}
    lines = []
    for name, boxes in drawn.items():
        operators = [box for box in boxes.values() if box.is_operator]
        if len(boxes) > MAX_NODES:
            lines.append(f"{name}: {len(operators)} operators, of which the commonest are counted")
            continue
        lines.append(f"{name}: {', '.join(box.label for box in operators) or 'no operators'}")
        if follow:
            carriers = {key for key, box in boxes.items() if box.note == follow}
            readers = [box.label for box in operators if carriers.intersection(box.inputs)]
            lines.append(f"  a {follow} tensor is read by: {', '.join(readers) or 'nothing'}")
    return Picture(_panels(drawn, mark, follow, title), "\n".join(lines))


def flow(named: Mapping[str, Sequence[Sequence[str]]], *, mark: Collection[str] = ()) -> Picture:
    """Draw flow charts, each given as its paths. A step is "its label" or "its label: a note"."""
    drawn: dict[str, dict[str, Box]] = {}
    lines = []
    for name, paths in named.items():
        sources: dict[str, list[str]] = {step: [] for path in paths for step in path}
        for path in paths:
            for source, step in itertools.pairwise(path):
                sources[step].append(source)
        drawn[name] = {}
        for step in graphlib.TopologicalSorter(sources).static_order():
            label, _, note = step.partition(": ")
            drawn[name][step] = Box(label, tuple(dict.fromkeys(sources[step])), note=note)
        lines.append(f"{name}:")
        lines += ["  " + " > ".join(drawn[name][step].label for step in path) for path in paths]
    return Picture(_panels(drawn, mark, "", ""), "\n".join(lines))


def _panels(
    drawn: dict[str, dict[str, Box]], mark: Collection[str], follow: str, title: str
) -> Figure:
    layers = {name: _layers(boxes) for name, boxes in drawn.items() if len(boxes) <= MAX_NODES}
    depth = max(len(layers[name]) if name in layers else 6 for name in drawn)
    widths = [max(2, *map(len, layers[name])) if name in layers else 3 for name in drawn]
    every = [box for name in layers for box in drawn[name].values()]
    longest = max((len(text) for box in every for text in (box.label, box.note)), default=0)
    column = max(1.35, 0.07 * longest + 0.3)  # inches
    row, half_box = (0.8, 0.29) if any(box.note for box in every) else (0.55, 0.22)

    figure = canvas(column * sum(widths) + 0.3, row * depth + 0.7, title)
    panels = figure.subplots(1, len(drawn), squeeze=False, width_ratios=widths)[0]
    for axes, width, (name, boxes) in zip(panels, widths, drawn.items(), strict=True):
        axes.set_title(literal(name), size=10, weight="bold")
        if name in layers:
            _draw(axes, boxes, layers[name], mark, follow, half_box)
            axes.set(xlim=(-width / 2, width / 2), ylim=(depth - 0.5, -0.5))
        else:
            operators = Counter(box.label for box in boxes.values() if box.is_operator)
            common = dict(operators.most_common(10))
            axes.barh(list(map(literal, common)), list(common.values()), color=style.RIGHT)
            axes.invert_yaxis()
    return figure


def _boxes(model: Any) -> dict[str, Box]:
    graph = getattr(model, "graph", model)
    return _fx_boxes(graph) if isinstance(graph, fx.Graph) else _onnx_boxes(graph, _dtypes(model))


def _dtypes(model: Any) -> dict[str, str]:
    """The dtype of each value of an ONNX model, as far as ONNX can infer it."""
    import onnx

    if not isinstance(model, onnx.ModelProto):
        return {}
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    kinds = {value.name: value.type.tensor_type.elem_type for value in values}
    return {name: onnx.TensorProto.DataType.Name(k).lower() for name, k in kinds.items() if k}


def _fx_boxes(graph: fx.Graph) -> dict[str, Box]:
    boxes = {}
    for node in graph.nodes:
        if node.op in ("placeholder", "get_attr", "output"):
            name = node.name.removesuffix("_1") if not node.name.startswith("arg") else "input"
            label = {"placeholder": name, "get_attr": "constant"}.get(node.op, node.op)
        elif node.target is operator.getitem:
            label = f"piece {node.args[1]}"
        else:
            label = getattr(node.target, "__name__", str(node.target)).split(".")[0]
        inputs = tuple(source.name for source in node.all_input_nodes)
        boxes[node.name] = Box(label, inputs, node.op.startswith("call"))
    return boxes


def _onnx_boxes(graph: Any, dtypes: Mapping[str, str]) -> dict[str, Box]:
    """Constants are left out: they would double the boxes and explain nothing."""
    boxes = {
        value.name: Box("input", (), False, dtypes.get(value.name, "")) for value in graph.input
    }
    made_by = {name: name for name in boxes}
    for node in graph.node:
        if inputs := tuple(made_by[name] for name in node.input if name in made_by):
            boxes[node.output[0]] = Box(node.op_type, inputs, note=dtypes.get(node.output[0], ""))
            made_by.update(dict.fromkeys(node.output, node.output[0]))
    outputs = tuple(made_by[value.name] for value in graph.output if value.name in made_by)
    return {**boxes, "": Box("output", outputs, is_operator=False)}


class Stop(NamedTuple):
    """A place in a row: a box, or a gap that an arrow from `source` to `reader` passes through."""

    source: str
    reader: str | None = None


def _layers(boxes: dict[str, Box]) -> list[list[Stop]]:
    """Rows from the top. Each box sits just above its first reader, in that reader's order."""
    height = dict.fromkeys(boxes, 0)
    for name in reversed(boxes):
        for source in boxes[name].inputs:
            height[source] = max(height[source], height[name] + 1)
    rows = [[Stop(name) for name in boxes if height[name] == 0]]
    while len(rows) <= max(height.values()):
        arrows = [
            (source, stop.reader or stop.source)
            for stop in rows[-1]
            for source in ([stop.source] if stop.reader else boxes[stop.source].inputs)
        ]
        stops = (Stop(s) if height[s] == len(rows) else Stop(s, reader) for s, reader in arrows)
        rows.append(list(dict.fromkeys(stops)))
    return rows[::-1]


def _draw(
    axes: Axes,
    boxes: dict[str, Box],
    rows: list[list[Stop]],
    mark: Collection[str],
    follow: str,
    half_box: float,
) -> None:
    axes.axis("off")
    at = [
        (stop, i - (len(row) - 1) / 2, y)
        for y, row in enumerate(rows)
        for i, stop in enumerate(row)
    ]
    for name, box in boxes.items():
        label, fill, edge = box.label, style.RIGHT_TINT, style.RIGHT
        if label in mark:
            label, fill, edge = f"{style.CROSS} {label}", style.WRONG_TINT, style.WRONG
        elif not box.is_operator:
            fill, edge = style.MUTED_TINT, style.MUTED
        if box.note:
            label += f"\n{box.note}"
        frame = {"boxstyle": "round,pad=0.35", "fc": fill, "ec": edge}
        x, y = next((x, y) for stop, x, y in at if stop == Stop(name))
        axes.text(x, y, literal(label), ha="center", va="center", size=9, bbox=frame, zorder=4)
        for source in box.inputs:
            on_the_way = (Stop(source), Stop(source, name), Stop(name))
            places = [(x, y) for stop, x, y in at if stop in on_the_way]
            # Each place is entered from above and left from below, so no line crosses a box.
            line = [(x, y + dy) for x, y in places for dy in (-half_box, half_box)][1:-1]
            look: dict[str, Any] = {"color": style.MUTED, "lw": 1}
            if follow and boxes[source].note == follow:
                look = {"color": style.OTHERS[1][0], "lw": 2.5}
            axes.plot(*zip(*line[:-1], strict=True), **look)
            head = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, **look}
            axes.annotate("", line[-1], line[-2], arrowprops=head)
