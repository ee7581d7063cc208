"""`looming` with five folds on 44 real accident videos, and then on footage from other cameras."""

import json
from pathlib import Path
from statistics import fmean

import polars as pl

from benchmarks.process import timed
from benchmarks.real import DATA, has_data
from benchmarks.targets import record
from roadrisk.metrics.anticipation_results import score_table

OTHERS = {"ccd": "ccd", "dad": "dad", "normal_driving": "videos"}


def elsewhere(run: Path, scratch: Path) -> float:
    """`auc_matched` on the other cameras' clips as one test set."""
    tables = []
    for name, dataset in OTHERS.items():
        data = f"--dataset={dataset}", f"--data.root={DATA / 'video' / name}", "--data.skip_bad=true", "--all_splits"
        timed("-m", "roadrisk", "test", run, *data, "--wandb=disabled", "--out", out := scratch / f"{run.name}-{name}")
        tables.append(
            pl.read_parquet(out / "predictions.parquet").with_columns(pl.col("sample", "video", "group") + name)
        )
        test = json.loads((out / "metrics.json").read_bytes())["test"]
        print(f"  {name}: auc_matched {test['auc_matched']}, {test['false_alarms_per_hour']:.0f} false alarms per hour")
    metrics = score_table(pl.concat(tables))
    print(f"  together: auc_matched {metrics['test']['auc_matched']:.3f} {metrics['intervals']['auc_matched']}")
    return metrics["test"]["auc_matched"]


def timing_errors(run: Path) -> tuple[float, float]:
    """Mean seconds by which `ttc_s` is off at alarms in the last 2 s before an accident, and the best constant is."""
    lead_s = (pl.col("accident_s") - pl.col("time_s")).round(6)
    rows = pl.read_parquet(run / "predictions.parquet").filter(
        lead_s.is_between(0, 2, "right"), pl.col("risk") >= pl.col("threshold"), split="test"
    )
    return rows.select((pl.col("ttc_s") - lead_s).abs().mean(), (lead_s - lead_s.median()).abs().mean()).row(0)


def run(scratch: Path) -> None:
    if not has_data():
        return
    results = []
    for seed in range(3):
        options = f"--data.root={DATA / 'video/dada2000'}", f"--data.cache_dir={scratch / f'cache-{seed}'}", "--folds=5"
        out = scratch / f"seed-{seed}"
        seconds, _ = timed("-m", "roadrisk", "train", "looming", *options, f"--seed={seed}", "--out", out)
        print(
            "seed {}: {:.0f} s; ttc_s is off by {:.2f} s, a constant by {:.2f}".format(
                seed, seconds, *timing_errors(out)
            )
        )
        results.append(json.loads((out / "metrics.json").read_bytes())["test"] | {"other": elsewhere(out, scratch)})
    record("looming's auc_matched", fmean(result["auc_matched"] for result in results), at_least=0.92)
    record("looming's auc", fmean(result["auc"] for result in results), at_least=0.88)
    record("looming's auc_matched on other cameras", fmean(result["other"] for result in results), at_least=0.8)
