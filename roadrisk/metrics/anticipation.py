"""The headline metrics of accident anticipation, and their controls. docs/metrics.md defines each."""

from functools import cached_property

import numpy as np
import polars as pl

from roadrisk.core.arrays import Floats, Mask
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S, GAP_S
from roadrisk.datamodules.video.labels import Timeline
from roadrisk.metrics import saliency
from roadrisk.metrics.ranking import Ranking, Scored, ratio

HORIZONS_S = (0.5, 1.0, 1.5)
BAND_S = 0.5
FALSE_ALARM_LIMIT = 0.1
ALARM_REPEATS_S = 5.0


def running_max(values: Floats, run: np.ndarray) -> Floats:
    """The maximum so far, starting again with each value of `run`."""
    return pl.DataFrame({"x": values, "run": run}).select(pl.col("x").cum_max().over("run"))["x"].to_numpy()


class Frames:
    """One split of the predictions table, in the order of sample and time. Samples, groups and events count from 0.

    `driven_s` is the time in the video, less the sample's gaps so far, and `offset_s` is that time in the sample.
    """

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table.sort("sample", "time_s")
        time = pl.col("time_s")
        overdue = pl.col("step_s") - pl.col("step_s").median()
        lost = pl.when(overdue > GAP_S - CLOCK_SLACK_S).then(overdue).otherwise(0).cum_sum().over("sample")
        derived = self.table.select(
            time,
            sample=pl.col("sample").rle_id(),
            group=pl.col("group").rank("dense") - 1,
            event=pl.struct("sample", "accident_s").rle_id(),
            offset_s=time - time.min().over("sample"),
            step_s=time.diff().over("sample"),
        )
        lost_s = derived.select(lost).to_series().to_numpy()
        self.sample, self.group, self.event = (c.cast(pl.Int64).to_numpy() for c in derived["sample", "group", "event"])
        self.groups = int(self.group.max()) + 1
        self.offset_s: Floats = derived["offset_s"].to_numpy() - lost_s
        self.driven_s: Floats = derived["time_s"].to_numpy() - lost_s
        self.position = np.unique(np.round(self.offset_s, 3), return_inverse=True)[1]
        self.period_s: float = derived.select(pl.col("step_s").median()).item() or np.nan
        self.timeline = Timeline(*(self.column(name) for name in ("time_s", "accident_s", "onset_s")))

    @cached_property
    def normal_driving(self) -> pl.DataFrame:
        """`row`, `video` and `time_s` of the normal frames, in order.

        Where windows overlap, a frame counts once, with the score that had the most context.
        """
        rows = self.table.select(pl.col("video").rank("dense"), time_s=self.driven_s, offset=self.offset_s)
        rows = rows.with_row_index("row").filter(self.timeline.normal).sort("video", "time_s", "offset")
        return rows.unique(["video", "time_s"], keep="last", maintain_order=True)

    def column(self, name: str) -> Floats:
        """A column with NaN for null, and all NaN if the table lacks it."""
        if name not in self.table.columns:
            return np.full(len(self.table), np.nan)
        return self.table[name].cast(pl.Float64).to_numpy()


def best_threshold(frames: Frames, risk: Floats) -> float:
    """The threshold with the best F1 on imminent against normal frames, halfway to the next lower score."""
    positive, negative = np.sort(risk[frames.timeline.imminent]), np.sort(risk[frames.timeline.normal])
    if not positive.size:
        return 0.5
    found, false = (len(scores) - np.searchsorted(scores, positive) for scores in (positive, negative))
    best = positive[np.argmax(found / (found + false + len(positive)))]
    lower = np.concatenate([positive[positive < best], negative[negative < best]])
    return float((best + lower.max()) / 2 if lower.size else best)


def count_alarms(alarmed: pl.DataFrame, period_s: float) -> int:
    """From the `video` and `time_s` of frames with an alarm, in order. One that stays on counts again every 5 s."""
    starts = (pl.col("time_s").diff().over("video") > 1.5 * period_s).fill_null(True)
    lengths = alarmed.select(starts.cum_sum().unique_counts()).to_numpy()
    return int(np.ceil(np.round(lengths * period_s / ALARM_REPEATS_S, 4)).sum())


def risk_loss(frames: Frames, risk: Floats) -> float:
    """The weighted cross-entropy of training, with labels per frame."""
    timeline = frames.timeline
    likelihood = np.where(timeline.normal, 1 - risk, risk).clip(1e-12)
    return float(np.mean((-np.log(likelihood) * timeline.weights(~timeline.normal))[timeline.trainable]))


