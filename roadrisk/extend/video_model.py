"""For a video model of your own."""

from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Encoded, as_log_map

__all__ = ["AnticipationModule", "AnticipationNetwork", "Encoded", "FrameSpec", "as_log_map"]
