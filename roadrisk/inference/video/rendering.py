"""The two videos that `predict` writes: a small copy for its page, and one with the results drawn on."""

from pathlib import Path
from typing import IO

import cv2
import numpy as np

from roadrisk.core.console import with_progress
from roadrisk.datamodules.video.clock import Clock, ticks_before
from roadrisk.datamodules.video.decoding import Decoder, Image, Picture
from roadrisk.datamodules.video.encoding import Encoder
from roadrisk.datamodules.video.records import GAZE_SIZE
from roadrisk.inference.video.scores import Alert, Footage

PREVIEW_FPS, PREVIEW_PX = 10, 640
PREVIEW = {"preset": "ultrafast", "crf": "30", "g": "20", "threads": "2", "thread_type": "frame"}
MAX_FPS, RENDER_PX = 30, (640, 1280)
RENDER = {"preset": "veryfast", "crf": "22", "thread_type": "frame"}
PANEL_PX, CURVE_S = 130, 10
OUTLINE_S, BANNER_AFTER_S = 0.4, 1.0  # An outline is of the event's first frame, and soon no longer fits.
FONT = cv2.FONT_HERSHEY_DUPLEX
WHITE, GREY, DARK = (255, 255, 255), (160, 160, 160), (24, 28, 36)
BLUE, RED, YELLOW = (90, 160, 255), (215, 45, 45), (255, 220, 0)


def _fitted(image: Image, pixel_aspect: float, low: int, high: int) -> tuple[int, int]:
    """Width and height, both even, with the longer one within those limits."""
    height, width = image.shape[0], image.shape[1] * pixel_aspect
    scale = np.clip(max(height, width), low, high) / max(height, width)
    return max(2, round(width * scale / 2) * 2), max(2, round(height * scale / 2) * 2)


class Preview(Encoder):
    """A copy that any browser plays, whatever the original's codec, on the scores' clock."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, PREVIEW_FPS, PREVIEW, "mp4")
        self.clock = Clock(PREVIEW_FPS)
        self.size: tuple[int, int] | None = None

    def add(self, decoder: Decoder, picture: Picture) -> None:
        if due := self.clock.due(decoder.resumed_s, decoder.length.seconds):
            image = picture(None)
            self.size = self.size or _fitted(image, decoder.pixel_aspect, 0, PREVIEW_PX)
            small = np.asarray(cv2.resize(image, self.size), np.uint8)
            for tick in sorted({due[0], due[-1]}):
                self.write_quickly(small, tick)


def store_map(maps: IO[bytes], risk_map: np.ndarray) -> None:
    """Maps wait in a file for `render`, since an hour has 18,000."""
    maps.write((255 * risk_map / risk_map.max()).astype(np.uint8).tobytes())


def _with_map(image: Image, heat: Image, strength: float) -> Image:
    size = image.shape[1], image.shape[0]
    colour = cv2.resize(cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO)[..., ::-1].copy(), size)
    alpha = cv2.resize(heat.astype(np.float32) * np.float32(0.6 * strength / 255), size)
    return np.asarray(cv2.blendLinear(colour, image, alpha, 1 - alpha))


def _curve(width: int, recent: np.ndarray, now_s: float, caption: str) -> Image:
    """Rows of time, risk and threshold, with the present at the right."""
    panel = np.full((PANEL_PX, width, 3), DARK, np.uint8)
    x = (width - 12) * (1 + (recent[:, 0] - now_s) / CURVE_S)
    risk, threshold = (np.c_[x, PANEL_PX - 8 - (PANEL_PX - 40) * recent[:, i]].astype(np.int32) for i in (1, 2))
    cv2.polylines(panel, [threshold], False, GREY, 1, cv2.LINE_AA)
    cv2.polylines(panel, [risk], False, BLUE, 2, cv2.LINE_AA)
    for point in risk[recent[:, 1] >= recent[:, 2]]:
        cv2.circle(panel, point.tolist(), 3, RED, -1, cv2.LINE_AA)
    text = f"{now_s:.1f} s   risk {recent[-1, 1]:.2f}   threshold {recent[-1, 2]:.2f}{caption}"
    _write(panel, text, (10, 21), 0.55)
    return panel


def _write(image: Image, text: str, corner: tuple[int, int], scale: float) -> None:
    room = (image.shape[1] - 2 * corner[0]) / cv2.getTextSize(text, FONT, 1, 1)[0][0]
    cv2.putText(image, text, corner, FONT, min(scale, room), WHITE, 1, cv2.LINE_AA)


def _draw_alert(image: Image, alert: Alert, now_s: float, scale: np.ndarray) -> None:
    if (outline := alert.geo.get("outline")) and now_s < alert.start_s + OUTLINE_S:
        cv2.polylines(image, [(np.array(outline) * scale).astype(np.int32)], True, YELLOW, 2, cv2.LINE_AA)
    image[:40] = RED
    _write(image, f"{alert.start_s:.1f} s: {alert.text}", (10, 28), 0.8)


def render(footage: Footage, rate: float, maps: IO[bytes] | None, caption: str, path: Path) -> None:
    """A second pass, since an alert is worded some time after its frame."""
    fps, curve = min(round(footage.source_fps, 2), MAX_FPS), footage.scores["time_s", "risk", "threshold"].to_numpy()
    fps, size, begun = max(fps, rate), None, [alert.start_s for alert in footage.alerts]
    times_s = footage.scores["time_s"].to_numpy()
    frames = with_progress(footage.decoder().ticks(fps), ticks_before(footage.recorded_s, fps), "Rendering")
    with Encoder(path, fps, RENDER, "mp4") as encoder:
        for now_s, picture in frames:
            frame = picture(None)
            size = size or _fitted(frame, footage.pixel_aspect, *RENDER_PX)
            tick, image = int(np.searchsorted(times_s, now_s + 1e-6)) - 1, np.asarray(cv2.resize(frame, size), np.uint8)
            if maps:
                maps.seek(tick * GAZE_SIZE**2)
                heat = np.frombuffer(maps.read(GAZE_SIZE**2), np.uint8).reshape(GAZE_SIZE, GAZE_SIZE)
                image = _with_map(image, heat, 1 if curve[tick, 1] >= curve[tick, 2] else curve[tick, 1])
            latest = int(np.searchsorted(begun, now_s + 1e-6)) - 1
            if latest >= 0 and now_s <= footage.alerts[latest].end_s + BANNER_AFTER_S:
                _draw_alert(image, footage.alerts[latest], now_s, np.divide(size, frame.shape[1::-1]))
            recent = curve[min(tick, int(np.searchsorted(times_s, now_s - CURVE_S))) : tick + 1]
            encoder.write_quickly(np.vstack([image, _curve(size[0], recent, now_s, caption)]), round(now_s * fps))
