import itertools
import unittest

import torch


class Laps:
    def __init__(self):
        self.begun = 0

    def __iter__(self):
        self.begun += 1
        return iter([self.begun, 10 * self.begun])


class TestCycle(unittest.TestCase):
    def test_cycle(self):
        def fn(x):
            laps = itertools.cycle(Laps())
            return x * next(laps) + next(laps)

        x = torch.arange(3.0)
        opt_fn = torch.compile(fn, backend="eager", fullgraph=True)
        self.assertTrue(torch.equal(fn(x), opt_fn(x)))


if __name__ == "__main__":
    unittest.main()
