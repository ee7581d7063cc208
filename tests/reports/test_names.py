"""A user's names stay text in every page and CSV file, whatever they look like."""

import csv
import re
import shutil

import polars as pl

from roadrisk.experiments.run_folder import RunFolder
from tests.crash_tables import export

NAME = "=1+1 <img src=x onerror=a()>"


def check_outputs(folder, pages):
    assert len(list(folder.rglob("*.html"))) == pages
    for page in folder.rglob("*.html"):
        assert "<img src=x" not in page.read_text(encoding="utf-8"), page
    sheets = {path: list(csv.reader(path.read_text(encoding="utf-8").splitlines())) for path in folder.rglob("*.csv")}
    cells = {cell for rows in sheets.values() for row in rows for cell in row}
    assert any(cell.startswith("'=1+1") for cell in cells) and not [cell for cell in cells if re.match("[=@+]", cell)]


def test_a_table(cli, no_pictures, tmp_path):
    rows = export().with_columns(pl.col("crash_id", "light", "severity").str.replace("^", NAME))
    rows.rename({"speed": NAME, "light": f"@{NAME}"}).write_csv(table := tmp_path / f"{NAME}.csv")
    classes = ",".join(f'"{NAME}{name}"' for name in ("slight", "serious", "fatal"))
    out, quiet = tmp_path / "out", "--wandb=disabled"
    data = ["--data.root", table, "--data.target=severity", "--data.classes", f"[{classes}]"]
    cli("train", "logistic", *data, "--model.size_curve=0", quiet, "--out", run := out / NAME)
    cli("predict", run, table, "--out", out / "predicted")
    cli("explain", run, "--rows=4", "--background=2", "--out", out / "explained")
    cli("audit", run, "--out", out / "audited")
    cli("score", run / "predictions.parquet", "--out", out / "scored")
    cli("report", run, "--out", out / "compared")
    check_outputs(out, pages=5)


def test_videos(cli, no_pictures, scenes, tmp_path):
    shutil.copytree(scenes / "videos", tmp_path / "data" / NAME)
    manifest = pl.read_csv(scenes / "manifest.csv").with_columns(pl.col("video").str.replace("videos", NAME))
    manifest = manifest.select("video", "collision_s", group="video", text="video", light=pl.lit(NAME))
    manifest.write_csv(tmp_path / "data/manifest.csv")
    (recipe := tmp_path / f"{NAME}.yaml").write_text("architecture: tests.mark_detector.MarkDetector")
    out, flags = tmp_path / "out", ["--data.size=32", "--trainer.max_epochs=1", "--trainer.accelerator=cpu"]
    cli("train", recipe, "--data.root", tmp_path / "data", *flags, "--wandb=disabled", "--out", run := out / NAME)
    cli("predict", run, shutil.copy(scenes / "videos/00000.mp4", tmp_path / f"{NAME}.mp4"), "--out", out / "predicted")
    cli("audit", run, "--videos=2", "--out", out / "audited")
    cli("score", run / "predictions.parquet", "--out", out / "scored")
    cli("report", run, "--out", out / "compared")
    check_outputs(out, pages=5)


def test_a_negative_number_is_no_formula(tmp_path):
    words = pl.Series(["-1", "-2.5", "-1+1", "-A1", "a=b", None])
    RunFolder(tmp_path).write("a.csv", pl.DataFrame({"=x": words, "y": words.cast(pl.Categorical)}))
    kept = ["-1", "-2.5", "'-1+1", "'-A1", "a=b", None]
    assert pl.read_csv(tmp_path / "a.csv").to_dict(as_series=False) == {"'=x": kept, "y": kept}
