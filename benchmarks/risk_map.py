"""Models trained on simulated scenes, and how often their risk map's peak lies on the colliding object."""

import json
from pathlib import Path

import polars as pl

from benchmarks.process import timed
from roadrisk.datamodules.video.labels import IMMINENT_S


def peaks_on_object(run: Path, scenes: Path) -> pl.DataFrame:
    """Per test accident, the share of its last second with the peak, or the picture's middle, in the box."""
    lens = json.loads((scenes / "camera.json").read_bytes())
    lead_s = (pl.col("accident_s") - pl.col("time_s")).round(6)
    frames = pl.read_parquet(run / "predictions.parquet").filter(
        lead_s.is_between(0, IMMINENT_S, "right"), split="test"
    )
    boxes = pl.read_csv(scenes / "objects.csv").filter(collides=1)

    def inside(x: pl.Expr, y: pl.Expr) -> pl.Expr:
        across, down = (x * lens["width"]).is_between("left", "right"), (y * lens["height"]).is_between("top", "bottom")
        return (across & down).fill_null(False).mean()

    joined = frames.join(boxes, ["video", "time_s"], "left").group_by("video")
    return joined.agg(peak=inside(pl.col("peak_x"), pl.col("peak_y")), middle=inside(pl.lit(0.5), pl.lit(0.5)))


def run(scratch: Path) -> None:
    for recipe in ("camera", "looming"):
        out, cache = scratch / recipe, scratch / f"{recipe}-cache"
        seconds, peak_gb = timed("-m", "roadrisk", "train", recipe, "--out", out, "--data.cache_dir", cache)
        test = json.loads((out / "metrics.json").read_bytes())["test"]
        print(f"{recipe}: auc {test['auc']:.3f}; {seconds:.0f} s and {peak_gb:.1f} GB from empty caches")
        hits = peaks_on_object(out, next(cache.glob("simulated-*")))
        for name in ("peak", "middle"):
            shares = hits[name].to_numpy()
            print(
                f"  {name}: on it in {(shares > 0.5).sum()} of {len(shares)} accidents, {shares.mean():.0%} of frames"
            )
