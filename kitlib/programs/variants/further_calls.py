"""Make up further calls from the one given.

Those that a compiled function may serve without compiling again come first, since a missing guard
shows only while the first graph is the one in use.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from kitlib.internals.tensors import keystr, tree_flatten_with_path, tree_map, tree_unflatten
from kitlib.programs.calls import AGAIN, Call, Variation, whole_buffer
from kitlib.programs.outcomes import Outcome, observe
from kitlib.programs.snapshots import is_dense
from kitlib.programs.variants import modes
from kitlib.programs.variants.tensor_changes import (
    LAYOUTS,
    PAST_A_VECTOR,
    dtype_name,
    equal_axes,
    in_layout,
    usual_dtype,
)

_REPEATS = 3  # a guard that is missing may show only once the first graph is used again
_MOST_PAIRS = 6  # of arguments that are made to overlap
_MOST_NUMBERS = 4  # of Python numbers that are varied one at a time
_MOST_ELEMENTS = 1 << 22  # that an argument may grow to

Changes = dict[int, Any]  # new values, by position among the flattened arguments
Axes = list[tuple[int, int]]  # the position of a tensor, and one of its dimensions


def with_repeats(call: Call, eager: Outcome) -> Call:
    """A lone call, made several times. That costs no compile unless it changes some state."""
    if call.given is not None or call.made_up or not _may_repeat(call, eager):
        return call
    return replace(call, made_up=(Variation(AGAIN, call.args, call.kwargs),) * _REPEATS)


def with_made_up_calls(call: Call) -> Call:
    """The call, then each variation that eager accepts, all with their strides compared."""
    maker = _Maker(call)
    kinds = [maker.repeats, maker.values, maker.offsets, maker.overlaps, maker.numbers]
    kinds += [maker.layouts, maker.sizes]
    if not _may_repeat(call, maker.first):
        kinds = []
    elif _is_on_cuda(call):
        kinds = [maker.repeats, maker.offsets, maker.layouts]  # these keep the user's own values
    proposals = itertools.chain.from_iterable(kind() for kind in kinds)
    made = [maker.variation(name, changes) for name, changes in proposals if maker.accepts(changes)]
    # Eager's own kernels disagree on the sign of a zero, so it counts only if it was asked about.
    signs = any(((x == 0) & x.float().signbit()).any() for x in maker.floats.values())
    return replace(call, made_up=tuple(made), strides=True, signs=call.signs or signs)


def plainer_calls(call: Call) -> Iterator[tuple[str, str, Call]]:
    """The same call with static sizes, and with an unusual dtype replaced.

    Each comes after two phrases: what the given call has, and what this one has in its place.
    """
    if call.options.get("dynamic") or (call.given and "dynamic" not in call.options):
        static = replace(call, options={**call.options, **modes.OPTIONS[modes.STATIC]})
        yield "symbolic sizes", "static ones", static
    unusual = [x.dtype for x in call.arguments().values() if x.dtype != usual_dtype(x.dtype)]
    if unusual and not call.given:
        old, new = unusual[0], usual_dtype(unusual[0])
        args = tree_map(
            lambda x: x.to(new) if torch.is_tensor(x) and x.dtype == old else x, call.args
        )
        yield dtype_name(old), dtype_name(new), replace(call, args=args)


def _is_on_cuda(call: Call) -> bool:
    """There a bad index or probability fails an assertion that ends CUDA for the whole process."""
    return any(tensor.is_cuda for tensor in call.inputs().values())


def _may_repeat(call: Call, eager: Outcome) -> bool:
    """A call that changes its state may be refused the next time, as when a cache is full."""
    return not (_is_on_cuda(call) and (eager.after or eager.state))


class _Maker:
    def __init__(self, call: Call) -> None:
        self._call = call
        named, self._structure = tree_flatten_with_path((call.args, call.kwargs))
        self._leaves = [leaf for _, leaf in named]
        roots = {"[0]": "args", "[1]": "kwargs"}
        self._names = [roots[str(path[0])] + keystr(path[1:]) for path, _ in named]
        self.tensors = {
            position: leaf.detach()
            for position, leaf in enumerate(self._leaves)
            if type(leaf) in (torch.Tensor, torch.nn.Parameter) and is_dense(leaf) and leaf.numel()
            if not leaf.is_quantized and not leaf.is_meta
        }
        self.floats = {at: x for at, x in self.tensors.items() if x.is_floating_point()}
        self.first = self._run({})
        self._was_finite = _is_finite(self.first)

    def variation(self, name: str, changes: Changes) -> Variation:
        """Tensors of its own, since an earlier call may have written to the user's."""
        unchanged = {at: x for at, x in self.tensors.items() if at not in changes}
        leaves = list(self._leaves)
        for at, value in (_copied(unchanged) | changes).items():
            if torch.is_tensor(value):
                value.requires_grad_(leaves[at].requires_grad)
                value = value if leaves[at].is_leaf else value.clone()
            leaves[at] = value
        return Variation(name, *tree_unflatten(leaves, self._structure))

    def accepts(self, changes: Changes) -> bool:
        """What becomes of a NaN is often undefined, so a call that makes the first is dropped."""
        outcome = self._run(changes)
        return not outcome.raised and (_is_finite(outcome) or not self._was_finite)

    def _run(self, changes: Changes) -> Outcome:
        made = self.variation("", changes)
        try:
            with torch.compiler.set_stance("force_eager"):
                return observe(self._call.alone(made.args, made.kwargs))
        except Exception as error:
            return Outcome(raised=str(error))

    def repeats(self) -> Iterator[tuple[str, Changes]]:
        yield from [(AGAIN, {})] * _REPEATS

    def values(self) -> Iterator[tuple[str, Changes]]:
        if self.floats:
            for factor, name in ((0.75, "other values"), (-1, "values of the other sign")):
                yield name, {at: _rolled(x, factor) for at, x in self.floats.items()}

    def offsets(self) -> Iterator[tuple[str, Changes]]:
        if self.tensors:
            moved = {at: _placed(x, offset=3) for at, x in self.tensors.items()}
            yield "tensors that start part of the way into their memory", moved

    def overlaps(self) -> Iterator[tuple[str, Changes]]:
        # Overlapping indices could repeat, and a write through a repeated index is undefined.
        pairs = [
            (first, second, a, b)
            for (first, a), (second, b) in itertools.combinations(
                (self.floats or self.tensors).items(), 2
            )
            if a.dtype == b.dtype
        ]
        for first, second, a, b in pairs[:_MOST_PAIRS]:
            names = f"{self._names[first]} and {self._names[second]}"
            start = a.numel() - (min(a.numel(), b.numel()) + 1) // 2
            memory = torch.cat([a.flatten()[:start], b.flatten(), a.flatten()[start + b.numel() :]])
            views = memory[: a.numel()].view(a.shape), memory[start:][: b.numel()].view(b.shape)
            yield f"{names} overlapping", {first: views[0].detach(), second: views[1].detach()}
            if a.shape == b.shape:
                yield f"{names} the same tensor", dict.fromkeys((first, second), a.clone())

    def numbers(self) -> Iterator[tuple[str, Changes]]:
        """Several of each: the second makes a number symbolic, and later ones reuse that graph."""
        found = [(at, x) for at, x in enumerate(self._leaves) if type(x) in (bool, int, float)]
        for at, number in found[:_MOST_NUMBERS]:
            if isinstance(number, bool):
                others: list[Any] = [not number]
            elif isinstance(number, int):
                others = [number + 1, number + 2, number - 1, -number - 1]
            else:
                others = [float(f"{(number or 1) * by:.6g}") for by in (0.75, 0.375, 1.625)]
                if number != 1:
                    others.append(1.0)  # a compiler may drop the operation altogether
            for other in others:
                yield f"{self._names[at]} = {other}", {at: other}
        if rest := found[_MOST_NUMBERS:]:
            for by in (0.75, 0.375):
                yield "other floats", {at: x * by for at, x in rest if isinstance(x, float)}

    def layouts(self) -> Iterator[tuple[str, Changes]]:
        for layout in LAYOUTS:
            moved = {at: in_layout(x, layout) for at, x in self.tensors.items()}
            if changes := {at: x for at, x in moved.items() if x is not None}:
                yield layout, changes

    def sizes(self) -> Iterator[tuple[str, Changes]]:
        free = list(self._free_axes())
        plans: list[tuple[list[tuple[Axes, int]], Callable[[int, int], int]]] = [
            (free[:1], lambda size, unit: size + unit),
            (free, lambda size, unit: size + unit),
            (free, lambda size, unit: size + unit * (PAST_A_VECTOR if unit == 1 else 2)),
            (free[:1], lambda size, unit: 1),
        ]
        seen = [[list(x.shape) for x in self.tensors.values()]]
        for groups, resize in plans:
            if changes := self._resized(groups, resize):
                shapes = [list(changes.get(at, x).shape) for at, x in self.tensors.items()]
                if shapes not in seen:
                    seen.append(shapes)
                    yield f"sizes {', '.join(map(str, shapes))}", changes

    def _free_axes(self) -> Iterator[tuple[Axes, int]]:
        """Groups of axes that eager lets grow together, and the step in which they can."""
        for size, groups in equal_axes({at: x.shape for at, x in self.tensors.items()}):
            for group, unit in itertools.product(groups, dict.fromkeys((1, size))):
                changes = self._resized([(group, unit)], int.__add__)
                if changes and self.accepts(changes):
                    yield group, unit
                    break

    def _resized(
        self, groups: list[tuple[Axes, int]], resize: Callable[[int, int], int]
    ) -> Changes:
        shapes: dict[int, list[int]] = {}
        for axes, unit in groups:
            for at, dim in axes:
                shape = shapes.setdefault(at, list(self.tensors[at].shape))
                shape[dim] = resize(shape[dim], unit)
        if any(torch.Size(shape).numel() > _MOST_ELEMENTS for shape in shapes.values()):
            return {}
        return {at: _refilled(self.tensors[at], shape) for at, shape in shapes.items()}


