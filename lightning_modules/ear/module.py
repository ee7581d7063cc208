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
        inputs: FrameSpec,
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
        super().__init__(inputs, **kwargs)
        check_range("--data.size", inputs.size, 2 * CELL, 1024)
        check_range("--model.t2i_layers", t2i_layers, 0, 4)
        check_range("--model.single_enhanced", single_enhanced, 0, 4)
        check_range("--model.text_width", text_width, 1, 16384)
        check_range("--model.dropout", dropout, 0, 0.9)
        grid = inputs.size // CELL
        self.network = EARNetwork(
            PatchStem(inputs.size, WIDTH)
            if stem == "patch"
            else TimmStem(stem, inputs.size, WIDTH, pretrained=pretrained, frozen=freeze_stem),
            grid,
            SentenceEncoder(text_model, text_width, TEXT_TOKENS, finetune_text),
            CCPM(
                WIDTH,
                grid,
                grid**2 + TEXT_TOKENS,
                t2i_layers=t2i_layers,
                single_enhanced=single_enhanced,
                cross_hypothesis=cross_hypothesis,
                dropout=dropout,
            ),
            shared_attention=fusion if shared_attention is None else shared_attention,
            cross_modal=fusion,
        )
