"""docs/extending.md, followed to the letter: its files are written outside the package, and its commands are run."""

import json
import re
import shlex
import shutil
import sys

import lightning as L
import polars as pl
import pytest

from tests.crash_tables import export
from tests.wheel import ROOT

PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
BRIEFLY = ["--trainer.accelerator=cpu", "--trainer.precision=32-true", "--wandb=disabled"]


@pytest.fixture
def follow(cli, no_pictures, tmp_path, monkeypatch):
    """Run the page's commands that have one of those words. Give their output."""
    files = dict(re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
    assert len(files) == len(re.findall(r"```(python|yaml)", PAGE))
    for name, code in files.items():
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(words, *flags):
        commands = [
            shlex.split(line, comments=True) for line in re.findall(rf"^roadrisk (.*(?:{words}).*)", PAGE, re.M)
        ]
        return "".join(cli(*command, *[*BRIEFLY, *flags] * (command[0] == "train")) for command in commands)

    yield run
    for name in files:
        sys.modules.pop(name.removesuffix(".py"), None)


def test_a_video_model_on_a_video_dataset(follow, scenes, tmp_path):
    shutil.copytree(scenes / "videos", tmp_path / "fleet-clips/videos")
    shutil.copy(scenes / "videos/00000.mp4", "drive.mp4")
    listed = dict(pl.read_csv(scenes / "manifest.csv").select("video", "collision_s").iter_rows())
    clips = [
        {"file": name, "van": n, "impacts_ms": [s * 1000] if s else []} for n, (name, s) in enumerate(listed.items())
    ]
    (tmp_path / "fleet-clips/clips.json").write_text(json.dumps(clips))

    assert "16 videos" in follow("fleet|gru", "--data.size=32", "--trainer.max_epochs=1")
    table = pl.read_parquet("runs/gru/predictions.parquet").filter(split="test")
    accidents = dict(table.select("video", "accident_s").iter_rows())
    assert accidents == pytest.approx({name: listed[name] for name in accidents}) and table["risk"].n_unique() > 10
    assert "width: 16" in (tmp_path / "runs/gru/config.yaml").read_text()
    assert (tmp_path / "gru-scores/report.html").is_file()


def test_a_severity_model_on_a_table_dataset(follow, cli, tmp_path):
    rows = export(1500)
    (tmp_path / "claims-2024").mkdir()
    rows.write_ndjson("claims-2024/claims.jsonl")
    rows.head(7).drop("severity").write_csv("new-crashes.csv")

    follow("gated")
    result = json.loads((tmp_path / "runs/gated/metrics.json").read_text())
    assert result["test"]["auc"] > 0.6, "Speed and the belt decide the severity."
    kept = json.loads(cli("data", "claims.Claims", "--data.root=claims-2024", "--data.since=2020", "--json"))
    assert kept["years"] == [2020, 2021] and len(pl.read_csv("gated-scores/scores.csv")) == 7

    from with_trainer import ClaimsDataModule, Linear

    trainer = L.Trainer(max_epochs=5, accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.fit(model := Linear(lr=0.05), datamodule=(data := ClaimsDataModule("claims-2024", since=2020)))
    assert trainer.test(model, datamodule=data)[0]["test/auc"] > 0.6
