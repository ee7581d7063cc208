"""MobileNetV3-Transformer's options."""

from typing import Any, Literal

from torch import nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.mobilenet_transformer.network import MobileNetTransformerNetwork
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.fields import Encoding, FieldImage

PASS_PIXELS = 6_000_000


class MobileNetTransformer(SeverityModule):
    """MobileNetV3-Transformer.

    Args:
        encoding: The image: the summation or difference Gramian field, recurrence plot or Markov transition field.
        image_size: Its side in pixels, and at least one per variable.
        layers: Transformer encoder layers. With 0 this is MobileNetV3 alone.
        tokens: One token, the pooled feature map, as in the paper; or one per cell of that map.
        pre_norm: Normalise before each branch of the encoder, and not after it as Eq. 10 does.
        zero_residuals: Start each residual block of the backbone as the identity.
        dropout: In the encoder and the head.
    """

    def __init__(
        self,
        encoding: Encoding = "gasf",
        image_size: int = 52,
        layers: int = 2,
        tokens: Literal["one", "cells"] = "one",
        pre_norm: bool = True,
        zero_residuals: bool = True,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("mobilenet-transformer", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(image_size=(2, 2048), layers=(0, 12), dropout=(0, 0.9))

    def build(self, inputs: TableSpec) -> nn.Module:
        image = FieldImage(self.hparams.encoding, inputs.variables, self.hparams.image_size)
        self.deep_shap, self.pass_rows = image.differentiable, max(2, PASS_PIXELS // image.size**2)
        parts = {name: self.hparams[name] for name in ("layers", "tokens", "pre_norm", "zero_residuals", "dropout")}
        return MobileNetTransformerNetwork(image, len(inputs.classes), **parts)
