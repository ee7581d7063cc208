"""Which sheet row describes which video. The frame count is the only evidence that both have."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from roadrisk.core.console import in_parallel
from roadrisk.datamodules.video.decoding import BadVideo, measure
from roadrisk.datamodules.video.lotvs.folders import Files, VideoId

MAX_SHIFT = 3
# Up to this accident type, DADA's two numberings give a type the same number.
LAST_COMMON_TYPE = 20


def count_frames(files: Mapping[VideoId, Files]) -> dict[VideoId, int]:
    """Of the videos that can be opened. Preparing the cache reports the others."""

    def count(video: VideoId) -> int:
        try:
            return measure(path, 1).frames if (path := files[video].video) else 0
        except (BadVideo, PermissionError):
            return 0

    videos = sorted(files)
    return {video: n for video, n in zip(videos, in_parallel(count, videos, "Counting frames"), strict=True) if n}


def _runs(counts: Mapping[VideoId, int], totals: Mapping[VideoId, int]) -> dict[VideoId, dict[VideoId, int]]:
    """For each video and each nearby row of its length: how many videos in a row fit under that same shift."""
    by_length = defaultdict(list)
    for row, total in totals.items():
        by_length[total].append(row)
    runs: dict[VideoId, dict[VideoId, int]] = {video: {} for video in counts}
    for order in (sorted(counts), sorted(counts, reverse=True)):
        streaks: dict[tuple[int, int, int], int] = {}
        for video in order:
            rows = [row for row in by_length[counts[video]] if abs(row.number - video.number) <= MAX_SHIFT]
            shifts = {row: (video.type, row.type, row.number - video.number) for row in rows}
            streaks = {shift: streaks.get(shift, 0) + 1 for shift in shifts.values()}
            for row, shift in shifts.items():
                runs[video][row] = runs[video].get(row, -1) + streaks[shift]
    return runs


def align(counts: Mapping[VideoId, int], totals: Mapping[VideoId, int]) -> dict[VideoId, VideoId]:
    """The rows of videos in DADA's old numbering, where the evidence leaves no doubt.

    The new numbering renamed types and dropped videos, but kept their order. One equal length is often
    chance, so a row under another number needs a neighbour that agrees, and under another type two.
    """
    rows = {}
    for video, runs in _runs(counts, totals).items():
        same_type = video.type <= LAST_COMMON_TYPE
        runs = {row: n for row, n in runs.items() if row.type == video.type or not same_type}
        best = [row for row, n in runs.items() if n == max(runs.values())]
        if len(best) == 1 and runs[best[0]] >= (3 if not same_type else 1 if best[0] == video else 2):
            rows[video] = best[0]
    claims = Counter(rows.values())
    return {video: row for video, row in rows.items() if claims[row] == 1}


def mismatches(counts: Mapping[VideoId, int], totals: Mapping[VideoId, int]) -> dict[VideoId, str]:
    """What speaks against giving each video the row of its own id."""
    problems = {}
    for video, runs in _runs(counts, totals).items():
        if video not in totals:
            continue
        if counts[video] != totals[video]:
            problems[video] = f"{counts[video]} frames, but {totals[video]} in the sheet"
        elif video.digits == 3 and runs[best := max(runs, key=runs.__getitem__)] > max(runs[video], 2):
            problems[video] = f"its neighbours' lengths show that it is the sheet's {best}"
    return problems
