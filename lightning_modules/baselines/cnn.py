"""The paper gives no layers for its baselines. This one has three convolutions."""

from typing import Any

from torch import nn

from roadrisk.lightning_modules.severity.base import SeverityModule, TableSpec
from roadrisk.lightning_modules.severity.fields import Encoding, FieldImage
from roadrisk.lightning_modules.severity.layers import classifier


class CNN(SeverityModule):
    """A CNN on the field image.

    Args:
        encoding: The image: the summation or difference Gramian field, recurrence plot or Markov transition field.
        image_size: Its side in pixels, and at least one per variable.
    """

    def __init__(self, inputs: TableSpec, encoding: Encoding = "gasf", image_size: int = 26, **kwargs: Any) -> None:
        super().__init__(inputs, **kwargs)
        image, layers = FieldImage(encoding, inputs.variables, image_size), []
        for channels, out in ((1, 16), (16, 32), (32, 64)):
            layers += [nn.Conv2d(channels, out, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU()]
        head = classifier(64 * 4 * 4, len(inputs.classes), 0.1)
        self.network = nn.Sequential(image, *layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), head)
        self.deep_shap = image.differentiable
