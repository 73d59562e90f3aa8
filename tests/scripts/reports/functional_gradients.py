import numpy as np
import torch
from torch.func import grad, vmap


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return g * (s + x * s * (1 - s))


def energy(w, x):
    return (x @ w).sin().sum()


w = torch.from_numpy(np.random.default_rng(0).normal(size=(3, 2)))
xs = torch.randn(5, 3, dtype=torch.float64)
per_sample = torch.compile(vmap(grad(energy), in_dims=(None, 0)), backend="aot_eager")
print(per_sample(w, xs).shape)

layer = torch.compile(lambda x: Swish.apply(x).pow(2), backend="aot_eager")
x = xs.clone().requires_grad_()
(g,) = torch.autograd.grad(layer(x).sum(), x)
print(g.norm())
