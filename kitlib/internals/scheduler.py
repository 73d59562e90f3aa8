"""Inductor's graph of loops, and the generator that writes them as C++. Each lives for one compile.

Run on torch 2.11, 2.13 and 2.16.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch


def overtaking_writes(nodes: list[Any]) -> Iterator[tuple[str, str]]:
    """Each write that could be fused with an earlier loop that reads its buffer in another order.

    Gives the names of the write and of that loop's result.
    """
    from torch._inductor.dependencies import WeakDep
    from torch._inductor.virtualized import V

    for writer in nodes:
        for after in writer.unmet_dependencies:
            if not isinstance(after, WeakDep) or after.mutating_buf in V.graph.no_fuse_buffer_names:
                continue
            if _would_overtake(writer, after):
                yield after.mutating_buf, after.name


def _would_overtake(writer: Any, after: Any) -> bool:
    from torch._inductor.dependencies import MemoryDep

    first_name = writer.scheduler.mutation_real_name
    buffer = first_name.get(after.mutating_buf)
    reader = getattr(writer.scheduler.name_to_buf.get(after.name), "defining_op", None)
    if buffer is None or reader is None:
        return False
    return any(
        not (isinstance(read, MemoryDep) and (read.index, read.size) == (write.index, write.size))
        for write in writer.read_writes.writes
        # A scatter by computed positions is never fused.
        if write.name == after.mutating_buf
        and isinstance(write, MemoryDep)
        and not write.is_indirect()
        for read in reader.read_writes.reads
        if first_name.get(read.name) == buffer
    )


def forbid_fusion(buffer: str) -> None:
    from torch._inductor.virtualized import V

    V.graph.no_fuse_buffer_names.add(buffer)


def edit_cpp(nodes: list[Any], edit: Callable[[str], str], edited: Callable[[str], None]) -> None:
    """Pass the source of each C++ kernel through `edit`, and name to `edited` each that changed."""
    if not (generator := _cpp_generator(nodes)):
        return
    stock = generator.define_kernel

    def define_kernel(source: str, *args: Any, **kwargs: Any) -> Any:
        name = stock(new := edit(source), *args, **kwargs)
        if new != source:
            edited(name)
        return name

    generator.define_kernel = define_kernel


def fix_atomic_positions(nodes: list[Any], fixed_in: Callable[[str, str], None]) -> None:
    """Give each lane of an atomic add the position that the loop asked for.

    `fixed_in` is told the buffer of each add that needed it, and the change.
    """
    if not (generator := _cpp_generator(nodes)):
        return
    from torch._inductor.ops_handler import WrapperHandler
    from torch._inductor.virtualized import V

    class PositionForEachLane(WrapperHandler):
        def __init__(self, buffer: str, index: Any) -> None:
            super().__init__(V.get_ops_handler())
            self.buffer, self.index = buffer, index

        def index_expr(self, expr: Any, dtype: torch.dtype) -> Any:
            # In a tile, `expr` has the row's offset already, and `index_expr` adds it too.
            if expr != V.kernel.rename_indexing(self.index):
                fixed_in(self.buffer, "the row of a tile is counted once")
            position = self._inner.index_expr(self.index, dtype)
            if position.is_vec:
                return position
            fixed_in(self.buffer, "all lanes add at one position")
            return V.kernel.broadcast(position)

    def fixed(kernel: Any) -> type:
        class Kernel(kernel):
            def store(self, name: str, index: Any, value: Any, mode: str | None = None) -> Any:
                is_atomic = mode == "atomic_add"
                handler = PositionForEachLane(name, index) if is_atomic else V.get_ops_handler()
                with V.set_ops_handler(handler):
                    return super().store(name, index, value, mode)

        return Kernel

    stock: Any = generator.kernel_proxy_cls

    class Proxy(stock):
        vec_kernel_cls = fixed(stock.vec_kernel_cls)
        tile2d_kernel_cls = fixed(stock.tile2d_kernel_cls)

    generator.kernel_proxy_cls = Proxy


def _cpp_generator(nodes: list[Any]) -> Any:
    """None if no loop runs on a CPU, or if those loops are written in another language."""
    from torch._inductor.codegen.cpp import CppScheduling

    cpu = torch.device("cpu")
    if not any(node.get_device() == cpu for node in nodes):
        return None
    generator = nodes[0].scheduler.get_backend(cpu)
    return generator if isinstance(generator, CppScheduling) else None
