"""Choose the variants of a case that a review runs: a few of every kind that eager accepts."""

import itertools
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
    "rank": data_variants.ranks,
    "size": data_variants.sizes,
    "argument": code_variants.arguments,
    "form": code_variants.forms,
    "python": code_variants.python,
    "method": code_variants.methods,
    "value": data_variants.values,
    "edge": data_variants.edges,
    "layout": data_variants.layouts,
    "number": data_variants.numbers,
    "surrounding": code_variants.surroundings,
    "mode": code_variants.other_modes,
    "mixed dtype": data_variants.mixed_dtypes,
    "sibling": code_variants.siblings,
    "number first": code_variants.number_first,
}
_SHARES_THE_TURN_OF = {"layout": "size"}
# A change of dtype can lose the values that fail, so these also get new values of their own.
_REFILLED = ("float32 ", "float64 ", "int64 ", "int8 ")


def annotated(sample: Sample) -> Annotated:
    return Annotated(sample.source, f"{sample.folder}/<annotated>")


def varied(sample: Sample, kind: str, variant: Variant) -> Sample:
    changes, kinds = (*sample.changes, variant.change), (*sample.kinds, kind)
    return replace(sample, source=variant.source, changes=changes, kinds=kinds)


def one_step(sample: Sample, kinds: Iterable[str] = KINDS) -> list[list[Sample]]:
    """The variants in their families, with the families of the kinds taking turns."""
    case, by_kind = annotated(sample), []
    for kind in kinds:
        if kind in ("python", "method") and sample.route != LADDER[0]:
            continue
        if kind == "mode" and sample.route not in LADDER:
            continue
        families: dict[str, list[Sample]] = {}
        for variant in KINDS[kind](case):
            families.setdefault(variant.family, []).append(varied(sample, kind, variant))
        by_kind.append(families.values())
    return list(in_turns(by_kind))


def chosen(seed: Sample, accepts: Callable[[Sample], bool], most: int) -> list[Sample]:
    """The kinds take turns, and every family gets one before any gets a second."""
    families = one_step(seed)
    recast = [x for x, *_ in families if x.kinds[-1] == "dtype"]
    recast = [x for x in recast if x.changes[-1].startswith(_REFILLED)]
    refilled = [
        [x for family in reversed(one_step(each, [kind])) for x in family]
        for each in recast
        for kind in ("value", "edge")
    ]
    if seed.has_a_nan:  # a keyword that it leaves out may act only on other edge values
        keyed = [x for x, *_ in families if x.kinds[-1] == "argument" and _adds_a_keyword(x, seed)]
        refilled += [family for each in keyed for family in one_step(each, ["edge"])]
    by_kind: dict[str, list[Iterator[Sample]]] = {}
    for family in filter(None, [*families, *refilled]):
        kinds = " ".join(_SHARES_THE_TURN_OF.get(each, each) for each in family[0].kinds)
        by_kind.setdefault(kinds, []).append(filter(accepts, family))
    firsts = in_turns(
        (first for offer in offers for first in itertools.islice(offer, 1))
        for offers in by_kind.values()
    )
    others = in_turns(in_turns(by_kind.values()))
    return list(itertools.islice(itertools.chain(firsts, others), most))


def _adds_a_keyword(variant: Sample, seed: Sample) -> bool:
    return variant.source.count("=") > seed.source.count("=")


def in_turns(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each group, then the second of each, and so on."""
    waiting = [iter(group) for group in groups]
    while waiting:
        group = waiting.pop(0)
        for item in itertools.islice(group, 1):
            waiting.append(group)
            yield item
