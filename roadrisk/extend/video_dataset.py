"""For a video dataset of your own."""

from roadrisk.datamodules.video.records import Catalog, Event, ListedWindow, VideoRecord
from roadrisk.datamodules.video.source import VideoSource

__all__ = ["Catalog", "Event", "ListedWindow", "VideoRecord", "VideoSource"]
