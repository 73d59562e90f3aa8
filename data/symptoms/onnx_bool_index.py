"""This model exports with no error, and ONNX Runtime will not load the file."""

import sys
import warnings
from pathlib import Path

import onnxruntime
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph


class FillGaps(torch.nn.Module):
    def forward(self, readings, spares):
        filled = readings.clone()
        filled[readings < 0] = spares.abs()
        return filled.cumsum(0)


inputs = {"readings": torch.tensor([1.0, -1, 3, -1]), "spares": torch.tensor([7.0, -8])}
file = Path(__file__).with_name("model.onnx")
warnings.simplefilter("ignore")  # that this is the older of the two exporters
torch.onnx.export(FillGaps(), tuple(inputs.values()), file, input_names=list(inputs), dynamo=False)

eager = FillGaps()(**inputs).tolist()
print("eager:   ", eager)
try:
    session = onnxruntime.InferenceSession(file.read_bytes())
except InvalidGraph as refusal:
    print("exported:", str(refusal).rpartition("Type Error: ")[2])
    sys.exit(1)
exported = session.run(None, {name: x.numpy() for name, x in inputs.items()})[0].tolist()
print("exported:", exported)
sys.exit(0 if exported == eager else 1)
