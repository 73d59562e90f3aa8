"""Run time and file size through the kit's backend and exporter, as ratios to stock PyTorch's."""

import functools
import io
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch

from kitlib.bench.models import MODELS, Example
from kitlib.bench.programs import PROGRAMS
from kitlib.bench.timing import require_right, time_in_turns, using_threads
from kitlib.compare import onnx_runtime
from kitlib.errors import KitError, Unavailable
from kitlib.internals.compiler_setup import prepare_compiler
from kitlib.internals.exporters import without_graph_dumps
from kitlib.passes import export_onnx

COMPILED, EXPORTED = ("compile",), ("dynamo=True", "dynamo=False")
EXAMPLES = MODELS | PROGRAMS
_NOT_EXPORTABLE = ("per_sample_grads",)  # neither exporter takes torch.func

Built = tuple[Callable[[], Any], int | None]  # a call on the example, and the size of its file


def measure_beside_stock(
    names: Sequence[str] | None = None,
    routes: Sequence[str] = (*COMPILED, *EXPORTED),
    threads: Sequence[int] = (1, 2),
    seconds: float = 0.25,
) -> list[dict]:
    """A row for each example, route and number of threads. One without a "ratio" has a "note"."""
    if unknown := [name for name in names or () if name not in EXAMPLES]:
        raise KitError(f"No benchmark model {unknown[0]!r}. Choose from: {', '.join(EXAMPLES)}.")
    rows = []
    for name, route, count in product(names or EXAMPLES, routes, threads):
        if route in COMPILED or name not in _NOT_EXPORTABLE:
            with torch.no_grad(), using_threads(count):
                row = {"name": name, "route": route, "threads": count}
                rows.append(row | _measure(name, route, seconds))
    return rows


def _measure(name: str, route: str, seconds: float) -> dict[str, Any]:
    try:
        model, inputs = example = EXAMPLES[name]()
    except Unavailable as error:
        return {"note": str(error)}
    expected = model(*(each.clone() for each in inputs))
    torch.compiler.reset()

    def checked(kit: bool) -> Built:
        if route in COMPILED:
            run, size = _compiled(example, kit)
        else:
            run, size = _loaded(_onnx_file(name, kit, route), inputs)
        require_right(f"{name} ({route})", expected, torch.as_tensor(run()), tolerance=1e-3)
        return run, size

    kit, kit_size = checked(kit=True)
    try:
        stock, stock_size = checked(kit=False)
    except AssertionError:
        return {"note": "stock is wrong"}
    except Exception:  # ONNX Runtime's errors have no narrower base
        return {"note": "stock fails"}
    times = time_in_turns({"stock": stock, "kit": kit}, seconds)
    row = {f"{who}_ms": 1e3 * times[who] for who in times}
    sizes = {"size_ratio": kit_size / stock_size} if kit_size and stock_size else {}
    return row | {"ratio": times["kit"] / times["stock"]} | sizes


def _compiled(example: Example, kit: bool) -> Built:
    prepare_compiler()
    compiled = torch.compile(example[0], backend="kitlib" if kit else "inductor")
    return functools.partial(compiled, *example[1]), None


@functools.lru_cache(2)  # stock's and the kit's, for each number of threads
def _onnx_file(name: str, kit: bool, route: str) -> bytes:
    (model, inputs), file = EXAMPLES[name](), io.BytesIO()
    export: Callable[..., Any] = export_onnx if kit else torch.onnx.export
    names = [f"input{i}" for i in range(len(inputs))]
    # Stock prints each graph that it fails on to standard output, where the results go.
    with warnings.catch_warnings(action="ignore"), without_graph_dumps():
        export(model, inputs, file, input_names=names, dynamo=route == EXPORTED[0], verbose=False)
    return file.getvalue()


def _loaded(file: bytes, inputs: Sequence[torch.Tensor]) -> Built:
    session, feed = onnx_runtime.load(file), {f"input{i}": x.numpy() for i, x in enumerate(inputs)}
    feed = {each.name: feed[each.name] for each in session.get_inputs()}
    return lambda: session.run(None, feed)[0], len(file)
