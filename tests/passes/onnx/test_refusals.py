"""A model that the passes cannot rewrite is exported only if it needs none of them."""

import onnxruntime
import pytest
import torch
from torch import nn

from kitlib.errors import KitError
from kitlib.passes import export_onnx
from tests.passes.oracle import program

pytestmark = pytest.mark.filterwarnings("ignore")
with_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="2.16 has none")
TRACED = pytest.param("traced", marks=with_torchscript)
X, AT = torch.arange(9.0).reshape(3, 3), torch.tensor([0, 0, 1])
HIDES = "assert x.data_ptr() % 4 == 0; "  # torch.export cannot capture this


def run(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    feed = {each.name: t.numpy() for each, t in zip(session.get_inputs(), inputs, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])


@pytest.mark.parametrize("how", ["hidden", TRACED])
@pytest.mark.parametrize(
    ("body", "needs"),
    [
        ("return x.index_add(0, i, x)", "lower_index_add"),
        ("y = x.clone(); y[i > 0] = x[0, 1]; return y", "lower_bool_index"),
        ("y = x.clone(); y.t()[0] = i; return y", "lower_view_writes"),
        ("return x.clamp(min=0) + i", "lower_clamp"),
    ],
)
def test_a_model_with_a_fault_is_refused(body, needs, how, tmp_path):
    (path := tmp_path / "model.onnx").write_text("mine")
    if how == "traced":
        fn = program(body, x=X, i=AT).fn
        model = torch.jit.trace(lambda x, i: fn(x, i), (X, AT))
    else:
        model = program(HIDES + body, x=X, i=AT).fn
    with pytest.raises(KitError, match=f"needs .*{needs}"):
        export_onnx(model, (X, AT), path, dynamo=False)
    assert path.read_text() == "mine"


def test_the_refusal_names_the_way_round_it(tmp_path):
    fn, path = program(HIDES + "return x.clamp(min=1)", x=X).fn, tmp_path / "model.onnx"
    with pytest.raises(KitError, match=r"skip_passes=\['lower_clamp'\]"):
        export_onnx(fn, (X,), path, dynamo=False)
    export_onnx(fn, (X,), path, dynamo=False, skip_passes=["lower_clamp"])
    assert torch.equal(run(path, X), fn(X))


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.recur = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.LSTM(3, 3)

    def forward(self, x):
        if not torch.jit.is_scripting():
            assert x.data_ptr() % 4 == 0
        y = torch.cat([self.norm(self.linear(x)).relu_(), x]).clamp(0.0, 6.0)
        return self.recur(y[:, None])[0]


@pytest.mark.parametrize(
    "how",
    ["hidden", TRACED, pytest.param("scripted", marks=with_torchscript)],
)
def test_a_model_with_no_fault_is_exported(how, tmp_path):
    model = given = Layers().eval()
    if how != "hidden":
        given = torch.jit.trace(model, X) if how == "traced" else torch.jit.script(model)
    export_onnx(given, (X,), tmp_path / "model.onnx", dynamo=False)
    torch.testing.assert_close(run(tmp_path / "model.onnx", -X), model(-X))


@with_torchscript
def test_a_branch_that_the_example_does_not_take_is_not_trusted(tmp_path):
    def fn(x, i):
        if x.sum() < 0:
            x = x.index_add(0, i, x)
        return x

    with pytest.raises(KitError, match="index_add in a branch"):
        export_onnx(torch.jit.script(fn), (X, AT), tmp_path / "model.onnx", dynamo=False)


def test_the_dynamo_exporter_gives_its_own_error(tmp_path):
    fn = program(HIDES + "return x.index_add(0, i, x)", x=X, i=AT).fn
    with pytest.raises(torch.onnx.OnnxExporterError, match=r"torch\.export"):
        export_onnx(fn, (X, AT), tmp_path / "model.onnx", verbose=False)
    assert list(tmp_path.iterdir()) == []


def test_an_old_opset_is_refused_for_a_scatter_that_no_pass_changes(tmp_path):
    fn = program("return x[0].scatter_add(0, i % 2, x[1])", x=X, i=AT).fn
    with pytest.raises(KitError, match="opset_version=16"):
        export_onnx(fn, (X, AT), tmp_path / "model.onnx", dynamo=False, opset_version=13)
