"""The models that the backend is timed and tested on. Two have their published weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from kitlib.errors import Unavailable

Example = tuple[nn.Module, tuple[torch.Tensor, ...]]


class Logits(nn.Module):
    """A Hugging Face model that takes one tensor and returns one. `model` is the original."""

    def __init__(self, model: nn.Module, **options: Any) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x, **self.options).logits


def distilgpt2(batch: int = 1, length: int = 32) -> Example:
    """distilgpt2 in eval mode, and a batch of seeded random tokens."""
    model = _load("AutoModelForCausalLM", "distilbert/distilgpt2")
    seeded = torch.Generator().manual_seed(0)
    tokens = torch.randint(model.config.vocab_size, (batch, length), generator=seeded)
    return Logits(model, use_cache=False).eval(), (tokens,)


def resnet18(batch: int = 1, size: int = 224) -> Example:
    """ResNet-18 in eval mode, and a batch of seeded random images."""
    model = _load("AutoModelForImageClassification", "microsoft/resnet-18")
    images = torch.randn(batch, 3, size, size, generator=torch.Generator().manual_seed(0))
    return Logits(model).eval(), (images,)


def _load(kind: str, name: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise Unavailable(
            f"{name} needs transformers: pip install 'torch-bug-kit[models]'"
        ) from error
    try:
        return getattr(transformers, kind).from_pretrained(name)
    except OSError as error:
        raise Unavailable(f"Cannot load {name} from Hugging Face or its cache: {error}") from error


class MessagePassing(nn.Module):
    """A graph network that is mostly masks, gathers and scatters."""

    def __init__(self, width: int = 64, depth: int = 3) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(depth))

    def forward(self, h: torch.Tensor, edges: torch.Tensor, live: torch.Tensor) -> torch.Tensor:
        source, target = edges[0], edges[1]
        degree = h.new_zeros(len(h)).index_add(0, target, live.to(h.dtype))
        for layer in self.layers:
            messages = h[source].masked_fill(~live[:, None], 0.0)
            received = torch.zeros_like(h).index_add_(0, target, messages)
            h = layer(torch.cat([h, received / degree.clamp(min=1)[:, None]], 1))
            h[degree == 0] = 0.0
            h = h.relu()
        return h


def message_passing(nodes: int = 20_000, edges: int = 200_000) -> Example:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        inputs = torch.randn(nodes, 64), torch.randint(nodes, (2, edges)), torch.rand(edges) < 0.8
        return MessagePassing().eval(), inputs


MODELS: dict[str, Callable[[], Example]] = {
    "distilgpt2": distilgpt2,
    "resnet18": resnet18,
    "message_passing": message_passing,
}
