"""Three convolutions on the field image. The layers are ours: our copy of the paper lacks its Appendix A."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.fields import Encoding, FieldImage
from roadrisk.lightning_modules.severity.layers import classifier


class AveragePool(nn.Module):
    """AdaptiveAvgPool2d as two matrix products, since its own gradient on a GPU is not deterministic."""

    shares: Tensor

    def __init__(self, side: int, pooled: int) -> None:
        super().__init__()
        self.register_buffer("shares", F.adaptive_avg_pool1d(torch.eye(side), pooled).T, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(F.linear(x, self.shares).mT, self.shares).mT


class CNN(SeverityModule):
    """A CNN on the field image.

    Args:
        encoding: The image: the summation or difference Gramian field, recurrence plot or Markov transition field.
        image_size: Its side in pixels, and at least one per variable.
    """

    def __init__(self, encoding: Encoding = "gasf", image_size: int = 26, **kwargs: Any) -> None:
        self.follow_recipe("cnn", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(image_size=(2, 2048))

    def build(self, inputs: TableSpec) -> nn.Module:
        image, layers = FieldImage(self.hparams.encoding, inputs.variables, self.hparams.image_size), []
        for channels, out in ((1, 16), (16, 32), (32, 64)):
            layers += [nn.Conv2d(channels, out, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU()]
        head, self.deep_shap = classifier(64 * 4 * 4, len(inputs.classes), 0.1), image.differentiable
        return nn.Sequential(image, *layers, AveragePool(math.ceil(image.size / 8), 4), nn.Flatten(), head)
