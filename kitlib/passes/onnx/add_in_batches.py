"""A ScatterND that adds, in ONNX Runtime.

The runtime shares a large one among its threads without a lock, so updates to a repeated index get
lost (microsoft/onnxruntime#23396). It keeps a small one on one thread. A loop over batches of the
updates is the same sum in any runtime, at the cost of one copy of the table for each batch.
"""

import math
from typing import Any

from kitlib.passes.core.rewrite import Rewrite, report

BATCH = 200_000  # elements. The runtime's cost model asks for a second thread from 210,000
MAX_TABLE = 32 * BATCH  # above this, the copies cost more than ScatterElements does
_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Neg", "Where", "Relu", "Exp", "Sigmoid", "Tanh")


def add_in_batches(model: Any) -> list[Rewrite]:
    """Split a large ScatterND that adds into batches that ONNX Runtime keeps on one thread."""
    rewrites = []
    for node in _all_nodes(model):
        if node.op_type == "ScatterND" and node.attributes.get_string("reduction") == "add":
            _, rows, updates = node.inputs
            if _size(updates.shape) > BATCH and not _is_under_a_mask(rows):
                rewrites.append(Rewrite("add_in_batches", node.name, "became a loop over batches"))
                _loop_over_batches(node, f"batches{len(rewrites)}")
    report(rewrites)
    return rewrites


def _all_nodes(model: Any) -> list[Any]:
    """Those of the main graph, of its functions, and of each If and Loop in either."""
    return [node for each in (model.graph, *model.functions.values()) for node in each.all_nodes()]


def _size(shape: Any) -> float:
    known = shape is not None and all(isinstance(size, int) for size in shape)
    return math.prod(shape) if known else math.inf


def _is_under_a_mask(rows: Any) -> bool:
    """Whether these are the positions of a mask, which never repeat."""
    node = rows.producer()
    source = node.inputs[0].producer() if node and node.op_type == "Transpose" else None
    return source is not None and source.op_type == "NonZero"


def _row_wise_operands(result: Any, graph: Any) -> list[int]:
    """If each row of `result` needs only that row of some operands, and it has one use: those."""
    node = result.producer()
    if not node or node.graph is not graph or len(result.uses()) > 1 or result.is_graph_output():
        return []
    if not (
        result.shape and all(each is not None and each.shape is not None for each in node.inputs)
    ):
        return []
    if node.op_type in ("Gather", "GatherND"):
        takes_rows = not (node.attributes.get_int("axis") or node.attributes.get_int("batch_dims"))
        index_dims = len(node.inputs[1].shape)
        if node.op_type == "GatherND":  # Its last dim holds the coordinates of one position.
            index_dims -= 1
        return [1] if takes_rows and index_dims > 0 else []
    if node.op_type not in _ELEMENTWISE:
        return []
    count, rank = result.shape[0], len(result.shape)
    tall = [i for i, x in enumerate(node.inputs) if len(x.shape) == rank and x.shape[0] != 1]
    is_named = getattr(count, "value", count) is not None
    return tall if is_named and all(node.inputs[i].shape[0] == count for i in tall) else []


def _loop_over_batches(scatter: Any, prefix: str) -> None:
    from onnxscript import ir  # the backend has no use for ONNX

    table, rows, updates = scatter.inputs
    nodes: list[Any] = []

    def op(name: str, *inputs: Any, **attributes: Any) -> Any:
        nodes.append(ir.node(name, inputs, attributes))
        return nodes[-1].outputs[0]

    def ints(*numbers: int) -> Any:
        return op("Constant", value_ints=list(numbers))

    row = _size(updates.shape and updates.shape[1:])
    if rows.shape is None or len(rows.shape) != 2:
        flat = op("Flatten", rows, axis=-1)
        rest = op("Slice", op("Shape", table), op("Shape", flat, start=1), ints(2**31))
        shape = op("Concat", op("Shape", flat, end=1), rest, axis=0)
        rows, updates, row = flat, op("Reshape", updates, shape, allowzero=1), math.inf
    if math.isfinite(row):
        step = ints(max(1, BATCH // max(1, int(row))))
    else:
        width = op("Max", op("ReduceProd", op("Shape", updates, start=1)), one := ints(1))
        step = op("Max", op("Div", ints(BATCH), width), one)
    count, first = op("Shape", rows, end=1), ints(0)
    going = op("Less", first, step)
    outer, nodes = nodes, []

    state = [
        (ir.DataType.INT64, []),
        (ir.DataType.BOOL, [1]),
        (table.dtype, None),
        (ir.DataType.INT64, [1]),
    ]
    inputs = [ir.val(None, dtype, shape) for dtype, shape in state]
    sums, start = inputs[2:]
    end = op("Add", start, step)
    moved = [scatter]

    def batch_of(whole: Any) -> Any:
        """A gather and what follows it move into the loop, where a batch stays in the cache."""
        if not (row_wise := _row_wise_operands(whole, scatter.graph)):
            return op("Slice", whole, start, end)
        moved.append(node := whole.producer())
        operands = [batch_of(each) if i in row_wise else each for i, each in enumerate(node.inputs)]
        return op(node.op_type, *operands, **node.attributes)

    batch = op("Slice", rows, start, end), batch_of(updates)
    outputs = [op("Less", end, count), op("ScatterND", sums, *batch, reduction="add"), end]
    for output, like in zip(outputs, inputs[1:], strict=True):
        output.type = like.type
    for number, each in enumerate([*inputs, *(node.outputs[0] for node in (*outer, *nodes))]):
        each.name = f"{prefix}_{number}"
    body = ir.Graph(inputs, outputs, nodes=nodes, name=prefix)
    loop = ir.node(
        "Loop", [None, going, table, first], {"body": body}, num_outputs=2, name=scatter.name
    )
    loop.outputs[1].name = f"{prefix}_end"
    ir.convenience.replace_nodes_and_values(
        scatter.graph, scatter, moved, [*outer, loop], scatter.outputs, loop.outputs[:1]
    )
