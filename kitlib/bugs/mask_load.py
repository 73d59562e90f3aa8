"""Loading a mask value: Inductor's vectoriser loaded every byte as a mask, numbers included."""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import fx

from kitlib import kernels, passes, releases
from kitlib.bugs import lanes
from kitlib.bugs.reproduction import Reproduction, on_each_backend
from kitlib.catalog import Label
from kitlib.internals.lessons import editing_scalar_loops, graph_being_lowered
from kitlib.patch import Edit
from kitlib.process.timer import limited

A = [1, 4, 7, 3, 6, 2, 5, 1, 4, 7, 3, 6, 2, 5, 1, 4, 7, 3, 6]
B = [3] * len(A)
X = [float(i + 1) for i in range(len(A))]

# For the lesson's search: each vector of bytes goes through a mask as it is loaded.
MISTAKE = Edit(
    "torch/_inductor/codegen/cpp.py",
    "_get_vec_load_line",
    "return line",
    """
    if dtype == torch.uint8:
        lanes = f"{cpp_type},{num_vectors}"
        line = f"{self._get_mask_type(dtype)}::from<{lanes}>({line}).to<{lanes}>()"
    """,
)

ON_2_0_0 = f"""
import torch
from torch._inductor import config, metrics
from torch._inductor.codegen.cpp import CppVecKernelChecker
from torch._inductor.virtualized import V

config.cpp.simdlen = 256
CppVecKernelChecker.is_mask = lambda self, name, users: (
    V.graph.get_dtype(name) in (torch.bool, torch.uint8)
)
a, b = torch.tensor({A}).byte(), torch.tensor({B}).byte()
result = torch.compile(lambda a, b, x: torch.where(a > b, x, -x))(a, b, torch.tensor({X}))
assert metrics.generated_cpp_vec_kernel_count > 0, "Inductor did not vectorise"
print(result.tolist())
"""

KERNEL = """
void kernel(const uint8_t* a, const uint8_t* b, const float* x, float* out, int64_t n) {
  int64_t i = 0;
  for (; i + 8 <= n; i += 8)
    store(out + i, blend(greater(LOAD(a + i), LOAD(b + i)), load(x + i), -load(x + i)));
  for (; i < n; i++) out[i] = a[i] > b[i] ? x[i] : -x[i];
}
"""


@contextlib.contextmanager
def loading_masks(is_mask: Callable[[fx.Node], bool]) -> Iterator[None]:
    """Give today's Inductor a pass that loads bytes as 2.0.0 loaded a mask, where `is_mask` agrees.

    It stands in for 2.0.0's vectoriser, and has no scalar tail.
    """

    def load_masks(body: fx.Graph) -> None:
        _merge_repeats(body)
        loads = [
            load
            for load in body.find_nodes(op="call_method", target="load")
            if graph_being_lowered().get_dtype(load.args[1]) in (torch.bool, torch.uint8)
        ]
        for load in list(filter(limited(is_mask), loads)):  # every verdict before any edit
            _load_as_mask(load)

    # Scalar C++ lets a float stand where a byte stood. Today's vector types would not.
    with editing_scalar_loops(load_masks):
        yield


def length_of(load: fx.Node) -> int:
    """How many elements the tensor has that a load reads. It is known only during the pass."""
    return int(graph_being_lowered().get_numel(str(load.args[1])))


def _merge_repeats(body: fx.Graph) -> None:
    """A body loads a tensor anew for each use. Make that one node, with all the users."""
    first: dict[str, fx.Node] = {}
    for node in list(body.nodes):
        if node.target in ("get_index", "load", "to_dtype"):
            twin = first.setdefault(f"{node.target}{node.args}{node.kwargs}", node)
            if twin is not node:
                node.replace_all_uses_with(twin)
                body.erase_node(node)


def _load_as_mask(load: fx.Node) -> None:
    """Give the load's users a NaN for each byte that is not zero."""
    body, ops = load.graph, load.args[0]
    # In a vector, a cast to bool did nothing: its users got the same mask.
    casts = [user for user in load.users if user.target == "to_dtype" and torch.bool in user.args]
    uses = [(user, value) for value in (load, *casts) for user in value.users]
    with body.inserting_before(load.next):
        flag = body.call_method("to_dtype", (ops, load, torch.bool))
        lanes = [body.call_method("constant", (ops, v, torch.float32)) for v in (torch.nan, 0.0)]
        mask = body.call_method("where", (ops, flag, *lanes))
    for user, value in uses:
        user.replace_input_with(value, mask)


def pick(a: torch.Tensor, b: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return torch.where(a > b, x, -x)


def reproduce() -> Reproduction:
    a, b, x = torch.tensor(A).byte(), torch.tensor(B).byte(), torch.tensor(X)
    old = releases.replay_or_run("2.0.0", ON_2_0_0)
    a_node, *_ = passes.trace(pick, a, b, x).graph.nodes
    load = "load_as_mask" if passes.is_only_mask(a_node) else "load_as_number"
    return Reproduction(
        program="where(a > b, x, -x) on 19 elements, a and b uint8, under torch.compile",
        labels=(Label.REINTRODUCED,),
        origin=old.origin,
        expected=str(pick(a, b, x).tolist()),
        wrong=old.text,
        # NaN > NaN is false, so the two whole vectors take -x. The tail is right.
        documented=str((-x[:16]).tolist() + pick(a, b, x)[16:].tolist()),
        fixed={
            "the load that is_only_mask picks": str(
                lanes.run(KERNEL.replace("LOAD", load), a, b, x).tolist()
            ),
            **on_each_backend(kernels.where, a > b, x, -x),
        },
    )
