"""The positions at which a vector is added, on a CPU with threads.

Inductor takes for granted that the position of an atomic add differs from lane to lane, and fails
to compile where it does not, as in `zeros(1).index_add(0, i, x)` or the gradient of a read by an
expanded index. The same position in every lane is the same sum.

A transposed source is added in square tiles, and there Inductor counts a row's place in its tile
twice (pytorch/pytorch#191837). So the rows land in wrong places, some of them outside the tensor.
"""

from typing import Any

from kitlib.internals import scheduler
from kitlib.passes.core.rewrite import Rewrite, report


def broadcast_atomic_index(nodes: list[Any]) -> list[Any]:
    """Give each lane of a vector that threads add its right position. Returns `nodes`."""

    def fixed_in(buffer: str, change: str) -> None:
        report([Rewrite("broadcast_atomic_index", buffer, change)])

    scheduler.fix_atomic_positions(nodes, fixed_in)
    return nodes
