"""FX and ONNX graphs, drawn side by side."""

import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from torch import fx

from kitlib.show import picture as style
from kitlib.show.picture import Picture, canvas, literal

MAX_NODES = 30  # a larger graph is drawn as a count of its operators


@dataclass(frozen=True)
class Box:
    label: str
    inputs: tuple[str, ...] = ()
    is_operator: bool = True


def graphs(named: Mapping[str, Any], *, mark: Collection[str] = (), title: str = "") -> Picture:
    """Draw FX graphs or ONNX models. Operators named in `mark` are crossed out as the fault."""
    drawn = {name: _boxes(graph) for name, graph in named.items()}
    layers = {name: _layers(boxes) for name, boxes in drawn.items() if len(boxes) <= MAX_NODES}
    depth = max(len(layers[name]) if name in layers else 6 for name in drawn)
    widths = [max(2, *map(len, layers[name])) if name in layers else 3 for name in drawn]
    figure = canvas(1.45 * sum(widths) + 0.3, 0.62 * depth + 0.7, title)
    panels = figure.subplots(1, len(drawn), squeeze=False, width_ratios=widths)[0]
    lines = []
    for axes, width, (name, boxes) in zip(panels, widths, drawn.items(), strict=True):
        axes.set_title(literal(name), size=10)
        operators = [box.label.split("\n")[0] for box in boxes.values() if box.is_operator]
        if name in layers:
            _draw(axes, boxes, layers[name], mark)
            axes.set(xlim=(-width / 2, width / 2), ylim=(depth - 0.5, -0.5))
            lines.append(f"{name}: {', '.join(operators) or 'no operators'}")
        else:
            common = dict(Counter(operators).most_common(10))
            axes.barh(list(map(literal, common)), list(common.values()), color=style.RIGHT)
            axes.invert_yaxis()
            lines.append(f"{name}: {len(operators)} operators, of which the commonest are counted")
    return Picture(figure, "\n".join(lines))


def _boxes(graph: Any) -> dict[str, Box]:
    graph = getattr(graph, "graph", graph)
    return _fx_boxes(graph) if isinstance(graph, fx.Graph) else _onnx_boxes(graph)


def _fx_boxes(graph: fx.Graph) -> dict[str, Box]:
    boxes = {}
    for node in graph.nodes:
        if node.op in ("placeholder", "get_attr", "output"):
            label = {"placeholder": "input", "get_attr": "constant"}.get(node.op, node.op)
        elif node.target is operator.getitem:
            label = f"piece {node.args[1]}"
        else:
            label = getattr(node.target, "__name__", str(node.target)).split(".")[0]
        inputs = tuple(source.name for source in node.all_input_nodes)
        boxes[node.name] = Box(label, inputs, node.op.startswith("call"))
    return boxes


def _onnx_boxes(graph: Any) -> dict[str, Box]:
    """Constants are left out: they would double the boxes and explain nothing."""
    boxes = {value.name: Box("input", is_operator=False) for value in graph.input}
    made_by = {name: name for name in boxes}
    for node in graph.node:
        if inputs := tuple(made_by[name] for name in node.input if name in made_by):
            boxes[node.output[0]] = Box(node.op_type, inputs)
            made_by.update(dict.fromkeys(node.output, node.output[0]))
    outputs = tuple(made_by[value.name] for value in graph.output if value.name in made_by)
    return {**boxes, "": Box("output", outputs, is_operator=False)}


def _layers(boxes: dict[str, Box]) -> list[list[str]]:
    """Rows of boxes, each box below all that it reads and in the order its reader takes it."""
    depth: dict[str, int] = {}
    for name, box in boxes.items():
        depth[name] = 1 + max((depth[source] for source in box.inputs), default=-1)
    rows = defaultdict(list)
    read_order = [source for box in boxes.values() for source in box.inputs]
    for name in dict.fromkeys([*read_order, *boxes]):
        rows[depth[name]].append(name)
    return [rows[level] for level in sorted(rows)]


def _draw(axes: Axes, boxes: dict[str, Box], rows: list[list[str]], mark: Collection[str]) -> None:
    axes.axis("off")
    at = {
        name: (i - (len(row) - 1) / 2, y)
        for y, row in enumerate(rows)
        for i, name in enumerate(row)
    }
    patches = {}
    for name, box in boxes.items():
        label, fill, edge = box.label, style.RIGHT_TINT, style.RIGHT
        if label in mark:
            label, fill, edge = f"{style.CROSS} {label}", style.WRONG_TINT, style.WRONG
        elif not box.is_operator:
            fill, edge = style.MUTED_TINT, style.MUTED
        frame = {"boxstyle": "round,pad=0.35", "fc": fill, "ec": edge}
        text = axes.text(*at[name], literal(label), ha="center", va="center", size=9, bbox=frame)
        text.set_zorder(4)
        patches[name] = text.get_bbox_patch()
    for name, box in boxes.items():
        for source in box.inputs:
            # An arrow that skips a row bends around the boxes in between.
            side = 1 if at[source][0] + at[name][0] <= 0 else -1
            bend = 0.45 * side if at[name][1] - at[source][1] > 1 else 0
            arrow = {
                "arrowstyle": "-|>",
                "color": style.MUTED,
                "connectionstyle": f"arc3,rad={bend}",
                "patchA": patches[source],
                "patchB": patches[name],
            }
            axes.annotate("", at[name], at[source], arrowprops=arrow, zorder=5)
