"""distilgpt2 and ResNet-18, with their real weights."""

import onnxruntime
import pytest
import torch

from kitlib.bench.models import distilgpt2, resnet18
from kitlib.passes import export_onnx

pytestmark = pytest.mark.models


@pytest.fixture(scope="module", params=[distilgpt2, resnet18])
def example(request):
    return request.param(batch=2)


def assert_same_logits(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-3)


@torch.no_grad()
def test_compiled(example):
    model, inputs = example
    assert_same_logits(
        torch.compile(model, backend="kitlib", fullgraph=True)(*inputs), model(*inputs)
    )


@pytest.mark.filterwarnings("error:kitlib's passes cannot see")
@pytest.mark.parametrize("dynamo", [True, False])
@torch.no_grad()
def test_exported(example, dynamo, tmp_path):
    model, (x,) = example
    path = tmp_path / "model.onnx"
    export_onnx(
        model, (x,), path, dynamo=dynamo, input_names=["x"], dynamic_axes={"x": {0: "batch"}}
    )
    other = torch.cat([x, x[:1].flip(-1)])
    (got,) = onnxruntime.InferenceSession(path).run(None, {"x": other.numpy()})
    assert_same_logits(torch.from_numpy(got), model(other))
