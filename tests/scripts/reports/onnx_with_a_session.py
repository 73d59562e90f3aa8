import tempfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
import torch


class Requantize(torch.nn.Module):
    def forward(self, acc, shift):
        acc = acc + 1
        scaled = acc >> shift
        return {"q": scaled.clamp(-128, 127)}


acc, shift = torch.tensor([-8, -2, 5, 12]), torch.tensor([1, 2, 1, 2])
with tempfile.TemporaryDirectory() as d:
    path = Path(d) / "m.onnx"
    torch.onnx.export(
        Requantize(), (acc, shift), str(path), dynamo=False, opset_version=17,
        input_names=["acc", "shift"], output_names=["q"],
        dynamic_axes={"acc": {0: "n"}, "shift": {0: "n"}},
    )
    sess = ort.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    (got,) = sess.run(None, {"acc": acc.numpy(), "shift": shift.numpy()})
np.testing.assert_array_equal(got, Requantize()(acc, shift)["q"].numpy())