class Anticipation:
    """The figures of one scorer. Calling it with group weights (groups, replicates) gives each per replicate."""

    def __init__(self, frames: Frames, risk: Floats, threshold: Floats | float, maps: str | None = "") -> None:
        """`maps` is the prefix of the table's saliency columns that belong to this scorer."""
        self.frames, self.risk, self.alarm = frames, risk, risk >= threshold
        timeline = frames.timeline
        lead, self.normal, imminent = timeline.lead_s, timeline.normal, timeline.imminent
        position, normal = frames.position, np.flatnonzero(self.normal)
        falling = normal[np.argsort(-risk[normal])]
        self.negative = self._side(falling)
        self.overall = self._rank(imminent)
        self.matched = Ranking(self._side(imminent, position), self._side(falling, position), frames.groups)
        self.bands = {h: self._rank((lead > h) & (lead <= h + BAND_S)) for h in HORIZONS_S}

        # An event's lead time is a sum: each frame from its first alarm on adds the time until the next frame.
        warn = timeline.warnable
        event, group = frames.event[warn], frames.group[warn]
        last = np.diff(event, append=-1) != 0
        seconds = lead[warn] - np.where(last, 0, np.roll(lead[warn], -1))
        so_far = Scored(running_max(risk[warn], event), group, mass=seconds)
        self.lead = Ranking(so_far, self.negative, frames.groups)
        warned = running_max(self.alarm[warn].astype(float), event)
        first_frames = np.flatnonzero(lead > 0)[np.unique(frames.event[lead > 0], return_index=True)[1]]

        self.sums = {
            "found": self._per_group(frames.group[imminent & self.alarm]),
            "false": self._per_group(frames.group[self.normal & self.alarm]),
            "imminent": self._per_group(frames.group[imminent]),
            "events": self._per_group(frames.group[first_frames]),
            "warned": self._per_group(group[last], warned[last]),
            "lead": self._per_group(group, warned * seconds),
        }
        for name in saliency.NAMES:
            values = np.full(len(risk), np.nan) if maps is None else frames.column(maps + name)
            known = ~np.isnan(values)
            self.sums[name] = self._per_group(frames.group[known], values[known])
            self.sums[f"{name} frames"] = self._per_group(frames.group[known])

    def _side(self, rows: np.ndarray, stratum: np.ndarray | None = None) -> Scored:
        return Scored(self.risk[rows], self.frames.group[rows], 0 if stratum is None else stratum[rows])

    def _rank(self, positive: Mask) -> Ranking:
        return Ranking(self._side(positive), self.negative, self.frames.groups)

    def _per_group(self, group: np.ndarray, values: Floats | None = None) -> Floats:
        return np.bincount(group, values, self.frames.groups).astype(float)

    def aucs(self, weights: Floats) -> dict[str, Floats]:
        """The two headline figures alone."""
        return {"auc_matched": self.matched.curve(weights).auc(), "auc": self.overall.curve(weights).auc()}

    def __call__(self, weights: Floats) -> dict[str, Floats]:
        overall, total = self.overall.curve(weights), {name: x @ weights for name, x in self.sums.items()}
        figures = {"auc_matched": self.matched.curve(weights).auc(), "auc": overall.auc(), "ap": overall.ap()}
        areas = []
        for horizon, ranking in self.bands.items():
            curve = ranking.curve(weights)
            figures |= {f"auc_{horizon}s": curve.auc(), f"ap_{horizon}s": curve.ap()}
            areas.append(curve.partial_auc(FALSE_ALARM_LIMIT))
        both = np.where(np.isnan(figures["auc"]), np.nan, 1.0)  # Precision with one class would be 0 or 1 for anyone.
        return figures | {
            "mauc": np.mean(areas, axis=0),
            "lead_s_at_10pct": both
            * ratio(self.lead.curve(weights).positives_within(FALSE_ALARM_LIMIT), total["events"]),
            "precision": both * ratio(total["found"], total["found"] + total["false"]),
            "recall": ratio(total["found"], total["imminent"]),
            "f1": both * ratio(2 * total["found"], total["found"] + total["false"] + total["imminent"]),
            "accidents_warned": ratio(total["warned"], total["events"]),
            "lead_s": ratio(total["lead"], total["events"]),
            **{name: ratio(total[name], total[f"{name} frames"]) for name in saliency.NAMES},
        }

    @cached_property
    def false_alarms(self) -> tuple[int, float]:
        """Alarms in normal driving, and its hours."""
        period, rows = self.frames.period_s, self.frames.normal_driving
        if rows.is_empty() or np.isnan(period):
            return 0, 0.0
        return count_alarms(rows.filter(self.alarm[rows["row"].to_numpy()]), period), len(rows) * period / 3600

    def point(self) -> dict[str, float]:
        """Every figure on the data as it is, NaN where the data cannot define it."""
        count, hours = self.false_alarms
        figures = {name: float(x[0]) for name, x in self(np.ones((self.frames.groups, 1))).items()}
        return figures | {"false_alarms_per_hour": count / hours if hours else np.nan, "normal_hours": hours}


def _ramp(seconds: Floats) -> Floats:
    seconds = np.round(seconds, 3)  # Or rounding errors would break the ties between samples.
    return (seconds + 0.1) / (seconds.max() + 0.2)


def video_controls(frames: Frames) -> dict[str, Floats]:
    """Scorers that never look at the picture. A result means something only beside them."""
    rows = len(frames.sample)
    return {
        "constant": np.full(rows, 0.5),
        "noise": np.random.default_rng(0).random(rows),
        "position_in_video": _ramp(frames.driven_s),
        "position_in_sample": _ramp(frames.offset_s),
    }
