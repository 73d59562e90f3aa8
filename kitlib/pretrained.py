"""Two real models with their published weights, for tests and benchmarks."""

from typing import Any

import torch

from kitlib.errors import Unavailable

Example = tuple[torch.nn.Module, tuple[torch.Tensor, ...]]


class Logits(torch.nn.Module):
    """A Hugging Face model that takes one tensor and returns one. `model` is the original."""

    def __init__(self, model: torch.nn.Module, **options: Any) -> None:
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
