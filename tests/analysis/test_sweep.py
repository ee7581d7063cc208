import json
import os
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest
from filelock import FileLock
from polars.testing import assert_frame_equal

from roadrisk.analysis.sweeps import jobs
from roadrisk.analysis.sweeps.definition import packaged_sweeps, read_grid, read_sweep
from roadrisk.cli.main import main

TABLE = ["--data.rows=500", "--wandb=disabled", "--trainer.accelerator=cpu"]
# A difference is tested only with five test rows of the rarest class.
GRID = ["logistic", "--grid", "data.select=2,null", "--model.size_curve=0", "--data.test_fraction=0.45", *TABLE]


def hasten(patch):
    """A run's own pictures and intervals are tested elsewhere, and would take most of the time here."""
    for name in ("anticipation_figures", "severity_figures", "severity_fitting"):
        patch.setattr(f"roadrisk.reports.{name}.draw", lambda *_: {})
    patch.setattr("roadrisk.metrics.intervals.REPLICATES", 50)
    patch.setattr("roadrisk.metrics.intervals.PAIRED_REPLICATES", 50)


@pytest.fixture
def drawn(monkeypatch):
    hasten(monkeypatch)


@pytest.fixture
def quick(drawn, monkeypatch):
    monkeypatch.setattr("roadrisk.analysis.comparison.report.draw", lambda *_: {})


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Two variants by two seeds. Tests must not change it."""
    out = tmp_path_factory.mktemp("swept") / "sweep [1]"
    with pytest.MonkeyPatch.context() as patch:
        hasten(patch)
        assert main(["sweep", *GRID, "--seeds=2", f"--out={out}"]) == 0
    return out


@pytest.fixture
def copy(swept, tmp_path, quick):
    return shutil.copytree(swept, tmp_path / "copy")


@pytest.fixture
def video(small):
    few = ["--data.scenes=6", "--data.rate=1", "--data.window_s=2", "--data.batch_size=2"]
    return [*small, *few, "--trainer.limit_train_batches=1"]


CAMERA = ["--model.backbone=test_resnet", "--model.pretrained=false", "--model.width=16"]


def results(out):
    return pl.read_csv(out / "results.csv", glob=False)


def written(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("runs/*/metrics.json")}


def run_of(sweep, select, seed):
    return sweep / "runs" / f"data.select-{select}-seed-{seed}"


@pytest.mark.parametrize("name", packaged_sweeps())
def test_every_packaged_sweep_runs_on_simulated_data(name, cli, video, tmp_path, request):
    request.getfixturevalue("drawn" if name in ("fars-models", "ear-baselines") else "quick")
    table = [*TABLE, "--trainer.max_epochs=1", "--trainer.limit_train_batches=1"]
    flags = {
        "ear": [*video, *CAMERA] if name == "ear-baselines" else video,
        "camera": [*video, *CAMERA],
        "stats19": [*table, "--model.image_size=10"],
        "fars": [
            *table,
            "--model.size_curve=1" if name == "fars-models" else "--model.search_epochs=1",
            "--model.n_estimators=5",
        ],
    }
    shown = cli("sweep", name, *flags[name.split("-")[0]], "--out", tmp_path)
    sweep, text, rows = read_sweep(name), (tmp_path / "results.md").read_text(), results(tmp_path)
    assert rows["variant"].to_list() == list(sweep.variants) and rows["auc"].is_between(0, 1).all()
    assert "SIMULATED" in shown and "SIMULATED" in text and "Control: " in text
    for table in sweep.tables:
        assert {figure for figure, _ in table.columns.values()} <= set(rows.columns)
        for label, figures in table.quoted.items():
            row = rf"\| {re.escape(label if label in sweep.variants else f'{label} (quoted)')} \|.*"
            assert bool(re.search(row + re.escape(" | ".join(figures)), text)) == (not table.datasets)
    if name == "fars-models":
        page = (tmp_path / "report.html").read_text()
        assert page.count("data:image/png") == 6 and "http" not in re.sub(r'"data:[^"]*"', "", page)
    if name == "camera-frame-drop":
        assert len(list(tmp_path.rglob("best.ckpt"))) == 5


def test_quoted_figures_are_in_the_papers(shared):
    papers = {"ear": "ear-ccpm-net", "camera": "camera", "stats19": "mobilenet-transformer", "fars": "cnn-xgboost"}
    for name in packaged_sweeps():
        text = (shared / "papers" / f"{papers[name.split('-')[0]]}.txt").read_text().replace(" M\t", "\t")
        for table in read_sweep(name).tables:
            for figures in table.quoted.values():
                assert re.search("\t" + re.escape("\t".join(figures)) + "[\t\n]", text), (name, figures)


def test_a_shared_training_run_gives_what_its_own_would(cli, video, quick, tmp_path):
    flags = [*video, "--data.train_fraction=0.5"]
    cli("sweep", "ear", "--grid=data.frame_drop=0,0.6", *flags, "--out", tmp_path / "sweep")
    cli("train", "ear", "--data.frame_drop=0.6", *flags, "--out", tmp_path / "alone")
    whole, shared = (tmp_path / "sweep" / "runs" / f"data.frame_drop-{drop}-seed-0" for drop in (0, 0.6))
    tables = [pl.read_parquet(run / "predictions.parquet") for run in (whole, shared, tmp_path / "alone")]
    assert not (shared / "checkpoints").exists() and not tables[0].equals(tables[1])
    assert_frame_equal(tables[1], tables[2])
    notes = [
        json.loads((run / "metrics.json").read_text())["provenance"]["notes"] for run in (shared, tmp_path / "alone")
    ]
    assert notes[0] == notes[1]


def test_a_run_is_what_train_makes_and_the_summary_is_of_the_runs(cli, swept, quick, tmp_path):
    cli("train", run_of(swept, 2, 1) / "config.yaml", "--wandb=disabled", "--out", tmp_path / "again")
    auc = results(swept).filter(variant="data.select=2")["auc"]
    assert auc[1] == json.loads((tmp_path / "again" / "metrics.json").read_text())["test"]["auc"]
    summary = pl.read_csv(swept / "summary.csv", glob=False).filter(metric="auc")
    row = summary.row(0, named=True)
    assert (row["mean"], row["sd"]) == pytest.approx((auc.mean(), auc.std()))
    # The full model is the point that leaves the recipe as it is, and need not come first.
    assert row["against"] == "data.select=null"
    assert row["difference"] == pytest.approx(row["mean"] - summary["mean"][1])


def test_run_again_it_skips_redoes_and_adds_seeds(cli, copy):
    before, cut = written(copy), run_of(copy, 2, 1)
    (cut / "metrics.json").unlink()
    (cut / "checkpoints" / "mine.txt").write_text("keep me")
    cli("sweep", *GRID, "--seeds=3", "--out", copy)
    after = written(copy)
    assert len(after) == len(results(copy)) == 6
    assert [name for name in before if after[name] != before[name]] == [cut.name]
    assert [path.read_text() for path in copy.rglob("mine.txt")] == ["keep me"]


def test_it_never_mixes_results(refused, copy, tmp_path):
    before = written(copy)
    assert "data.rows 500 and not 600" in refused("sweep", *GRID, "--data.rows=600", "--out", copy)
    assert "no such variant" in refused("sweep", "naive-bayes", *TABLE, "--out", copy)
    assert "other than a sweep" in refused("sweep", *GRID, "--out", tmp_path)
    with FileLock(copy / ".sweep.lock"):
        assert "at work" in refused("sweep", *GRID, "--out", copy)
    assert written(copy) == before


def test_without_out_it_goes_on_until_the_data_changes(cli, refused, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{n % 7},{n % 11},{'bad' if n % 3 == 0 else 'fine'}" for n in range(150)]
    flags = ["--data.root=t.csv", "--data.target=y", "--data.classes", "fine", "bad", "--wandb=disabled"]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,y", *rows]))
    cli("sweep", "naive-bayes", *flags, "--model.size_curve=0")
    (folder,) = (tmp_path / "runs").iterdir()
    before = written(folder)
    cli("sweep", "naive-bayes", *flags, "--model.size_curve=0")
    assert list((tmp_path / "runs").iterdir()) == [folder] and written(folder) == before
    (tmp_path / "t.csv").write_text("\n".join(["a,b,y", *rows[1:]]))
    assert "data has changed" in refused("sweep", "naive-bayes", *flags, "--model.size_curve=0", "--out", folder)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("cnn --grid model.lr=0.1,9", "must be from 0 to 1"),
        ("logistic --grid data.rows=500,3", "--data.rows 3"),
        ("logistic --grid data.rows=500,many", "data.rows"),
        ("logistic --grid data.rows=500,500", "once"),
        ("logistic --grid data.val_fraction=0.1,0.10", "one and the same"),
        ("logistic --grid data.rows", "write an option and its values"),
        ("logistic --grid data.rows=500 data.select=2", "a --grid for each"),
        ("logistic --grid seed=1,2", "--seeds"),
        ("logistic --grid data.rowz=500,600", "Did you mean data.rows"),
        ("logistic --grid data.rows=500,600 --data.rows 700", "no effect"),
        ("logistic --model.t2i_layers 1", "no variant has"),
        ("logistic --trainer.max_epochs 0", "above 0"),
        ("logistic --grid recipe=logistic,ear", "video models or severity models"),
        ("logistic --metrics aucc", "Did you mean auc"),
        ("logistic --against nobody", "no such variant"),
        ("logistic --seeds 0", "--seeds 0"),
        ("ear-modules --grid model.fusion=true,false", "defined by"),
        ("ear-module", "Did you mean ear-modules"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(refused, tmp_path, words, cause):
    assert cause in refused("sweep", *words.split(), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_video_model_is_built_before_the_first_run(refused, video, tmp_path):
    for axis, cause in (("model.t2i_layers=1,9", "from 0 to 4"), ("model.text_width=16,32", "has width 16")):
        flags = [flag for flag in video if not flag.startswith(f"--{axis.split('=')[0]}")]
        assert cause in refused("sweep", "ear", "--grid", axis, *flags, "--out", tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("variants: {a: {}}", "names no recipe"),
        ("recipe: cnn\nvariants:\n  a: {}\n  a: {model.lr: 1}", "line 4: a is given twice"),
        ("recipe: cnn\nvariant: {}", "Did you mean variants"),
        ("recipe: cnn\ngrid: {model.lr: 0.1}", "must be a list"),
        ("recipe: cnn\nseeds: [1, 2]", "whole number"),
        ("recipe: cnn\ntables: {T: {columns: {A: auc}, quoted: {x: [1, 2]}}}", "2 figures"),
    ],
)
def test_mistakes_in_a_file(refused, tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    assert cause in refused("sweep", tmp_path / "mine.yaml", "--out", tmp_path / "out")


def test_a_comma_in_brackets_is_part_of_a_value():
    assert read_grid(["data.augment=[crop,flip],false"]) == {"data.augment": ["[crop,flip]", "false"]}


def test_a_failed_run_is_listed_and_labels_stay_text(refused, quick, tmp_path, monkeypatch):
    from roadrisk.experiments import run as training

    label, train, groups = "=1+1 <b> | 50% a_b & \\x", training.train, []

    def failing(config, *rest, **more):
        groups.append(os.environ["WANDB_RUN_GROUP"])
        if config.architecture == "decision-tree":
            raise MemoryError("none left")
        train(config, *rest, **more)

    monkeypatch.setattr(training, "train", failing)
    variants = {"full": {}, "tree": {"recipe": "decision-tree"}, label: {"data": {"select": 3}}}
    (tmp_path / "mine.yaml").write_text(json.dumps({"recipe": "logistic", "variants": variants}))
    out = tmp_path / "out"
    assert "1 of 3 runs failed" in refused(
        "sweep", tmp_path / "mine.yaml", "--model.size_curve=0", *TABLE, "--out", out
    )
    status = dict(results(out).select("variant", "status").rows())
    assert status == {"full": "finished", f"'{label}": "finished", "tree": "failed"}
    page = (out / "report.html").read_text()
    assert "MemoryError: none left" in page and "&lt;b&gt;" in page and "With one seed" in page
    assert r"| =1+1 \<b> \| 50% a_b \& \\x |" in (out / "results.md").read_text()
    assert (
        r"\textless{}b\textgreater{} \textbar{} 50\% a\_b \& \textbackslash{}x &" in (out / "results.tex").read_text()
    )
    assert groups == ["out"] * 3 and "WANDB_RUN_GROUP" not in os.environ


def test_workers_share_the_runs_and_a_dead_one_stops_nothing(refused, swept, quick, tmp_path, monkeypatch):
    start_next, started = jobs.Worker.start_next, []

    def killing_the_first(worker):
        start_next(worker)
        if not started:
            worker.process.kill()
        started.append(worker.seat.name)

    monkeypatch.setattr(jobs.Worker, "start_next", killing_the_first)
    message = refused("sweep", *GRID, "--seeds=2", "--trainer.devices=2", "--out", tmp_path)
    assert "1 of 4 runs failed" in message and "status -9" in message and set(started) == {"cpu:0", "cpu:1"}
    both = results(tmp_path).filter(status="finished").join(results(swept), ["variant", "seed"])
    assert len(both) == 3 and both["auc"].to_list() == pytest.approx(both["auc_right"].to_list())


def test_each_worker_sees_one_of_the_visible_gpus():
    for environment, expected in (({}, ["0", "2"]), ({"CUDA_VISIBLE_DEVICES": "4,5,7"}, ["4", "7"])):
        assert [
            seat.environment["CUDA_VISIBLE_DEVICES"] for seat in jobs.seats("cuda", [0, 2], environment)
        ] == expected


def test_report_groups_repeats_and_needs_no_torch(swept, tmp_path):
    runs = [run_of(swept, select, seed) for select in ("null", 2) for seed in (0, 1)]
    code = "import sys; from roadrisk.cli.main import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "report", *runs, runs[0], "--out", tmp_path], check=True)
    ours, theirs = (pl.read_csv(out / "summary.csv", glob=False).drop_nulls("p") for out in (tmp_path, swept))
    assert ours.select("variant", "pairs").rows() == [("logistic, data.select=2", 2)]
    assert ours["difference"].item() == pytest.approx(theirs["difference"].item())


def test_report_takes_a_sweep_and_the_output_of_test(cli, swept, quick, tmp_path):
    shown = cli("report", swept, "--against=data.select=2", "--metrics=log_loss,paper.f1", "--out", tmp_path / "a")
    assert "Log loss, against data.select=2" in shown
    cli("test", run := run_of(swept, 2, 0), "--wandb=disabled", "--out", tmp_path / "tested")
    assert "Every difference is within noise" in cli("report", run, tmp_path / "tested", "--out", tmp_path / "b")


def test_report_refuses_other_test_data(refused, copy, tmp_path):
    def message(*runs):
        return refused("report", *runs, "--out", tmp_path / "out")

    full, small = run_of(copy, "null", 0), run_of(copy, 2, 0)
    assert re.search("other rows.*seed", message(full, run_of(copy, 2, 1)))
    table = pl.read_parquet(small / "predictions.parquet")
    table.with_columns(label=pl.col("label").replace("serious", "slight")).write_parquet(small / "predictions.parquet")
    assert "other labels" in message(full, small)
    (small / "metrics.json").write_text("{")
    assert "damaged" in message(full, small)
    assert "not a run" in message(full, tmp_path)
    assert not (tmp_path / "out").exists()
