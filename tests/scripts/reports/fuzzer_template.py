import os
os.environ["TORCHDYNAMO_VERBOSE"] = "1"
import torch
import torch.nn as nn
from torch._inductor import config

config.fallback_random = True
torch.set_grad_enabled(False)


class Model(nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, x):
        x = x.min()
        return x


model = Model()
inputs = [(torch.arange(18) % 7 + 2).to(torch.uint8)]


def run_test(model, inputs, backend):
    torch.manual_seed(0)
    if backend != "eager":
        model = torch.compile(model, backend=backend)
    try:
        output = model(*inputs)
        print(f"succeed on {backend}: {output}")
    except Exception as e:
        print(e)


run_test(model, inputs, "eager")
run_test(model, inputs, "inductor")
