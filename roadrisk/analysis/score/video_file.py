"""A table with a score for each frame."""

import polars as pl

from roadrisk.analysis.score.columns import Columns
from roadrisk.core.errors import UserError
from roadrisk.metrics.saliency import NAMES

MAX_FRAMES = 10_000_000
RISK = ("risk", "score")
OF_GAZE = (*NAMES, *(f"centre_{name}" for name in NAMES))
SAMPLE = ("split", "sample")


def _seconds(columns: Columns, name: str | None, fps: float | None) -> pl.Series:
    """A column of times, which counts frames if its name says so."""
    if name is None or "frame" not in name.lower():
        return columns.numbers(name)
    if fps is None:
        raise UserError(f"{columns.path}: {name} counts frames, so give their rate with --fps.")
    return columns.numbers(name) / fps


def _of_the_sample(columns: Columns, table: pl.DataFrame, column: str, name: str) -> pl.DataFrame:
    """A time that only some of a sample's rows give holds for all of them, if it is the only one."""
    value = pl.col(column)
    unclear = table.select(value.is_null() & (value.drop_nulls().n_unique().over(SAMPLE) > 1)).to_series()
    columns.refuse(unclear, name, "Its video has several, so every row needs the one that it is measured against.")
    return table.with_columns(value.fill_null(value.max().over(SAMPLE)))


def _events(columns: Columns, table: pl.DataFrame, fps: float | None) -> pl.DataFrame:
    name = columns.need("the time of the accident, empty for none", "accident_s", "collision_s", "accident_frame")
    onset = columns.name("onset_s", "onset_frame")
    accident_s, onset_s = pl.col("accident_s"), pl.col("onset_s")
    table = table.with_columns(accident_s=_seconds(columns, name, fps), onset_s=_seconds(columns, onset, fps))
    labels = columns.numbers(columns.name("label"))
    # The field's lists give a clip without an accident -1, or label it 0 and give it any time.
    label = pl.lit(table.with_columns(label=labels).select(pl.col("label").max().over(SAMPLE)).to_series())
    table = table.with_columns(pl.when((time >= 0) & label.ne_missing(0)).then(time) for time in (accident_s, onset_s))
    columns.refuse(table["accident_s"] == 0, name, "No frame comes before that. Leave it empty for no accident.")
    table = _of_the_sample(columns, table, "accident_s", name)
    columns.refuse(table.select(accident_s.is_null() & (label > 0)).to_series(), name, "Its label says there is one.")
    if onset:
        late = table.select(onset_s.is_not_null() & (onset_s <= accident_s).ne_missing(True)).to_series()
        columns.refuse(late, onset, f"It needs a {name} that is no earlier.")
    return table.with_columns(onset_s.fill_null(onset_s.max().over(*SAMPLE, "accident_s")))


def read_frames(columns: Columns, fps: float | None) -> pl.DataFrame:
    """The predictions table. It has thresholds only if the file does."""
    if columns.rows > MAX_FRAMES:
        raise UserError(f"{columns.path}: has more than the limit of {MAX_FRAMES:,} frames.")
    video = columns.need("the video's name", "video", "sample")
    sample, group = columns.name("sample") or video, columns.name("group") or video
    time = columns.need("the frame's time", "time_s", "frame")
    table = pl.DataFrame(
        {"split": columns.splits()}
        | {ours: columns.names_in(name) for ours, name in (("sample", sample), ("video", video), ("group", group))}
        | {"time_s": _seconds(columns, time, fps), "risk": columns.probabilities(columns.need("the score", *RISK))}
    )
    columns.refuse(~(table["time_s"] >= 0).fill_null(False), time, "It must be 0 or more.")
    for ours, name in (("video", video), ("group", group)):
        changes = table.select(pl.col(ours) != pl.col(ours).first().over(SAMPLE)).to_series()
        columns.refuse(changes, name, f"An earlier row of this {sample} has another.")
    repeated = ~table.select(pl.struct(*SAMPLE, "time_s").is_first_distinct()).to_series()
    columns.refuse(repeated, time, f"Its {sample} has that already. Name overlapping windows in a column `sample`.")
    table = _events(columns, table, fps)
    if threshold := columns.name("threshold"):
        table = table.with_columns(threshold=columns.numbers(threshold))
        columns.refuse(table["threshold"].is_null(), threshold, "Give every row one, or delete the column.")
    if fold := columns.name("fold"):
        table = table.with_columns(fold=columns.text(fold))
    gaze = {ours: columns.numbers(found) for ours in OF_GAZE if (found := columns.name(ours))}
    return columns.held_out(table.with_columns(**gaze))
