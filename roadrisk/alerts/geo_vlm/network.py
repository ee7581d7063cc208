"""Low-rank adapters (LoRA): all that fine-tuning changes, and all that its checkpoint holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import nn


class Adapters(nn.Module):
    """Adds a correction of that rank to each linear map in the last `layers` of a decoder, which it does not own.

    Gradients stop at the first adapted layer, so the others cost a forward pass only.
    """

    def __init__(self, decoder: Any, layers: int, rank: int) -> None:
        super().__init__()
        last = set(decoder.layers[-layers:].modules())
        names = [name for name, part in decoder.named_modules() if part in last and isinstance(part, nn.Linear)]
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=names), decoder)
        self.adapted = [part for part in decoder.modules() if isinstance(part, LoraLayer)]
        self.pairs = nn.ModuleList(nn.Sequential(*part.lora_A.values(), *part.lora_B.values()) for part in self.adapted)
        self.float()

    @contextmanager
    def off(self) -> Iterator[None]:
        """The stock model."""
        try:
            for part in self.adapted:
                part.enable_adapters(False)
            yield
        finally:
            for part in self.adapted:
                part.enable_adapters(True)
