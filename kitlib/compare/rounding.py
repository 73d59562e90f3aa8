"""Tell rounding from a wrong value, by how far eager itself is from a float64 run."""

from dataclasses import dataclass

import torch

from kitlib.programs.blocks import in_blocks

MARGIN = 4  # a route may round this many times worse than eager does
FEWEST_SAMPLES = 5  # with fewer, the usual spacing could be that of a jump
ABSOLUTE = 1e-5  # as in torch.testing.assert_close, for data of ordinary size
_BEYOND_FLOAT64 = 1e-11  # a relative error that arithmetic in float64 seldom makes
_RELATIVE = {
    torch.float64: 1e-7,
    torch.complex128: 1e-7,
    # Looser than assert_close: a compiled sum adds in another order, and loses more digits.
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
}


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0.0
    atol: float = 0.0
    flips: int = 0  # how many integers or bools may differ, as an argmax does at a near tie


def rounding_error(eager: torch.Tensor, exact: torch.Tensor) -> float:
    """Eager's worst error beyond its last digit. For integers, how many elements it changes."""
    if not _is_inexact(eager):
        return float((eager != exact).count_nonzero())
    return max(_worst_error(*blocks) for blocks in in_blocks(eager, exact))


def _worst_error(eager: torch.Tensor, exact: torch.Tensor) -> float:
    # Leaving out the last digit keeps one huge value, such as a mask's -1e9, from hiding the rest.
    error = (_wide(eager) - _wide(exact)).abs() - torch.finfo(eager.dtype).eps * _wide(exact).abs()
    counts = error.isfinite() & _wide(exact.to(eager.dtype)).isfinite()
    return max(0.0, error.where(counts, 0.0).max().item()) if error.numel() else 0.0


def tolerance(
    expected: torch.Tensor, error: float, input_size: float, margin: int = MARGIN
) -> Tolerance:
    """`error` is eager's own `rounding_error`, of which a route may have `margin` times as much."""
    if not _is_inexact(expected):
        return Tolerance(flips=int(margin * error))
    size = typical_size(expected)
    rtol = _RELATIVE.get(expected.dtype) or max(4e-3, 2 * torch.finfo(expected.dtype).eps)
    if expected.dim() == 0 and error > _BEYOND_FLOAT64 * size:
        # A Python float that came from a narrower tensor, as `loss.item()` does.
        rtol = max(rtol, _RELATIVE[torch.float32])
    floor = min(ABSOLUTE, rtol) * min(1.0, max(input_size, size))
    return Tolerance(rtol, margin * error + floor)


def outside(actual: torch.Tensor, expected: torch.Tensor, allowed: Tolerance) -> torch.Tensor:
    """Which elements of `actual` are too far from `expected`."""
    if not _is_inexact(actual):
        return actual != expected
    close = torch.empty_like(actual, dtype=torch.bool)
    for got, want, target in in_blocks(actual, expected, close):
        got, want = _wide(got), _wide(want)
        target.copy_(torch.isclose(got, want, allowed.rtol, allowed.atol, equal_nan=True))
    return close.logical_not_()


def beyond_reach(
    actual: torch.Tensor, samples: torch.Tensor, allowed: Tolerance, limits: tuple[float, float]
) -> torch.Tensor:
    """Which elements lie outside what rounding made of them in `samples`, one run to a row.

    The samples' range is widened by their usual spacing, and not by a multiple of itself. So an
    element that jumps between two values, as under `floor`, is allowed those two and no more.
    """
    ordered = samples.sort(dim=0).values
    slack = allowed.atol + allowed.rtol * samples[0].abs()
    if len(samples) >= FEWEST_SAMPLES:
        slack = slack + len(samples) * ordered.diff(dim=0).median(dim=0).values
    low, high = (
        (ordered[0] - slack).clamp(min=limits[0]),
        (ordered[-1] + slack).clamp(max=limits[1]),
    )
    return ~((low <= actual) & (actual <= high))


def typical_size(tensor: torch.Tensor) -> float:
    has_values = tensor.layout == torch.strided and tensor.numel() and not tensor.is_meta
    if not (has_values and _is_inexact(tensor)):
        return 0.0
    sizes = (_wide(block).abs() for (block,) in in_blocks(tensor.detach().cpu()))
    return sum(size.nan_to_num(posinf=0).sum().item() for size in sizes) / tensor.numel()


def elements_at(tensor: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """In float64 or complex128. The positions count through the flattened tensor."""
    if tensor.element_size() == 1 or not tensor.is_floating_point():
        tensor = _wide(tensor)  # several of these types cannot be indexed as they are
    return _wide(tensor.flatten()[positions])


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)
