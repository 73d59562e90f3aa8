"""Choose the variants of a case that a review runs: a few of every kind that eager accepts."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from kitlib.programs.files.samples import LADDER, Sample
from kitlib.programs.variants import code_variants, data_variants
from kitlib.programs.variants.annotated import Annotated
from kitlib.programs.variants.data_variants import Variant

T = TypeVar("T")
KINDS: dict[str, Callable[[Annotated], Iterator[Variant]]] = {
    "dtype": data_variants.dtypes,
    "shape": data_variants.shapes,
    "argument": code_variants.arguments,
    "form": code_variants.forms,
    "python": code_variants.python,
    "value": data_variants.values,
    "edge": data_variants.edges,
    "number": data_variants.numbers,
    "surrounding": code_variants.surroundings,
    "mode": code_variants.other_modes,
    "mixed dtype": data_variants.mixed_dtypes,
    "sibling": code_variants.siblings,
}
# A change of dtype can lose the values that fail, so these also get new values of their own.
_REFILLED = ("float32 ", "float64 ", "int64 ", "int8 ")
_MOST_PAIRS_TRIED = 400


def one_step(sample: Sample, kinds: Iterable[str] = KINDS) -> list[list[Sample]]:
    """The variants in their families, with the families of the kinds taking turns."""
    case = Annotated(sample.source, f"{sample.folder}/<annotated>")
    by_kind = []
    for kind in kinds:
        if kind == "python" and sample.route != LADDER[0]:
            continue
        if kind == "mode" and sample.route not in LADDER:
            continue
        families: dict[str, list[Sample]] = {}
        for family, change, source in KINDS[kind](case):
            changes, all_kinds = (*sample.changes, change), (*sample.kinds, kind)
            varied = replace(sample, source=source, changes=changes, kinds=all_kinds)
            families.setdefault(family, []).append(varied)
        by_kind.append(families.values())
    return list(in_turns(by_kind))


def chosen(seed: Sample, accepts: Callable[[Sample], bool], most: int) -> list[Sample]:
    """Every family gets a turn before any gets a second, and pairs of changes share those."""
    families = one_step(seed)
    recast = [x for x, *_ in families if x.kinds[-1] == "dtype"]
    recast = [x for x in recast if x.changes[-1].startswith(_REFILLED)]
    refilled = [
        [x for family in reversed(one_step(each, [kind])) for x in family]
        for each in recast
        for kind in ("value", "edge")
    ]
    offers = [filter(accepts, family) for family in in_turns([families, refilled])]
    found = list(itertools.islice(itertools.chain(*(itertools.islice(x, 1) for x in offers)), most))
    more = in_turns([in_turns(offers), filter(accepts, _pairs(list(found)))])
    return found + list(itertools.islice(more, most - len(found)))


def _pairs(firsts: list[Sample]) -> Iterator[Sample]:
    chooser = random.Random(0)
    firsts = [each for each in firsts if len(each.kinds) == 1 and each.kinds != ("sibling",)]
    for _ in range(_MOST_PAIRS_TRIED if firsts else 0):
        first = chooser.choice(firsts)
        kind = chooser.choice([each for each in KINDS if each not in (*first.kinds, "sibling")])
        if families := one_step(first, [kind]):
            yield chooser.choice(chooser.choice(families))


def in_turns(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each group, then the second of each, and so on."""
    waiting = [iter(group) for group in groups]
    while waiting:
        group = waiting.pop(0)
        for item in itertools.islice(group, 1):
            waiting.append(group)
            yield item
