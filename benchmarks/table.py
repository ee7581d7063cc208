"""`roadrisk data table` on a generated export, beside pandas and scikit-learn; and `predict` on one record of it."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.process import timed
from benchmarks.targets import record

BARE = "import polars, sys; polars.read_csv(sys.argv[1])"
BY_HAND = """
import sys, pandas
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import TargetEncoder
rows = pandas.read_csv(sys.argv[1], parse_dates=["date"])
label, date = rows.pop("severity").factorize()[0], rows.pop("date").dt
rows = rows.drop(columns="crash_id").assign(season=date.month % 12 // 3, weekday=date.day_of_week, hour=date.hour)
for name in rows:
    column = pandas.qcut(rows[name], 32, labels=False) if rows[name].nunique() > 100 else rows[name]
    for k, share in enumerate(TargetEncoder().fit_transform(column.to_frame(), label).T):
        roc_auc_score(label == k, share)
"""
MODEL_ALONE = """
import sys, pathlib, numpy
from roadrisk.lightning_modules import checkpoints
model = checkpoints.load(pathlib.Path(sys.argv[1], "checkpoints/best.ckpt"))
model.score(numpy.zeros((1, model.inputs.variables)))
"""


def generate(path: Path, rows: int) -> None:
    """Twenty inputs: words, codes, amounts and a date with its time."""
    rng, words = np.random.default_rng(0), pl.Series([f"Value {i}" for i in range(8)])
    table = {"crash_id": "C" + (pl.int_range(rows, eager=True) // 2).cast(pl.String)}
    table["date"] = pl.from_epoch(pl.Series(rng.integers(25_000_000, 28_000_000, rows) * 60)).dt.strftime("%F %R")
    table |= {f"word_{i}": words.gather(rng.integers(0, 8, rows)) for i in range(9)}
    table |= {f"code_{i}": pl.Series(rng.integers(0, 90, rows)) for i in range(7)}
    table |= {f"amount_{i}": pl.Series(rng.normal(50, 20, rows).round(2)) for i in range(3)}
    table["severity"] = pl.Series(["slight", "serious", "fatal"]).gather(rng.choice(3, rows, p=[0.8, 0.17, 0.03]))
    pl.DataFrame(table).write_csv(path)


def one_record(scratch: Path, table: Path) -> None:
    pl.read_csv(table, n_rows=1).drop("severity").write_csv(one := scratch / "record.csv")
    data = ["--data.root", str(table), "--data.target=severity", "--wandb=disabled"]
    timed("-m", "roadrisk", "train", "ensemble", *data, "--out", run := scratch / "run")
    seconds, _ = timed("-m", "roadrisk", "predict", run, one, "--out", scratch / "scores")
    alone, _ = timed("-c", MODEL_ALONE, run)
    record("Predicting one record, over importing, loading and running the model", seconds / alone, at_most=1.5)


def run(scratch: Path) -> None:
    for rows in (10_000, 1_000_000):
        generate(path := scratch / f"{rows}.csv", rows)
        seconds, memory = timed("-m", "roadrisk", "data", "table", "--data.root", path, "--data.target", "severity")
        bare, by_hand = (timed("-c", script, path)[0] for script in (BARE, BY_HAND))
        print(
            f"{rows:,} rows ({path.stat().st_size / 1e6:.0f} MB): {seconds:.1f} s and {memory:.2f} GB; "
            f"{by_hand / seconds:.1f}x as fast as pandas and scikit-learn, {seconds / bare:.1f}x the bare read",
            flush=True,
        )
    one_record(scratch, scratch / "10000.csv")
