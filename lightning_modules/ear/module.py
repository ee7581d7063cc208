"""EAR-CCPM-Net's options, which are the rows of its Tables 3 to 5."""

from typing import Any

from roadrisk.core.errors import check_range
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.backbones.text import SentenceEncoder
from roadrisk.lightning_modules.ear.ccpm import CCPM
from roadrisk.lightning_modules.ear.network import TEXT_TOKENS, WIDTH, EARNetwork
from roadrisk.lightning_modules.ear.stems import CELL, PatchStem, TimmStem


class EAR(AnticipationModule):
    """EAR-CCPM-Net.

    Args:
        fusion: Use the Fusion module.
        shared_attention: Use Fusion's self-attention, which is all of it that CAP has. Default: as `fusion`.
        t2i_layers: Number of T2I-SFLayers, 0 to 4.
        single_enhanced: Number of Single Enhanced modules, 0 to 4.
        cross_hypothesis: Use the Cross-Hypothesis Interaction module.
        stem: `patch` for the paper's patch embedding, or the name of a timm model.
        pretrained: Start a timm stem from its pretrained weights.
        freeze_stem: Keep a timm stem's weights fixed.
        text_model: A BERT-like model, by its Hugging Face name or its folder.
        text_width: That model's hidden size.
        finetune_text: Train the text model too.
        dropout: Dropout in the T2I-SFLayers.
    """

    def __init__(
        self,
        fusion: bool = True,
        shared_attention: bool | None = None,
        t2i_layers: int = 3,
        single_enhanced: int = 3,
        cross_hypothesis: bool = True,
        stem: str = "patch",
        pretrained: bool = True,
        freeze_stem: bool = True,
        text_model: str = "google-bert/bert-base-uncased",
        text_width: int = 768,
        finetune_text: bool = False,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("ear", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(t2i_layers=(0, 4), single_enhanced=(0, 4), text_width=(1, 16384), dropout=(0, 0.9))

    def build(self, inputs: FrameSpec) -> EARNetwork:
        check_range("--data.size", inputs.size, 2 * CELL, 1024)
        o, grid = self.hparams, inputs.size // CELL
        layers = {name: o[name] for name in ("t2i_layers", "single_enhanced", "cross_hypothesis", "dropout")}
        return EARNetwork(
            PatchStem(inputs.size, WIDTH)
            if o.stem == "patch"
            else TimmStem(o.stem, inputs.size, WIDTH, pretrained=o.pretrained, frozen=o.freeze_stem),
            grid,
            SentenceEncoder(o.text_model, o.text_width, TEXT_TOKENS, o.finetune_text),
            CCPM(WIDTH, grid, grid**2 + TEXT_TOKENS, **layers),
            shared_attention=o.fusion if o.shared_attention is None else o.shared_attention,
            cross_modal=o.fusion,
        )
