"""What an exporter gets right is left to it, and large sums stay right on several threads."""

import io

import onnx
import onnxruntime
import pytest
import torch
from onnxscript import ir

from kitlib.passes import add_in_batches, export_onnx, recording
from tests.passes.generators import Data
from tests.passes.oracle import export_faults, program

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

IN_BOTH = [
    "y = x + 1; y[i] = x; return y",
    "y = x + 1; y[i[:, None] - 4, i] = x; return y",
    "y = x + 1; y[x > 0] = 2.0; return y",
    "y = x + 1; y[m] = x[m] * 2; return y",
    "return x.index_fill(-1, i[:2] - 4, 0.5), x.index_copy(1, x[0].argsort(), x)",
    "return x.clamp(x[0], x[1]), x.double().clamp(0, 6), i.clamp(max=2), x.clamp(-inf, 1.0)",
    "return u.amax(0), u.min(), u.argmax(1), torch.where(m, u, u[0]), m.sum()",
    "return x.gather(0, x.argsort(0)), x[i, torch.arange(4)]",
]
IN_DYNAMO = [
    "y = x + 1; y[m] = x[0]; return y",
    "return x.index_put((m,), x[0], accumulate=True), x.index_put((i // 2,), x[0], True)",
    "y = x + 1; y[:, i] = x[0]; return y, x.index_add(1, i % 2, x, alpha=2)",
]


def inputs(data):
    numbers = data.unique(16, 16).view(4, 4) - 7.0
    return {"x": numbers, "i": data.unique(4, 4), "m": data.mask([4]), "u": (numbers + 9).byte()}


@pytest.mark.parametrize("dynamo", [True, False])
def test_nothing_is_rewritten_and_the_results_are_right(dynamo):
    programs = [program(body, **inputs(Data(0))) for body in IN_BOTH + IN_DYNAMO * dynamo]
    for each in programs:
        each.other_inputs = [tuple(inputs(Data(1, 0, share)).values()) for share in (0, 0.25, 1)]
    with recording() as rewrites:
        assert export_faults(programs, dynamo=dynamo) == {}
    assert rewrites == []


class Sums(torch.nn.Module):
    def forward(self, x, source, target, weight):
        messages = (x[source] * weight[:, None] + x[0]).relu()
        grid = target[: len(x)].unsqueeze(1), source[:32] % 32
        return (
            torch.zeros_like(x).index_add(0, target, messages),
            x.index_put(grid, x, accumulate=True),
        )


@pytest.mark.parametrize(
    ("dynamo", "dynamic"),
    [
        (False, False),
        (False, True),
        *(pytest.param(True, d, marks=pytest.mark.long) for d in (False, True)),
    ],
)
def test_large_sums_lose_nothing_on_threads(dynamo, dynamic):
    def example(edges):
        data = Data(edges)
        source, target = data.ints(0, 7000, [2, edges])
        return (
            data.ints(0, 9, [7000, 32]).float(),
            source,
            target % 50,
            data.ints(0, 3, [edges]).float(),
        )

    names, file = ["x", "source", "target", "weight"], io.BytesIO()
    axes = {name: {0: "edges"} for name in names[1:]} if dynamic else None
    options = {"input_names": names, "dynamic_axes": axes, "dynamo": dynamo, "verbose": False}
    if dynamic and dynamo:  # that exporter gives dynamic_axes to the wrong inputs if one has none
        options |= {"dynamic_axes": None, "dynamic_shapes": {"x": None, **axes}}
    export_onnx(Sums().eval(), example(20_001), file, **options)
    saved = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(saved, full_check=True)
    kinds = [node.op_type for node in saved.graph.node]
    assert kinds.count("Loop") == 2 and "ScatterND" not in kinds
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(file.getvalue(), settings)
    for edges in (20_001, 7000, 12_500)[: 3 if dynamic else 1]:
        given = example(edges)
        got = session.run(None, {name: t.numpy() for name, t in zip(names, given, strict=True)})
        torch.testing.assert_close([*map(torch.from_numpy, got)], Sums()(*given), rtol=0, atol=0)


class Pool(torch.nn.Module):
    def forward(self, x, index, rows):
        return x.index_add(0, index, rows)


class Nested(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = Pool()

    def forward(self, x, index, rows):
        return self.pool(self.pool(x, index, rows), index, rows)


class Branches(torch.nn.Module):
    def forward(self, x, index, rows):
        return torch.cond(x.sum() == 0, Pool(), lambda x, *_: x + 1, (x, index, rows))


POOLED = torch.zeros(4, 16), torch.arange(100_000) % 4, torch.ones(100_000, 16)


def assert_nothing_is_lost(saved, expected):
    """A race may not show in one run, so each ScatterND must also lie in a loop over batches."""
    onnx.checker.check_model(saved)
    model = ir.from_proto(saved)
    nodes = [n for each in (model.graph, *model.functions.values()) for n in each.all_nodes()]
    homes = [node.graph.name for node in nodes if node.op_type == "ScatterND"]
    assert homes and all(home.startswith("batches") for home in homes)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 4
    session = onnxruntime.InferenceSession(saved.SerializeToString(), settings)
    feed = {each.name: t.numpy() for each, t in zip(session.get_inputs(), POOLED, strict=True)}
    for _ in range(5):
        assert session.run(None, feed)[0].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Nested, {"dynamo": False, "export_modules_as_functions": True}),
        (Branches, {"dynamo": True}),
        pytest.param(Branches, {"dynamo": True, "optimize": False}, marks=pytest.mark.long),
    ],
)
def test_no_update_is_lost_inside_a_function_or_a_branch(model, options):
    export_onnx(model().eval(), POOLED, file := io.BytesIO(), verbose=False, **options)
    assert_nothing_is_lost(onnx.load_from_string(file.getvalue()), model()(*POOLED))


def test_no_update_is_lost_in_a_branch_inside_a_loop():
    model = ir.from_onnx_text("""
        <ir_version: 10, opset_import: ["" : 18]>
        twice (float[4, 16] x, int64[100000] i, float[100000, 16] v) => (float[4, 16] y) {
            two = Constant<value_int = 2>()
            last = Constant<value_ints = [1]>()
            yes = Constant<value = bool {1}>()
            rows = Unsqueeze(i, last)
            y = Loop(two, yes, x)<body = step (int64 n, bool go, float[4, 16] sums)
                    => (bool more, float[4, 16] next) {
                more = Identity(go)
                next = If(go)<
                    then_branch = add () => (float[4, 16] added) {
                        added = ScatterND<reduction = "add">(sums, rows, v)
                    },
                    else_branch = keep () => (float[4, 16] kept) { kept = Identity(sums) }>
            }>
        }""")
    assert len(add_in_batches(model)) == 1
    assert_nothing_is_lost(ir.to_proto(model), Nested()(*POOLED))
