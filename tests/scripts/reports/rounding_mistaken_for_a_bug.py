import torch
import torch.nn as nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 4)).eval()
x = torch.randn(16, 64)
with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):
    a, b = net(x), torch.compile(net)(x)
print("max diff", (a - b).abs().max())
assert torch.equal(a, b), "compiled output is wrong!"
