import torch
import torch.nn.functional as F

x = torch.tensor([-6.0, -3.0, -1.5, 0.0, 1.5, 3.0, 6.0, 9.0])
compiled = torch.compile(F.hardswish, backend="aot_eager_decomp_partition")

print("x:", x.tolist())
print("eager:", F.hardswish(x).tolist())
print("compiled:", compiled(x).tolist())
torch.testing.assert_close(compiled(x), F.hardswish(x))
