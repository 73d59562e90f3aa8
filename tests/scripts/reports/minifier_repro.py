import os
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import torch
from torch import tensor, device
import torch._dynamo.config
import torch._inductor.config
from torch._dynamo.testing import rand_strided

torch._dynamo.config.assume_static_by_default = True
torch._inductor.config.fallback_random = True


class Repro(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()

    def forward(self, arg0_1, arg1_1):
        mul = torch.ops.aten.mul.Tensor(arg1_1, 2);  arg1_1 = None
        permute = torch.ops.aten.permute.default(arg0_1, [1, 0]);  arg0_1 = None
        add = torch.ops.aten.add.Tensor(permute, 1);  permute = None
        argmax = torch.ops.aten.argmax.default(add);  add = None
        return (argmax, mul)


args = [((3, 4), (4, 1), torch.float32, "cpu"), ((5,), (1,), torch.float32, "cpu")]
args = [rand_strided(sh, st, dt, dev) for (sh, st, dt, dev) in args]
args[0][0, 2] = 50.0

if __name__ == "__main__":
    mod = Repro()
    with torch.no_grad():
        ref = mod(*args)
        res = torch.compile(mod)(*args)
    assert torch._dynamo.utils.same(ref, res), "Accuracy failed"
