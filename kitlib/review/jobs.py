"""What a review does in a child, with the installed torch or with a working copy's."""

import contextlib
import copy
import hashlib
import operator
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import torch

from kitlib import process
from kitlib.compare.arguments import configured
from kitlib.compare.differences import Comparator, measured
from kitlib.compare.findings import Finding, judge, judge_differences
from kitlib.compare.operators import operators_run
from kitlib.compare.quiet import quietly
from kitlib.compare.reference import Reference
from kitlib.compare.routes import ROUTES, Exported
from kitlib.diagnose.explain.explanation import explained
from kitlib.diagnose.shrinker.recorder import record
from kitlib.diagnose.shrunk import shrink
from kitlib.diagnose.source.coverage import covering, covering_lines
from kitlib.errors import NO_COMPILER, KitError, Unavailable
from kitlib.internals import costs, opinfo
from kitlib.internals.caches import fresh_compile
from kitlib.internals.source import hooks
from kitlib.internals.tensors import tree_leaves, tree_map
from kitlib.passes.core import printing
from kitlib.paths import digest
from kitlib.process.timer import time_limit
from kitlib.programs.calls import Call, each_call
from kitlib.programs.compilers import compiler
from kitlib.programs.exports import export
from kitlib.programs.files import cases
from kitlib.programs.files.case_text import without_main
from kitlib.programs.files.samples import LADDER, META, Sample, Symptom, gist
from kitlib.programs.outcomes import Outcome, describe
from kitlib.programs.trees import tensors
from kitlib.programs.variants import selection
from kitlib.review.seen import Line, Seen

_BATCH = 16  # programs whose C++ is built together. With more, a failure would be found late.
_MOST_BUILDS = 3  # for a program of many graphs; it then builds the rest itself
_MOST_OPERATORS = 12  # a longer case is shrunk before it is varied
_SHRINKING_SECONDS = 90
_MOST_ELEMENTS = 4096  # that are noted as wrong, of each tensor
_MOST_LITERALS = 130  # in a sample of OpInfo's


def examine(samples: list[Sample], watched: set[Line], mapped: bool) -> Iterator[Any]:
    """Yields a sample's position as it begins, None before a build, and (position, Seen)."""
    batch = costs.Batch() if any(each.route == "inductor" for each in samples) else None
    with quietly():
        for start in range(0, len(samples), _BATCH):
            waiting = list(range(len(samples))[start : start + _BATCH])
            for builds in range(_MOST_BUILDS + 1):
                gathers = batch and builds < _MOST_BUILDS and not mapped
                for at in list(waiting):
                    yield at
                    with (
                        contextlib.suppress(costs.NotBuilt),
                        batch.gathering() if batch and gathers else contextlib.nullcontext(),
                    ):
                        seen = _mapped(samples[at]) if mapped else _seen(samples[at], watched)
                        watched -= seen.reached
                        waiting.remove(at)
                        yield at, seen
                if batch and waiting:
                    yield None
                    batch.build()


def vary(seed: Sample, most: int, fatal: Collection[str]) -> Iterator[Any]:
    """Yields the source of each variant before eager tries it, and at last the list of them."""
    with quietly():
        seed = _shrunk(seed)
        raised, work = _in_eager(seed)
        tried, known = {seed.source, *fatal}, {work}
        # Past Dynamo, two programs that run the same operators on the same tensors are one.
        spelling_counts = seed.route in (LADDER[0], META)

        def accepts(sample: Sample) -> bool:
            if sample.source in tried:
                return False
            tried.add(sample.source)
            process.send(sample.source)
            try:
                with time_limit():
                    error, work = _in_eager(sample)
            except (KitError, SyntaxError):
                return False
            is_new = spelling_counts or work not in known or "mode" in sample.kinds
            known.add(work)
            return is_new and (not error or gist(error) == gist(raised or ""))

        found = selection.chosen(replace(seed, changes=()), accepts, most)
    yield [seed] * bool(seed.changes) + found


