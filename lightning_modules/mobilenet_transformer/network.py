"""MobileNetV3-Transformer, section 3.4."""

from typing import Literal

import timm
import torch
from torch import Tensor, nn

from roadrisk.lightning_modules.severity.fields import FieldImage
from roadrisk.lightning_modules.severity.layers import classifier, encoder

WIDTH = 960
FEED_FORWARD = 2048


class MobileNetTransformerNetwork(nn.Module):
    def __init__(
        self,
        image: FieldImage,
        classes: int,
        *,
        layers: int,
        tokens: Literal["one", "cells"],
        pre_norm: bool,
        zero_residuals: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.image, self.tokens = image, tokens
        model = timm.create_model("mobilenetv3_large_100", in_chans=1)
        self.backbone = nn.Sequential(model.conv_stem, model.bn1, model.blocks)
        self.backbone.to(memory_format=torch.channels_last)
        for block in self.backbone.modules() if zero_residuals else []:
            if getattr(block, "has_skip", False):
                nn.init.zeros_([part for part in block.children() if isinstance(part, nn.BatchNorm2d)][-1].weight)
        self.encoder = encoder(WIDTH, layers, dropout, pre_norm=pre_norm, feed_forward=FEED_FORWARD)
        self.head = classifier(WIDTH, classes, dropout)

    def forward(self, x: Tensor) -> Tensor:
        """Logits (N, classes) of rows (N, V). No position is encoded, as in the paper."""
        cells = self.backbone(self.image(x)).flatten(2).transpose(1, 2)  # (N, cells, 960)
        tokens = cells.mean(dim=1, keepdim=True) if self.tokens == "one" else cells
        return self.head(self.encoder(tokens).mean(dim=1))