def _is_finite(outcome: Outcome) -> bool:
    values = [*outcome.outputs.values(), *outcome.after.values()]
    floats = [x for x in values if torch.is_tensor(x) and x.is_floating_point()]
    return all(x.double().isfinite().all() for x in floats)


def _copied(tensors: dict[int, torch.Tensor]) -> Changes:
    """With their strides, and the memory that they share."""
    groups: dict[Any, dict[int, torch.Tensor]] = {}
    for at, tensor in tensors.items():
        groups.setdefault((tensor.untyped_storage().data_ptr(), tensor.dtype), {})[at] = tensor
    copies = {}
    for views in groups.values():
        memory = whole_buffer(list(views.values())).clone()
        for at, x in views.items():
            copies[at] = memory.as_strided(x.shape, x.stride(), x.storage_offset()).detach()
    return copies


def _rolled(tensor: torch.Tensor, factor: float) -> torch.Tensor:
    return torch.empty_like(tensor).copy_(tensor.cpu().double().roll(1) * factor)


def _placed(tensor: torch.Tensor, offset: int) -> torch.Tensor:
    strides = torch.empty_like(tensor).stride()
    memory = tensor.new_zeros(offset + tensor.numel())
    return memory.as_strided(tensor.shape, strides, offset).copy_(tensor).detach()


def _refilled(tensor: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """Values in the same range, with no new ties: which of two equals wins is often undefined."""
    old, count = tensor.flatten().cpu(), torch.Size(shape).numel()
    new = old.repeat(-(-count // len(old)))[:count].clone()
    extra = new[len(old) :]
    if tensor.is_floating_point():
        generator = torch.Generator().manual_seed(count)
        others = old.double()[torch.randint(len(old), extra.shape, generator=generator)]
        share = torch.rand(extra.shape, generator=generator, dtype=torch.float64)
        mixed = torch.lerp(extra.double() * (1 - share / 16), others, share / 2)
        extra.copy_(mixed.where(mixed.isfinite(), extra.double()))
    elif tensor.dtype in (torch.int32, torch.int64) and len(old.unique()) == len(old):
        unused = torch.arange(count)
        extra.copy_(unused[~torch.isin(unused, old)][: len(extra)])
    return new.reshape(shape).to(tensor.device).detach()
