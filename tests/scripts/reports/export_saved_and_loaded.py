import io

import torch
from torch.export import Dim, export


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fc = torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2)

    def forward(self, x, *, scale=1.0):
        y = self.fc(self.norm(x)) * scale
        return torch.cond(y.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (y,))


m = Head().eval()
ep = export(m, (torch.randn(3, 4),), {"scale": 2.0}, dynamic_shapes={"x": {0: Dim("batch")}, "scale": None})
print(ep.module()(torch.randn(7, 4), scale=2.0).shape)
buffer = io.BytesIO()
torch.export.save(ep, buffer)
buffer.seek(0)
x = torch.randn(5, 4)
torch.testing.assert_close(torch.export.load(buffer).module()(x, scale=2.0), m(x, scale=2.0))
