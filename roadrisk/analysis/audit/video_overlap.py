"""What a video run's training and test have in common: source videos, or footage.

Footage is found though it was cut, scaled, brightened, mirrored or encoded again. Road scenes look alike, above all
from one camera. So two frames match only if they agree both in their look and in how it changes over the next second,
and far more than the same frame does with other videos.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from matplotlib.figure import Figure

from roadrisk.analysis.audit.findings import Finding, listed
from roadrisk.core.console import in_parallel, with_progress
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.records import VideoRecord
from roadrisk.reports.plotting import short

SIDE, RATE, AT_ONCE = 16, 5, 64
ALIKE, IDENTICAL = 0.7, 0.99  # Correlations. Among 44 real videos, no two frames of different ones reach 0.5.
RIVAL, CLOSER = 4, 0.3  # A match is at most this share of the distance to the fourth nearest video.
# Every second frame is looked for. So many must match, or half of a shorter video's. Simulated drives down one road
# reach 4 by chance.
FEWEST_MATCHES = 6

# For each fold, the names of the videos that were tested, and of those that were trained or validated on.
Folds = Sequence[tuple[set[str], set[str]]]
PAIRS_SHOWN = 5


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


def _count(folds: Folds) -> int:
    return sum(len(tested) for tested, _ in folds)


def shared_sources(folds: Folds, records: Mapping[str, VideoRecord]) -> Finding:
    by_source, evidence, affected = defaultdict(set), [], 0
    for record in records.values():
        by_source[record.source_video or record.group].add(record.name)
    for tested, fitted in folds:
        for source, names in sorted(by_source.items()):
            if (ours := sorted(names & tested)) and (theirs := sorted(names & fitted)):
                evidence.append({"source": source, "tested": listed(ours), "trained_or_validated_on": listed(theirs)})
                affected += len(ours)
    if evidence:
        answer = (
            f"Yes. {affected} of the {_count(folds)} test videos are cut from {len(evidence)} sources that the model "
            "has seen other parts of. Split by source."
        )
        return Finding("problem", answer, evidence)
    counts = [{"videos": len(records), "sources": len(by_source), "tested": _count(folds), "shared_sources": 0}]
    if len(by_source) == len(records):
        return Finding("clear", "Not by their names, but this dataset gives each video a source of its own.", counts)
    return Finding("clear", "No. Each source lies on one side of the split.", counts)


def side_by_side(pairs: Sequence[Sequence[tuple[str, float, np.ndarray]]]) -> Figure:
    """Pairs of a tested frame and a training one, each with its video's name and its time."""
    figure = Figure((0.4 + 2.1 * len(pairs), 3.4))
    grid = figure.subplots(2, len(pairs), squeeze=False)
    for column, pair in zip(grid.T, pairs, strict=True):
        for axes, (name, time_s, frame) in zip(column, pair, strict=True):
            axes.imshow(frame, aspect="auto")
            axes.set(xticks=[], yticks=[])
            axes.set_title(f"{short(name, 22)}, {time_s:.1f} s", fontsize=8)
    grid[0, 0].set_ylabel("test")
    grid[1, 0].set_ylabel("training")
    return figure


def duplicate_frames(folds: Folds, videos: Mapping[str, Video]) -> Finding:
    copies = [
        copy
        for copy in find_copies(list(videos.values()), {name for tested, _ in folds for name in tested})
        if any(copy.video.record.name in tested and copy.other.record.name in fitted for tested, fitted in folds)
    ]
    if not copies:
        answer = "No. No test video has frames that look and move like those of a training or validation video."
        return Finding("clear", answer, [{"videos": len(videos), "tested": _count(folds), "with_shared_footage": 0}])
    copies.sort(key=lambda copy: (-copy.share, copy.video.record.name))
    evidence = [
        {"tested": c.video.record.name, "trained_or_validated_on": c.other.record.name, "share_of_frames": c.share}
        | {"correlation": c.correlation, "at_s": c.time_s, "there_at_s": c.other_s}
        for c in copies
    ]
    pairs = [
        [(v.record.name, t, v.frame_at(t)) for v, t in ((c.video, c.time_s), (c.other, c.other_s))]
        for c in copies[:PAIRS_SHOWN]
    ]
    answer = (
        f"Yes. {len({row['tested'] for row in evidence})} of the {_count(folds)} test videos show footage that the "
        "model was trained or validated on. Give such videos one group, and train again."
    )
    return Finding("problem", answer, evidence, side_by_side(pairs))
