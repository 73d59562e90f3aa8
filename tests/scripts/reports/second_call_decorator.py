import sys
import torch

@torch.compile(backend="eager")
def padded(x):
    y = x * 2
    return y + round(len(x), -1)

def main():
    bad = False
    for n in (12, 17):
        got = padded(torch.zeros(n))[0].item()
        print(n, got, round(n, -1))
        bad |= got != round(n, -1)
    sys.exit(1 if bad else 0)

if __name__ == "__main__":
    main()
