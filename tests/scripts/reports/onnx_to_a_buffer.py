import io

import numpy as np
import onnxruntime as ort
import torch


class Fill(torch.nn.Module):
    def forward(self, x, rows):
        y = x.clone()
        y[rows] = torch.tensor(7.0)
        return y


x, rows = torch.zeros(3, 3), torch.tensor([True, False, False])
buf = io.BytesIO()
torch.onnx.export(Fill(), (x, rows), buf, input_names=["x", "rows"], opset_version=17, dynamo=False)
(out,) = ort.InferenceSession(buf.getvalue()).run(None, {"x": x.numpy(), "rows": rows.numpy()})
np.testing.assert_allclose(out, Fill()(x, rows).numpy())