def vary_again(sample: Sample, changes: list[str]) -> Iterator[list[Sample]]:
    """The sample with each of these changes made to it too, where eager allows that."""
    found: dict[str, Sample] = {}
    with quietly():
        for each in (
            x for family in selection.one_step(sample, ["argument", "dtype"]) for x in family
        ):
            if each.changes[-1] in changes and each.changes[-1] not in found:
                with contextlib.suppress(KitError, SyntaxError), time_limit():
                    if not _in_eager(each)[0]:
                        found[each.changes[-1]] = each
    yield list(found.values())


def from_opinfo(like: Sample, names: list[str], most: int) -> Iterator[list[Sample]]:
    """A spread of the samples that PyTorch's own tests have for these operators."""
    with quietly():
        own = [each.dtype for each in _call(like).arguments().values()][:1]
        dtypes = list(dict.fromkeys([*own, torch.float32, torch.int64]))
        groups = []
        for name, listed in (entry for each in names for entry in opinfo.samples(each, dtypes)):
            sources = [text for given in listed if (text := _as_case(name, *given))]
            spread = [*sources[len(sources) // 2 :: 2], *sources[: len(sources) // 2 : 2]]
            origin = (f"OpInfo's sample of {name}",)
            groups.append([Sample(text, like.route, origin) for text in spread])
    yield list(selection.in_turns(groups))[:most]


def suspects(sample: Sample) -> Iterator[list[dict[str, Any]]]:
    with quietly():
        reference, route = Reference(_call(sample)), ROUTES[sample.route]
        *_, finding = explained(reference, route, judge(reference, route))
    yield [dict(each) for each in finding.source]


def _call(sample: Sample) -> Call:
    if sample.folder and sample.folder not in sys.path:
        sys.path.append(sample.folder)
    name = f"<case {digest(sample.source)[:8]}>"
    call = cases.evaluate(sample.source, f"{sample.folder}/{name}").call
    return configured(call, None, thorough=False, own_backend=False)


def _in_eager(sample: Sample) -> tuple[str | None, str]:
    """The error that eager raises, if any, and a digest of the work that it does."""
    reference = Reference(_call(sample))
    errors = (each.raised for each in reference.eager.calls if each.raised)
    operators = operators_run(reference.call, _outline)
    work = operators, reference.call.arguments(), reference.eager.aliases
    return next(errors, None), digest(tree_map(_contents, work))


def _outline(function: Any, args: Any, kwargs: Any) -> tuple[str, str, list[str]]:
    """An operator with its arguments, but for their elements."""
    leaves = tree_leaves((args, kwargs))
    layouts = [(x.dtype, x.shape) if isinstance(x, torch.Tensor) else x for x in leaves]
    return str(function), str(layouts), sorted(kwargs)


def _contents(value: Any) -> Any:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_meta:
        return repr(value)
    flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().reshape(-1))
    data = hashlib.sha256(flat.view(torch.uint8).numpy().tobytes()).hexdigest()
    return f"{value.dtype} {value.shape} {value.stride()} {data}"


def _seen(sample: Sample, watched: set[Line]) -> Seen:
    try:
        reference = Reference(_call(sample))
    except KitError as error:
        return Seen(skipped=str(error))
    files = {file for file, _ in watched}
    counting: Any = costs.counting() if sample.route in LADDER else contextlib.nullcontext({})
    covering: Any = covering_lines(files) if watched else contextlib.nullcontext(set())
    with counting as counts, covering as lines:
        finding = _judged(reference, sample.route)
    if finding.reason == NO_COMPILER:
        raise Unavailable(NO_COMPILER)
    eager = [
        (bool(each.raised), each.aliases, [_contents(x) for x in measured(each).values()])
        for each in reference.eager.calls
    ]
    names = operators_run(reference.call, lambda function, *_: str(function).split(".")[1:2])
    return Seen(
        symptom=Symptom.of(finding) if finding.failed else None,
        skipped=finding.reason if finding.verdict == "skipped" else None,
        eager=digest(eager),
        wrong=frozenset(
            (each.where, at)
            for each in finding.differences
            if each.wrong is not None
            for at in each.wrong.flatten().nonzero()[:_MOST_ELEMENTS, 0].tolist()
        ),
        costs=counts,
        operators=frozenset(each.strip("_") for name in names for each in name),
        reached=frozenset(lines & watched),
        traceback=_traceback(reference, sample.route) if finding.verdict == "error" else "",
    )


def _mapped(sample: Sample) -> Seen:
    """Which functions run does not depend on what the kernels compute, so none is built."""
    is_exported = isinstance(ROUTES.get(sample.route), Exported)
    try:
        reference = Reference(_call(sample))
    except KitError as error:
        return Seen(skipped=str(error))
    with (
        hooks.without_building() if sample.route == "inductor" else contextlib.nullcontext(),
        covering(exporting=is_exported) as coverage,
        contextlib.suppress(Unavailable),
    ):
        if sample.route == META:
            _judged(reference, META)
        else:
            ROUTES[sample.route].run(reference)
    return Seen(functions=frozenset(each.key for each in coverage.functions))


def _judged(reference: Reference, route: str) -> Finding:
    if route != META:
        return judge(reference, ROUTES[route])
    (refusal, expected), (error, actual) = (_on_device(reference.call, x) for x in ("cpu", META))
    if error and type(error) is not type(refusal):
        return Finding("error", describe(error))
    if refusal and not error:
        expected = Outcome(raised=describe(refusal))
    return judge_differences(Comparator().compare(expected, actual))


def _on_device(call: Call, device: str) -> tuple[Exception | None, Outcome]:
    """The error, and zeros in the shape and dtype of each result and, afterwards, each input."""
    with each_call(call) as steps, torch.device(device):
        own, error, result = next(steps), None, None
        moved = tree_map(
            lambda x: x.to(device) if torch.is_tensor(x) else x, (own.args, own.kwargs)
        )
        fn = copy.deepcopy(own.fn).to(device) if isinstance(own.fn, torch.nn.Module) else own.fn
        try:
            result = fn(*moved[0], **moved[1])
        except Exception as raised:
            error = raised
    found = tensors(result, "output") | tensors(moved[0], "args") | tensors(moved[1], "kwargs")
    return error, Outcome({at: torch.zeros(x.shape, dtype=x.dtype) for at, x in found.items()})


def _traceback(reference: Reference, name: str) -> str:
    """A finding keeps only an error's message, so meet the error again."""
    call, route = reference.call, ROUTES.get(name)
    try:
        if route is None:
            raise _on_device(call, META)[0] or KitError()
        if isinstance(route, Exported):
            with tempfile.TemporaryDirectory(prefix="kitlib-") as folder:
                export(call, reference.eager, f"{folder}/model.onnx", dynamo=route.dynamo)
        else:
            with fresh_compile(), each_call(call) as steps:
                for step in steps:
                    compiler(route.backend, call.options)(step.fn)(*step.args, **step.kwargs)
    except Exception as error:
        return "".join(traceback.format_exception(error))
    return ""


def _shrunk(seed: Sample) -> Sample:
    """A long case cut down, unless the fault needs its Python."""
    call = _call(seed)
    with contextlib.suppress(RuntimeError):  # it could not be recorded, or then did not fail
        if seed.route not in (LADDER[0], META) and len(record(call)[0].steps) > _MOST_OPERATORS:
            script = shrink(
                call.fn,
                () if call.given else call.args,
                call.kwargs,
                route=seed.route,
                gradients=call.gradients,
                explain=False,
                seconds=_SHRINKING_SECONDS,
                calls=call.given,
                options=call.options,
                progress=process.send,
            ).script
            return replace(seed, source=without_main(script), changes=("shrunk",), kinds=("form",))
    return seed


def _as_case(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    given = list(dict.fromkeys(x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)))
    if not given or sum(x.numel() for x in given) > _MOST_LITERALS:
        return None
    if any(x.layout != torch.strided for x in given):
        return None
    try:
        operator.attrgetter(name)(torch)
    except AttributeError:
        name = f"Tensor.{name}"
    names = {tensor: f"x{at}" for at, tensor in enumerate(given)}
    call = printing.call(f"torch.{name}", args, kwargs, names)
    made = [f"{names[x]} = {printing.tensor_literal(x)}" for x in given]
    fn = printing.definition("fn", list(names.values()), [f"return {call}"])
    inputs = printing.definition("inputs", [], [*made, f"return [{', '.join(names.values())}]"])
    return f"import torch\n\n\n{fn}\n\n\n{inputs}\n"
