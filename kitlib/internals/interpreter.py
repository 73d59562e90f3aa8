"""Hooks into Triton's interpreter, to see and steer each load and store of a kernel.

Run on torch 2.11, 2.13 and 2.16.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy


@contextlib.contextmanager
def watching(
    *,
    start: Callable[[int, int], int],
    allow: Callable[[str, int], bool],
    rubbish: Callable[[numpy.ndarray], numpy.ndarray],
) -> Iterator[None]:
    """Put these into each interpreted launch in the block.

    `start(turn, programs)` says which program runs next. `allow(verb, address)` is asked before
    each access, where the verb is "loads", "stores" or, for an atomic operation, "updates".
    `rubbish(like)` fills the masked lanes of a load that has no `other=`.
    """
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    load, store = InterpreterBuilder.create_masked_load, InterpreterBuilder.create_masked_store
    update, swap = InterpreterBuilder.create_atomic_rmw, InterpreterBuilder.create_atomic_cas

    def allowed(verb: str, pointers: Any, mask: Any) -> Any:
        addresses, active = numpy.broadcast_arrays(pointers.data, mask.data)
        active = active.astype(bool)
        for lane in map(tuple, numpy.argwhere(active)):
            active[lane] = allow(verb, int(addresses[lane]))
        return TensorHandle(active, mask.dtype)

    def watched_load(builder: Any, pointers: Any, mask: Any, other: Any, *rest: Any) -> Any:
        mask = allowed("loads", pointers, mask)
        loaded = load(builder, pointers, mask, other, *rest)
        if other is None:
            loaded.data = numpy.where(mask.data, loaded.data, rubbish(loaded.data))
        return loaded

    def watched_store(builder: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
        return store(builder, pointers, value, allowed("stores", pointers, mask), *rest)

    def watched_update(
        builder: Any, how: Any, pointers: Any, value: Any, mask: Any, *rest: Any
    ) -> Any:
        return update(builder, how, pointers, value, allowed("updates", pointers, mask), *rest)

    def watched_swap(builder: Any, pointers: Any, old: Any, *rest: Any) -> Any:
        # A compare-and-swap has no mask, so one stray lane stops the whole of it.
        verdicts = [allow("updates", int(address)) for address in pointers.data.flat]
        return swap(builder, pointers, old, *rest) if all(verdicts) else old

    def start_program(builder: Any, x: int, y: int, z: int) -> None:
        builder.grid_idx = (start(x, builder.grid_dim[0]), y, z)

    with mock.patch.multiple(
        InterpreterBuilder,
        create_masked_load=watched_load,
        create_masked_store=watched_store,
        create_atomic_rmw=watched_update,
        create_atomic_cas=watched_swap,
        set_grid_idx=start_program,
    ):
        yield
