import torch
from torch.export import export


class Cache(torch.nn.Module):
    def forward(self, cache, pos, new):
        cache = cache.clone()
        cache[:, pos : pos + 3] = new
        return cache


args = (torch.zeros(2, 9), torch.tensor(4), torch.randn(2, 3))
print(Cache()(*args))
ep = export(Cache(), args)
print(ep.module()(*args))
