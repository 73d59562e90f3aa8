"""export_onnx takes torch.onnx.export's arguments, and gives its result."""

import io
import sys

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from kitlib.errors import KitError
from kitlib.passes import export_onnx, recording
from tests.passes.oracle import case, export_faults, exported, program

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
both_exporters = pytest.mark.parametrize("dynamo", [True, False])
X, ROWS = torch.arange(9.0).reshape(3, 3), torch.tensor([True, False, True])


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.dropout = nn.Linear(3, 3), nn.Dropout()

    def forward(self, x, rows=None, scale=None):
        y = self.dropout(self.linear(x)) * (1 if scale is None else scale)
        y[rows] = torch.tensor(-1.0)  # 2.16 would capture a number as a fill, with nothing to fix
        return {"y": y}


def run(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    feed = {each.name: t.numpy() for each, t in zip(session.get_inputs(), inputs, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])


@both_exporters
def test_names_keywords_and_dynamic_axes(dynamo, tmp_path):
    model, path = Masked().eval(), tmp_path / "model.onnx"
    with recording() as rewrites:
        result = export_onnx(
            model,
            X,
            path,
            kwargs={"rows": ROWS},
            dynamo=dynamo,
            input_names=["x", "rows"],
            output_names=["y"],
            dynamic_axes={"x": {0: "batch"}, "rows": {0: "batch"}},
        )
    assert isinstance(result, torch.onnx.ONNXProgram) if dynamo else result is None
    # The dynamo exporter gets a mask of rows right by itself.
    assert [rewrite.pass_name for rewrite in rewrites] == ([] if dynamo else ["lower_bool_index"])
    graph = onnx.load(path).graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["x", "rows", "y"]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert "linear.bias" in [each.name for each in graph.initializer]
    x, rows = torch.ones(5, 3), torch.arange(5) == 3
    torch.testing.assert_close(run(path, x, rows), model(x, rows)["y"])


def test_an_exported_program_is_taken_and_left_as_it_was():
    each = case("onnx_two_masks")
    module = nn.Module()
    module.forward = each.fn
    captured = torch.export.export(module, each.inputs)
    before = str(captured.graph)
    torch.testing.assert_close(export_onnx(captured)(*each.inputs)[0], each.fn(*each.inputs))
    assert str(captured.graph) == before


def test_torchscript_keeps_its_habits(tmp_path):
    """It exports in eval mode, makes numbers inputs, and takes keywords in a last dict."""
    model, path = Masked().train(), tmp_path / "model.onnx"
    export_onnx(model, (X, {"scale": 2.0, "rows": ROWS}), f=path, dynamo=False)
    assert model.training
    got = run(path, X, ~ROWS, torch.tensor(3.0, dtype=torch.float64))
    torch.testing.assert_close(got, model.eval()(X, ~ROWS, 3.0)["y"])


def test_ordinary_layers_survive_the_way_back_through_the_tracer():
    torch.manual_seed(0)
    vision = nn.Sequential(
        *(
            nn.Conv2d(3, 4, 3),
            nn.BatchNorm2d(4),
            nn.ReLU(True),
            nn.MaxPool2d(2),
            nn.GroupNorm(2, 4),
        ),
        *(nn.Upsample(scale_factor=2), nn.Hardswish(), nn.ZeroPad2d(1), nn.AvgPool2d(4)),
        *(nn.Flatten(2), nn.InstanceNorm1d(4), nn.GELU(), nn.Softmax(-1)),
    )

    class Everything(nn.Module):
        def __init__(self):
            super().__init__()
            self.vision, self.embed = vision, nn.Embedding(9, 4)
            self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
            self.recur = nn.LSTM(4, 4, batch_first=True)

        def forward(self, images, tokens):
            y = self.recur(self.attend(self.vision(images) + self.embed(tokens)))[0]
            y[tokens == 0] = torch.tensor(0.0)
            return y

    model, inputs = Everything().eval(), (torch.randn(2, 3, 8, 8), torch.randint(3, (2, 4)))
    file = io.BytesIO()
    export_onnx(model, inputs, file, dynamo=False)
    torch.testing.assert_close(run(file.getvalue(), *inputs), model(*inputs), rtol=1e-3, atol=1e-3)


@both_exporters
def test_python_bools_and_reads_under_masks(dynamo):
    bodies = [
        "y[True] = 1.5", "y[False] = x[0]", "y[1, True] = x[0]", "y[..., m] = x[0, 0]",
        "y[1:][:, m] = 3", "y[m.sum() > 1] = x[0]", "y[m.byte()] += 1",
        "y[m, m[:1].expand(3) & m] *= 2",
        "y[x > 4] = -x[x > 4]", "y[m, [0]] = 9",
    ]  # fmt: skip
    programs = [program(f"y = x.clone(); {body}; return y", x=X, m=ROWS) for body in bodies]
    for each in programs:
        each.other_inputs = [(X - 2, ~ROWS), (X * 0, ROWS & False), (X + 9, ROWS | True)]
    assert export_faults(programs, dynamo=dynamo) == {}


@both_exporters
def test_the_model_rejects_what_eager_rejects(dynamo):
    def fn(x, i, m):
        return x.index_add(0, i, x), x.index_put((m,), x[:2], accumulate=True)

    model = exported(fn, (X, torch.arange(3), ROWS), dynamo=dynamo)
    for i, m in ((torch.arange(3) - 1, ROWS), (torch.arange(3), ROWS | True)):
        with pytest.raises(Exception, match=r"out of data bounds|invalid indice|Expand"):
            model(X, i, m)


def test_opset_11_has_masks_but_cannot_accumulate():
    names = ("onnx_mask_accumulate", "onnx_two_masks", "onnx_row_mask_scalar")
    assert export_faults([case(name) for name in names], dynamo=False, opset_version=11) == {}
    with pytest.raises(KitError, match="opset_version=16"):
        export_faults([case("index_add_onnx_duplicates")], dynamo=False, opset_version=11)


@pytest.mark.parametrize("opset", [11, 13])
def test_no_integer_passes_through_a_float(opset):
    big = 2**24 + 1
    bodies = [
        f"return i.clamp(0, {big + 2}), i.clamp_min(i - 2), i.int().clamp_max({big}), i.relu()",
        f"return i.maximum(i - 2), torch.min(i, i + 2), F.hardtanh(i, 0, {big})",
        "return x.index_copy(0, i[1:], x[:1] + 1).nonzero()",
    ]
    x, i = torch.zeros(big + 1, dtype=torch.uint8), torch.tensor([-1, big])
    programs = [program(body, i=i) for body in bodies[:2]] + [program(bodies[2], x=x, i=i)]
    assert export_faults(programs, dynamo=False, opset_version=opset) == {}


def test_without_the_torchscript_exporter_the_other_one_stands_in(monkeypatch, tmp_path):
    package = "torch.onnx._internal.torchscript_exporter"
    for name in [name for name in sys.modules if name.startswith(package)]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delattr(torch.jit, "trace", raising=False)
    model, path = Masked().train(), tmp_path / "model.onnx"
    with pytest.warns(UserWarning, match="has no TorchScript exporter.*with dynamo=True"):
        export_onnx(model, (X, {"rows": ROWS}), path, dynamo=False, do_constant_folding=False)
    assert model.training and list(tmp_path.iterdir()) == [path]
    torch.testing.assert_close(run(path, X, ~ROWS), model.eval()(X, ~ROWS)["y"])


def test_torchscript_follows_the_examples_branch_and_says_so(tmp_path):
    def branches(x, rows):
        y = x + 1 if x.sum() > 0 else x * 2
        y[rows] = -1.0
        return y

    with pytest.warns(torch.jit.TracerWarning, match="branches on its data"):
        export_onnx(branches, (X, ROWS), tmp_path / "model.onnx", dynamo=False)
    torch.testing.assert_close(run(tmp_path / "model.onnx", X, ~ROWS), branches(X, ~ROWS))


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(RuntimeError, match=r"scalar type|dtype"):
        export_onnx(lambda x: x.index_add(0, torch.arange(3), x.double()), (X,), path)
    assert path.read_text() == "mine"


def test_a_failure_after_the_exporter_has_saved_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.onnx").write_text("mine")
    monkeypatch.setattr(onnx.shape_inference, "infer_shapes", None)
    with pytest.raises(TypeError):
        export_onnx(lambda x: x.index_add(0, torch.arange(3), x), (X,), path, dynamo=False)
    assert path.read_text() == "mine" and list(tmp_path.iterdir()) == [path]


def test_weights_in_a_file_of_their_own_come_along(tmp_path):
    model, path, x = nn.Linear(64, 64).eval(), tmp_path / "model.onnx", torch.ones(1, 64)
    export_onnx(model, (x,), path, external_data=True, verbose=False)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    torch.testing.assert_close(run(path, x), model(x))


@both_exporters
def test_a_write_that_selects_nothing_changes_nothing(dynamo):
    """Each has an export of its own, since one of them can shield the next from the exporter."""
    bodies = [
        "y = x.clone(); y[3:] = y[:0].clone(); y[:, 3:] += 1; return y",
        "y = x.clone(); y[e] = 2; y[:, e] = x[:, e]; return y, x.index_put((e,), x[e], True)",
        "return x.index_add(0, e, x[e]), x.index_copy(1, e, x[:, e]), x.index_fill(0, e, 2)",
    ]
    for body in bodies:
        assert export_faults([program(body, x=X, e=torch.arange(0))], dynamo=dynamo) == {}


@both_exporters
def test_adding_to_every_row_in_order_keeps_what_was_there(dynamo):
    bodies = [
        "return x.index_add(0, torch.arange(3), x * 2)",
        "return x.index_add(-1, torch.tensor([0, 1, 2]), x * 3)",
        "return x.index_put((torch.arange(3),), x[1], True)",
        "return x.index_add(0, torch.zeros_like(x[0]).long() + torch.arange(3), x * 4)",
        "y = x + 1; y[:1].index_put_((torch.arange(1),), x[2:], True); return y",
    ]
    assert export_faults([program(body, x=X) for body in bodies], dynamo=dynamo) == {}


def test_an_index_in_a_buffer_is_a_constant_too():
    class Shifted(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.arange(3))

        def forward(self, x):
            return x.index_add(0, self.rows, x * 2)

    (result,) = export_onnx(Shifted().eval(), (X,), verbose=False)(X)
    torch.testing.assert_close(result, X * 3)


@both_exporters
def test_a_written_tensor_gives_its_new_values_to_a_later_write(dynamo):
    bodies = [
        "y = x.clone(); y.t()[:, p] = y.roll(1, 1); return y.index_put((p,), y.t())",
        "y = x.clone(); y[:, p] = x * 2; z = x + 1; z[:, p] = y; return z",
        "y = x.clone(); y[1:] = x[:2]; z = x + 1; z[p] = y; return z",
        "y = x.clone(); y[p] = x[0]; z = x + 1; z[:, p] = y; return z",
    ]
    for body in bodies:
        each = program(body, x=X, p=torch.tensor([1, 2, 0]))
        assert export_faults([each], dynamo=dynamo) == {}
