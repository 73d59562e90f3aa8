"""Exercises of 01_split_cat."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx

from kitlib.bugs import split_cat
from kitlib.workshop.exercises.checks.examples import agrees_with
from kitlib.workshop.exercises.checks.toy_graphs import ToyGraph, check_guard
from kitlib.workshop.exercises.feedback import Wrong, require_same
from kitlib.workshop.exercises.kinds import FindIt, Predict, WriteTheFix, WriteTheTest
from kitlib.workshop.exercises.learner_code import asking, call

aten = torch.ops.aten
_RULE = "splitwithsizes_cat_replace"


class Rejoining(NamedTuple):
    sizes: list[int]
    order: tuple[int, ...]
    split_dim: int
    cat_dim: int
    # The split that each of the last pieces is taken from: "x", "y" for that of another tensor,
    # or "z" for a second split of x, with the sizes reversed. The earlier pieces come from "x".
    last_from: str

    @property
    def owners(self) -> str:
        return self.last_from.rjust(len(self.order), "x")

    @property
    def x(self) -> torch.Tensor:
        return torch.arange(sum(self.sizes)).unsqueeze(1 if self.split_dim == 0 else 0)

    @property
    def splits(self) -> dict[str, tuple[str, list[int]]]:
        """Each split's tensor and sizes."""
        every = {"x": ("x", self.sizes), "y": ("y", self.sizes), "z": ("x", self.sizes[::-1])}
        return {owner: every[owner] for owner in sorted(set(self.owners))}

    def __str__(self) -> str:
        pieces = ", ".join(f"{o}s[{i}]" for o, i in zip(self.owners, self.order, strict=True))
        lines = [f"{o}s = {t}.split({s}, {self.split_dim})" for o, (t, s) in self.splits.items()]
        return "\n".join(f"    {s}" for s in [*lines, f"torch.cat([{pieces}], {self.cat_dim})"])

    @property
    def must_fire(self) -> bool:
        in_order = self.order == tuple(range(len(self.sizes)))
        return in_order and self.split_dim == self.cat_dim and set(self.owners) == {"x"}

    def build(self, graph: ToyGraph) -> fx.Node:
        inputs = {"x": graph.input("x", self.x), "y": graph.input("y", self.x + 100)}
        splits = {
            owner: graph.call(aten.split_with_sizes.default, inputs[tensor], sizes, self.split_dim)
            for owner, (tensor, sizes) in self.splits.items()
        }
        pairs = zip(self.owners, self.order, strict=True)
        pieces = [graph.call(operator.getitem, splits[owner], i) for owner, i in pairs]
        return graph.call(aten.cat.default, pieces, self.cat_dim)

    def run(self, x: torch.Tensor) -> torch.Tensor:
        pieces = x.split(self.sizes, self.split_dim)
        return torch.cat([pieces[i] for i in self.order], self.cat_dim)

    def require_sound(self, expected: torch.Tensor) -> None:
        require_same(f"Your check let the rule replace this by x:\n{self}", expected, self.x)


def _programs() -> Iterator[Rejoining]:
    """Smallest first: every order of the pieces, then every pair of dims and mix of splits."""
    for sizes in ([1, 1], [2, 1], [1, 1, 1], [3, 2, 3], [1, 2, 3], [1, 2, 1, 1], [1] * 5, [2]):
        count = len(sizes)
        in_order = tuple(range(count))
        orders = [*itertools.permutations(in_order), in_order[:-1], in_order[1:], in_order * 2]
        for length in range(1, count + 2) if count < 4 else ():
            orders += itertools.product(in_order, repeat=length)
        for order in filter(None, dict.fromkeys(orders)):
            yield Rejoining(sizes, order, 1, 1, "x")
        for split_dim, cat_dim in itertools.product([1, 0, -1], repeat=2):
            if len(set(sizes)) == 1 or (split_dim == 0) == (cat_dim == 0):
                for order in dict.fromkeys([in_order, in_order[::-1]]):
                    yield Rejoining(sizes, order, split_dim, cat_dim, "x")
        for owners in map("".join, itertools.product("xyz", repeat=min(count, 4))):
            if "x" in owners and set(owners) != {"x"}:
                yield Rejoining(sizes, in_order, 1, 1, owners)


