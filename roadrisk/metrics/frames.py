"""One split of the predictions table, as the arrays that every video metric starts from."""

from functools import cached_property

import numpy as np
import polars as pl

from roadrisk.core.arrays import Floats
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S, GAP_S
from roadrisk.datamodules.video.labels import Timeline


def running_max(values: Floats, run: np.ndarray) -> Floats:
    """The maximum so far, starting again with each value of `run`."""
    return pl.DataFrame({"x": values, "run": run}).select(pl.col("x").cum_max().over("run"))["x"].to_numpy()


class Frames:
    """Rows in the order of sample and time. Samples, groups and events are numbered from 0.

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
        self.sample, self.group, self.event = (
            derived[name].cast(pl.Int64).to_numpy() for name in ("sample", "group", "event")
        )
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
