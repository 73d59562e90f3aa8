"""What runs for ordinary programs. A function that they all pass through says little about one."""

import collections
import contextlib
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from kitlib import paths
from kitlib.compare.reference import Reference
from kitlib.compare.routes import Compiled, Exported, Route
from kitlib.diagnose.source.coverage import covering
from kitlib.errors import KitError
from kitlib.internals.source import hooks
from kitlib.programs.calls import Call

Shares = dict[tuple[str, str], float]  # by the key of a function, or of one of its lines


def shares(route: Route) -> Shares:
    """The share of the ordinary programs that run each function, and each of its lines."""
    if isinstance(route, Exported) and not route.onnx:
        return _shares(route, "export")
    if isinstance(route, Exported):
        return _shares(Exported(route.dynamo), f"onnx-{route.dynamo}")
    return _shares(Compiled("inductor"), "inductor")


@functools.cache
def _shares(route: Route, name: str) -> Shares:
    """They are measured once for a release. A working copy's few edits hardly change them."""
    key = paths.digest(torch.__version__, torch.version.git_version, Path(__file__).read_bytes())
    stored = paths.home() / "ordinary" / f"{name}-{key}.json"
    with contextlib.suppress(OSError, ValueError):
        return {(file, name): x for file, name, x in json.loads(stored.read_text(encoding="utf-8"))}
    found, all_ran = _measure(route)
    with contextlib.suppress(OSError, KitError):  # without a cache it is only slower
        if all_ran:
            rows = json.dumps([[*place, share] for place, share in found.items()])
            paths.write_whole(paths.writable_cache("ordinary") / stored.name, rows.encode())
    return found


def _measure(route: Route) -> tuple[Shares, bool]:
    exporting = isinstance(route, Exported)
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    all_ran = True
    with (
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        hooks.without_building(),
    ):
        references = [Reference(call) for call in _programs()[: 3 if exporting else None]]
        for reference in references:
            with covering(exporting=exporting, lines=True) as coverage:
                all_ran &= not any(call.raised for call in route.run(reference).calls)
            counts.update(
                {key for x in coverage.functions for key in [x.key, *coverage.line_keys(x)]}
            )
    return {key: count / len(references) for key, count in counts.items()}, all_ran


def _programs() -> list[Call]:
    """Arithmetic, a network, views, writes, changing sizes, and Python around the tensors."""
    x = torch.linspace(-1, 1, 96).reshape(4, 24)
    return [
        Call.of(_arithmetic, x),
        Call(_Network(), (x,), {}, gradients=True),
        Call.of(_views, x),
        Call.of(_writes, (x, x + 1)),
        Call.in_order(_resized, [(x, 2), (x.repeat(2, 2), 3)]),
        Call.of(_Stateful(), (x, {"scale": 2.0, "names": ["a", "b"]})),
        Call.of(_with_objects, (x, _Settings(), (1, 2.5), [x + 1])),
    ]


def _arithmetic(x: torch.Tensor) -> torch.Tensor:
    return x * 2 + 1


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(24, 24), nn.ReLU(), nn.LayerNorm(24))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.softmax(self.layers(x) + x, dim=-1).mean()


def _views(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    joined = torch.cat([x[:, :20].exp(), x.t().reshape(4, -1)], dim=1)
    return joined.sum(0), (x > 0).to(torch.int64).unsqueeze(0) - 1


def _writes(x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
    x.add_(y.clone())
    return x.view(-1), torch.zeros_like(y) + x


def _resized(x: torch.Tensor, count: int) -> torch.Tensor:
    return (x.reshape(x.shape[0] * 2, -1) / count).sum(-1)


@dataclasses.dataclass
class _Pair:
    first: torch.Tensor
    second: int


class _Stateful(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.calls, self.seen = 0, list[str]()

    def forward(self, x: torch.Tensor, settings: dict[str, Any]) -> Any:
        def scaled(value: torch.Tensor) -> torch.Tensor:
            return value * settings["scale"]

        self.calls += 1
        for index, name in enumerate(settings["names"]):
            if isinstance(name, str) and len(name) == 1:
                self.seen.append(name)
                x = scaled(x) + index
        with torch.no_grad():
            pair = _Pair(x - 1, self.calls)
        return {"all": [pair.first + count for count in range(2)], "count": pair.second}


class _Settings:
    def __init__(self) -> None:
        self.shift, self.name, self.parent = 1, "plain", None

    def check(self) -> None:
        raise ValueError("unset")

    def shifted(self, x: torch.Tensor, *, times: int = 1) -> torch.Tensor:
        return x + self.shift * times


def _with_objects(
    x: torch.Tensor, settings: _Settings, numbers: tuple[float, ...], rest: list[Any]
) -> Any:
    first, second = numbers
    table = {"sum": settings.shifted(x, times=2), "other": _Settings().shifted(rest[0])}
    if first < second and settings.name:
        settings.shift = x.size(0) + x.ndim
    x = torch.nn.functional.relu(table["sum"].float())
    try:
        settings.check()
    except ValueError:
        x = x + sum(number for number in numbers)
    x.tolist()  # a graph break
    table["last"] = x + torch.ones(x.shape, dtype=x.dtype) + torch.tensor(1.0)
    return tuple(table.values()), settings.shift
