"""A large tensor is judged a block at a time, with the same result as if it were judged whole."""

import pytest
import torch

from kitlib.compare import rounding
from kitlib.compare.differences import first_difference
from kitlib.internals.tensors import intercepting
from kitlib.programs import blocks
from kitlib.programs.noise import shaken

LAYOUTS = {
    "flat": lambda x: x,
    "short rows": lambda x: x.view(40, 3),
    "long rows": lambda x: x.view(1, 2, 60),
    "permuted": lambda x: x.view(4, 5, 6).permute(2, 0, 1),
    "expanded": lambda x: x[:20].expand(3, 20),
}


def judged(exact):
    expected = exact.float()
    actual = expected.clone()
    actual[..., -1] *= 1.5
    difference = first_difference(expected, actual)
    return {
        "wrong": difference.wrong.tolist(),
        "detail": difference.detail,
        "error": rounding.rounding_error(actual, exact),
        "size": round(rounding.typical_size(exact), 10),
        "shaken": shaken(expected, torch.Generator().manual_seed(0)).tolist(),
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_size_of_a_block_changes_no_result(layout, monkeypatch):
    exact = LAYOUTS[layout](torch.linspace(-1, 2, 120, dtype=torch.float64))
    whole = judged(exact)
    monkeypatch.setattr(blocks, "BLOCK", 7)
    assert judged(exact) == whole


def test_no_step_makes_a_float64_copy_of_a_large_tensor():
    expected = torch.ones(4, blocks.BLOCK)
    actual, sizes = expected.clone(), []
    actual[3, 5] = 2

    @intercepting
    def noting_sizes(operator, args, kwargs):
        result = operator(*args, **kwargs)
        if torch.is_tensor(result) and result.dtype == torch.float64:
            sizes.append(result.numel())
        return result

    difference = noting_sizes(first_difference)(expected, actual)
    assert difference.detail == "1 of 262,144 wrong; the worst, at [3, 5], is 2, expected 1"
    assert noting_sizes(rounding.rounding_error)(actual, expected) == pytest.approx(1)
    assert max(sizes) == blocks.BLOCK
