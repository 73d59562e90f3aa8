import torch

@torch.library.custom_op("repro::shift", mutates_args=("dst",))
def shift(src: torch.Tensor, dst: torch.Tensor) -> None:
    for i in range(1, len(src)):
        dst[i] = src[i - 1]

def f(q):
    old = q.clone()
    shift(old, q)
    return q + 1

make = lambda: torch.tensor([3.0, 1.0, 4.0, 1.5, 9.0, 2.0])
expected = f(make())
try:
    torch.testing.assert_close(torch.compile(f)(make()), expected)
    print("PASS")
except AssertionError as e:
    print("FAIL", e)
