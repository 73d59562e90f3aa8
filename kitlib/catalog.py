"""The bugs, the challenges, and the routes by which a model can run, as plain data."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from kitlib.errors import KitError


class Label(StrEnum):
    """How close a reproduction is to what users of PyTorch really ran."""

    RELEASED = "released"
    REINTRODUCED = "reintroduced"
    REENACTED = "re-enacted"
    PLANTED = "planted"

    @property
    def meaning(self) -> str:
        return {
            Label.RELEASED: "unmodified PyTorch, of the release named",
            Label.REINTRODUCED: "real PyTorch with the upstream fix switched off",
            Label.REENACTED: "the kit's own code doing what PyTorch did",
            Label.PLANTED: "real PyTorch with a fault that the kit put there, which no release had",
        }[self]


@dataclass(frozen=True)
class Bug:
    name: str  # also its module in kitlib.bugs
    title: str
    notebook: str
    layer: str  # the part of PyTorch that it lived in
    pull_request: int
    releases: tuple[str, ...]  # those that its lesson runs
    operators: tuple[str, ...]  # the ATen operators that mark a failure as one of its family
    only_on_masks: bool = False  # they do so only when they are given a bool or uint8 tensor

    @property
    def url(self) -> str:
        return f"https://github.com/pytorch/pytorch/pull/{self.pull_request}"


BUGS = (
    Bug(
        name="split_cat",
        title="The misordered split + cat",
        notebook="01_split_cat",
        layer="graph passes",
        pull_request=99700,
        releases=(),
        operators=("cat", "split", "split_with_sizes", "chunk", "unbind", "stack"),
    ),
    Bug(
        name="index_put_int32",
        title="The int index in index_put",
        notebook="02_index_put_int32",
        layer="kernels",
        pull_request=59254,
        releases=("1.9.0", "1.13.1", "2.0.0"),
        operators=("index_put", "index_add", "index_copy", "scatter", "scatter_add"),
    ),
    Bug(
        name="mask_load",
        title="Loading a mask value",
        notebook="03_mask_load",
        layer="code generation",
        pull_request=91755,
        releases=("2.0.0",),
        operators=("where", "masked_fill", "any", "all", "min", "max", "amin", "amax"),
        only_on_masks=True,
    ),
    Bug(
        name="onnx_bool_index",
        title="The ONNX bool index",
        notebook="04_onnx_bool_index",
        layer="export",
        pull_request=45584,
        releases=("1.7.1", "1.8.0"),
        operators=("index_put", "masked_scatter"),
    ),
    Bug(
        name="clamp_structured",
        title="clamp becomes structured",
        notebook="05_clamp_structured",
        layer="kernels",
        pull_request=77149,
        releases=("1.11.0", "1.12.0"),
        operators=("clamp", "clamp_min", "clamp_max", "clip"),
    ),
)


@dataclass(frozen=True)
class Challenge:
    """A bug that is alive in today's PyTorch, for a learner to fix in a working copy."""

    name: str  # also that of its files in data/challenges
    bug: str  # the name of the bug whose lesson leads to it
    title: str
    scope: str  # what a patch must fix


CHALLENGES = (
    Challenge(
        name="split_cat",
        bug="split_cat",
        title="The result of an in-order split + cat aliases the input",
        scope="Inductor, for any pieces that are joined in their order along the dim of the split.",
    ),
    Challenge(
        name="index_put",
        bug="index_put_int32",
        title="Repeated computed indices apply an update twice",
        scope="Inductor, for any update `x[i] = f(x[i])` whose indices the program computes.",
    ),
    Challenge(
        name="mask",
        bug="mask_load",
        title="any() of a uint8 tensor comes back as bool",
        scope="Inductor, for any dims and `keepdim`. Other dtypes must stay as they are.",
    ),
    Challenge(
        name="onnx",
        bug="onnx_bool_index",
        title="accumulate=True with a mask overwrites in the exported model",
        scope=(
            "The exporter with `dynamo=False`, for a mask of the tensor's own shape, with either a "
            "0-dim value or one value for each True."
        ),
    ),
    Challenge(
        name="clamp",
        bug="clamp_structured",
        title="clamp_ on meta tensors accepts bounds that would grow its input",
        scope="`clamp_` only, with either bound or both. It must refuse shapes as the CPU does.",
    ),
)


@dataclass(frozen=True)
class Rung:
    """A backend of torch.compile that runs one stage more than the backend below it."""

    backend: str
    stage: str  # the one that it adds
    logs: str  # the value of TORCH_LOGS that shows what that stage made


# By the name of each one's route, from the shortest to the longest.
LADDER = {
    "dynamo": Rung("eager", "Dynamo", "graph_code,guards"),
    "aot_eager": Rung("aot_eager", "AOTAutograd", "aot_graphs"),
    "aot_eager_decomp_partition": Rung(
        "aot_eager_decomp_partition", "decompositions", "aot_graphs"
    ),
    "inductor": Rung("inductor", "Inductor", "post_grad_graphs,output_code"),
}


def route_below(route: str) -> str | None:
    """The next shorter route of the ladder. The lowest has none, nor has a route that is off it."""
    return dict(zip(list(LADDER)[1:], LADDER, strict=False)).get(route)


def first_wrong_route(route: str, shows_the_failure: Callable[[str], bool]) -> str:
    """Go down the ladder from a route that fails, for as long as the failure stays.

    Most faults are Inductor's, and one compile then settles it.
    """
    while (shorter := route_below(route)) and shows_the_failure(shorter):
        route = shorter
    return route


@dataclass(frozen=True)
class RouteSpec:
    title: str  # as a bug report names it
    since: tuple[int, int] | None  # the first release that has it; None if it needs the kit
    backend: str | None = None  # of torch.compile
    dynamo: bool | None = None  # of torch.onnx.export


def _compiled_by(backend: str) -> RouteSpec:
    call = "torch.compile" if backend == "inductor" else f'torch.compile(backend="{backend}")'
    return RouteSpec(f"`{call}`", (2, 0), backend=backend)


ROUTES = {
    "eager": RouteSpec("Eager", (0, 0)),
    **{name: _compiled_by(rung.backend) for name, rung in LADDER.items()},
    "export": RouteSpec("`torch.export.export`", (2, 3)),
    "onnx-torchscript": RouteSpec("`torch.onnx.export(dynamo=False)`", (0, 0), dynamo=False),
    "onnx-dynamo": RouteSpec("`torch.onnx.export(dynamo=True)`", (2, 5), dynamo=True),
    "kitlib": RouteSpec('`torch.compile(backend="kitlib")`', None, backend="kitlib"),
    "kitlib-onnx": RouteSpec("`kitlib.passes.export_onnx`", None, dynamo=True),
}
RELEASED_ROUTES = {name: route.since for name, route in ROUTES.items() if route.since}


def find(name: str) -> Bug:
    """The bug with this name, notebook name or lesson number."""
    for bug in BUGS:
        number = bug.notebook.partition("_")[0]
        if name in (bug.name, bug.notebook, number, number.lstrip("0")):
            return bug
    raise KitError(f"No bug is called {name!r}. Choose from: {', '.join(b.name for b in BUGS)}.")