_FOR_INDUCTOR = [
    Rejoining([3, 2, 3], (1, 0, 2), 1, 1, "x"),
    Rejoining([3, 2, 3], (0, 1, 2), 1, 1, "x"),
    Rejoining([3, 2, 3], (0, 1), 1, 1, "x"),
    Rejoining([3, 2, 3], (1, 2), 1, 1, "x"),
    Rejoining([3, 2, 3], (0, 2, 1), -1, -1, "x"),
    Rejoining([3, 2, 3], (0, 1, 1), 1, 1, "x"),
    Rejoining([3, 2, 3], (0, 1, 2, 2), 1, 1, "x"),
    Rejoining([4, 4], (0, 1), -1, -1, "x"),
    Rejoining([4, 4], (0, 1), 2, 1, "x"),
    Rejoining([2, 2, 2, 2], (0, 2, 1, 3), 1, 1, "x"),
]


def check_in_inductor(extra_check: Callable[[Any], bool]) -> str:
    """All the programs go into one function, since each compile takes seconds."""

    def mixed(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.cat([x.split([4, 4], 1)[0], y.split([4, 4], 1)[1]], 1)

    def everything(xs: list[torch.Tensor], x: torch.Tensor, y: torch.Tensor) -> list[torch.Tensor]:
        return [*(p.run(each) for p, each in zip(_FOR_INDUCTOR, xs, strict=True)), mixed(x, y)]

    xs = [p.x if p.split_dim < 2 else p.x.unsqueeze(0) for p in _FOR_INDUCTOR]
    inputs = (xs, xs[0].clone(), xs[0] + 10)
    ask = partial(call, "Inductor called your check with a match.", extra_check)
    with asking(), split_cat.checked_by(ask):
        results = torch.compile(everything, fullgraph=True)(*inputs)
    titles = [*map(str, _FOR_INDUCTOR), str(Rejoining([4, 4], (0, 1), 1, 1, "y"))]
    for title, expected, result in zip(titles, everything(*inputs), results, strict=True):
        require_same(
            f"With your check, the real torch.compile got this wrong:\n{title}", expected, result
        )
    for program, x, result in zip(_FOR_INDUCTOR, xs, results, strict=False):
        if program.must_fire and result.data_ptr() != x.data_ptr():
            raise Wrong(
                f"Your check is safe, but keeps the rule from a true round trip:\n{program}"
            )
    return (
        f"With your check, the real torch.compile gets {len(results)} programs right, and its "
        "rule still removes the true round trips."
    )


def _compiled(
    drops: Callable[[list[int], list[int], bool], bool],
    x: torch.Tensor,
    sizes: Sequence[int],
    order: Sequence[int],
    split_dim: int = 0,
    cat_dim: int = 0,
    *,
    result: Callable[[torch.Tensor], torch.Tensor] = torch.clone,
) -> torch.Tensor:
    """split + cat, under a rule that drops it when `drops(order, every piece, same dim)`."""
    pieces = x.split(list(sizes), split_dim)
    if drops(list(order), list(range(len(sizes))), split_dim % x.ndim == cat_dim % x.ndim):
        return result(x)
    return torch.cat([pieces[i] for i in order], cat_dim)


def _sound(order: list[int], every: list[int], same_dim: bool) -> Any:
    return same_dim and order == every


def _unswap(y: torch.Tensor) -> torch.Tensor:
    return y[:, [2, 3, 4, 0, 1, 5, 6, 7]]


def _swapped() -> Iterator[tuple[torch.Tensor]]:
    yield (split_cat.swap(torch.arange(8).reshape(1, 8)),)
    yield (torch.tensor([[5.0, 1, 8, 2, 9, 4, 0, 3]]),)
    yield (torch.arange(24).reshape(3, 8),)


_ROUND_TRIP = WriteTheFix(
    number="1.2",
    answer="is_round_trip",
    checker=lambda guard: check_guard(guard, _programs(), "a true round trip"),
    hints=(
        "Three things must hold: about the pieces' source, the dims, and the order.",
        "piece.args[0] is a piece's split, and piece.args[1] its position. Collect the "
        "positions in a list, not a set. The split's sizes say how many there should be.",
        "Return True when every piece.args[0] is split, split_dim == cat_dim, and "
        "[piece.args[1] for piece in pieces] == list(range(len(sizes))).",
    ),
)

EXERCISES = (
    WriteTheFix(
        number="1.0",
        marked=False,
        answer="unswap",
        checker=agrees_with(_unswap, _swapped),
        hints=(
            "After the swap, the pieces lie in the order b, a, c.",
            "b has 2 elements and a has 3, so the sizes to split by are no longer [3, 2, 3].",
            "b, a, c = y.split([2, 3, 3], dim=1), and then return torch.cat([a, b, c], dim=1).",
        ),
    ),
    Predict(
        number="1.1",
        right="b",
        explanations={
            "a": "That is what the program means, and what eager returns. But work was left out.",
            "b": "The compiler left out both the split and the cat, and handed back x itself.",
            "c": "No error is possible: x has the result's shape and dtype, so nothing can notice.",
            "d": "Moving pieces around is work. The compiled program does less than that.",
        },
        hints=(
            "Think of a program that looks like swap, and that really does change nothing.",
            "Cutting x up and joining the pieces in their own order is such a program.",
            "A compiler that takes swap for that program does no work on x at all.",
        ),
    ),
    _ROUND_TRIP,
    WriteTheTest(
        number="1.3",
        answer="test_split_cat",
        fixed=partial(_compiled, _sound),
        faults={
            "ignores the order of the pieces (the original bug)": partial(
                _compiled, lambda order, every, same: same and sorted(order) == every
            ),
            "does not notice that the last pieces are left out": partial(
                _compiled, lambda order, every, same: same and order == every[: len(order)]
            ),
            "does not notice that the split and the cat use different dims": partial(
                _compiled, lambda order, every, same: order == every
            ),
            "returns x itself for a true round trip, where cat promises a copy": partial(
                _compiled, _sound, result=lambda x: x
            ),
        },
        hints=(
            "One input catches one fault. List each question that the check must ask.",
            "Try a swap, an order that stops early, and two different dims (use a square x and "
            "equal sizes). Fill x with distinct values, or a swap will not show.",
            "The last fault has the right values. For a true round trip, "
            "assert result.data_ptr() != x.data_ptr().",
        ),
    ),
    WriteTheFix(
        number="1.4",
        answer="extra_check",
        edition=2,
        checker=check_in_inductor,
        builds_on=_ROUND_TRIP,
        hints=(
            "You have written the condition already, in exercise 1.2. It takes the cat's node.",
            "The pattern ends in the cat, so the cat is the match's output node.",
            "Return is_round_trip(match.output_node()).",
        ),
    ),
    FindIt(
        number="1.5",
        right="is_valid_splitwithsizes_cat",
        wanted="The answer is the name of one function, and it stands in the rule's decorator.",
        around="extra_check inductor post_grad",
        evidence={
            "is_valid_splitwithsizes_cat": "That is the rule's extra_check. The pattern fits a "
            "cat in any order, so only this function can tell a swap from a round trip.",
            f"{_RULE} torch__inductor_fx_passes_post_grad_{_RULE}": "That is the rule that fired, "
            "so you are close. But its body only returns x, which has the right values for a true "
            "round trip. Another function, named in its decorator, said that it could fire here.",
            "extra_check": "That is the right argument of the decorator. Name the function that "
            "it is set to.",
            "register_lowering_pattern CallFunction ListOf KeywordArg Ignored": "That only "
            "describes the nodes to look for, and swap really has those nodes. Which function "
            "is asked next, once the pattern has been found?",
            "inductor pattern_matcher post_grad post_grad.py": "The evidence agrees, but that "
            "holds many rules. The second graph names one, so read that rule's source.",
            "dynamo eager aot_eager aotautograd aot_eager_decomp_partition decompositions": "That "
            "stage is cleared: the backend that stops after it gave the right answer.",
            "cat cat.default split split_with_sizes split_with_sizes.default getitem": "The first "
            "graph calls that operator rightly, and the second does not call it at all.",
            "swap": "Eager runs swap rightly, and so do three of the four backends.",
        },
        hints=(
            "The one node of the second graph is named after a function of post_grad.",
            "Search the copy for that name, and read the decorator above the function.",
            "The decorator ends with extra_check=, and then the name of the function that decides.",
        ),
    ),
    FindIt(
        number="1.6",
        edition=4,
        right="get_item_args",
        wanted="The answer is one local variable of the function that you named in exercise 1.5.",
        around="is_valid_splitwithsizes_cat",
        evidence={
            "get_item_args": "It holds the pieces' positions in a set, and two sets are equal in "
            "any order. So its test shows that every piece is used, but not where.",
            "get_item_nodes get_item_node": "Those are the pieces themselves, and no test "
            "compares them with anything. Which variable is made from them?",
            "split_sizes": "That is right: the sizes of the pieces. The test uses only its "
            "length. What is on the other side of that comparison?",
            "split_node cat_node split_nodes cat_nodes": "The tests on that are sound: there is "
            "one split and one cat, and they use the same dim. Read on.",
            "match": "That has all the nodes, in the right shape. A later variable keeps less.",
            "is_valid_splitwithsizes_cat": "That is the function. Name a variable in it.",
        },
        hints=(
            "Stop at the function's last line, and print each variable that an `if` has tested.",
            "One of them holds the numbers 0, 1 and 2. Print its type too.",
            "Try `{1, 0, 2} == {0, 1, 2}` in a cell. Which variable is compared in that way?",
        ),
    ),
)
