"""Finding one piece of footage in two videos, though it was cut, scaled, brightened, mirrored or encoded again.

Road scenes look alike, above all from one camera. So two frames match only if they agree both in their look and in
how it changes over the next second, and far more than the same frame does with other videos.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from roadrisk.core.console import in_parallel, with_progress
from roadrisk.datamodules.video.corpus import Video

SIDE, RATE, AT_ONCE = 16, 5, 64
ALIKE, IDENTICAL = 0.7, 0.99  # Correlations. Among 44 real videos, no two frames of different ones reach 0.5.
RIVAL, CLOSER = 4, 0.3  # A match is at most this share of the distance to the fourth nearest video.
# Every second frame is looked for. So many must match, or half of a shorter video's. Simulated drives down one road
# reach 4 by chance.
FEWEST_MATCHES = 6


@dataclass
class Copy:
    video: Video
    other: Video
    share: float  # Of the video's frames that were looked for.
    correlation: float  # Of the best pair of frames, which lie at these times.
    time_s: float
    other_s: float


def _step(video: Video) -> int:
    return max(1, round(video.rate / RATE))


def _seconds(video: Video, index: int) -> float:
    return float(video.ticks[index * _step(video)] / video.rate)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-3)


def _signatures(video: Video) -> np.ndarray:
    """(2, frames, pixels): the detail in each frame but those of the last second, and its change."""
    details = []
    for index in range(0, video.count, _step(video)):
        grey = cv2.cvtColor(video.pictures(index, index + 1)[0], cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
        details.append((small - cv2.GaussianBlur(small, (0, 0), SIDE / 8)).ravel())
    looks, second = np.array(details), round(video.rate / _step(video))
    return _unit(np.stack([looks[:-second], looks[second:] - looks[:-second]]))


def _damping(signatures: np.ndarray) -> np.ndarray:
    """Matrices that shrink what many frames share, such as the horizon or a bonnet."""
    strength, axes = np.linalg.eigh(signatures.transpose(0, 2, 1) @ signatures)
    floor = np.maximum(strength.mean(axis=1, keepdims=True), 1e-6)
    return axes / np.sqrt(np.maximum(strength / floor, 1))[:, None]


def _mirrored(signatures: np.ndarray) -> np.ndarray:
    return signatures.reshape(2, -1, SIDE, SIDE)[..., ::-1].reshape(signatures.shape)


def _correlations(wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    return (wanted @ known.transpose(0, 2, 1)).min(axis=0)


def find_copies(videos: Sequence[Video], tested: Collection[str]) -> Iterator[Copy]:
    """Each video of another group that shares footage with one of those named."""
    signatures = list(in_parallel(_signatures, videos, "Reading frames"))
    videos = [video for video, own in zip(videos, signatures, strict=True) if own.size]
    if not (signatures := [own for own in signatures if own.size]):
        return
    bounds = np.cumsum([0, *(own.shape[1] for own in signatures)])
    damping = _damping(known := np.concatenate(signatures, axis=1))
    known, groups = _unit(known @ damping), np.array([video.record.group for video in videos])
    chosen = [index for index, video in enumerate(videos) if video.record.name in tested]
    for index in with_progress(chosen, len(chosen), "Looking for shared footage"):
        own, video = signatures[index][:, ::2], videos[index]
        wanted = _unit(np.concatenate([own, _mirrored(own)], axis=1) @ damping)
        parts = (wanted[:, start : start + AT_ONCE] for start in range(0, wanted.shape[1], AT_ONCE))
        best = np.vstack([np.maximum.reduceat(_correlations(part, known), bounds[:-1], axis=1) for part in parts])
        best = best.reshape(2, own.shape[1], -1).max(axis=0) * (groups != video.record.group)
        rival = np.sort(np.pad(best, ((0, 0), (0, RIVAL))), axis=1)[:, [-RIVAL]]
        matches = (best > IDENTICAL) | ((best > ALIKE) & (1 - best < CLOSER * (1 - rival)))
        for other in np.flatnonzero(matches.sum(axis=0) >= np.clip(own.shape[1] / 2, 3, FEWEST_MATCHES)):
            frame = int(np.argmax(best[:, other] * matches[:, other]))
            theirs = _correlations(wanted[:, frame :: own.shape[1]], known[:, bounds[other] : bounds[other + 1]])
            times = _seconds(video, 2 * frame), _seconds(videos[other], theirs.max(axis=0).argmax())
            yield Copy(video, videos[other], float(matches[:, other].mean()), float(best[frame, other]), *times)
