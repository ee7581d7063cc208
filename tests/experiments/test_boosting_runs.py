"""CNN-XGBoost and its baselines through the command line."""

import json

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from roadrisk.datamodules.tabular.fars_variables import FIELDS
from roadrisk.datamodules.tabular.readers.simulated_table import RISK, SimulatedTable
from roadrisk.experiments.config import packaged_recipes, read_recipe
from roadrisk.lightning_modules import MODELS, checkpoints, find_model
from tests.experiments.test_severity_runs import QUICK, metrics, predictions, stats19

SEVERITY = [name for name in MODELS if find_model(name).task == "severity"]
RECIPES = [name for name in packaged_recipes() if read_recipe(name)["architecture"] in SEVERITY]
BRIEF = [*QUICK, "--model.size_curve=0"]
SEARCHES = [
    "--model.kernel_search=true",
    "--model.kernels=[[2,3],[5,3]]",
    "--model.search_epochs=1",
    "--model.search_folds=2",
    "--model.grid_search=true",
    "--model.grid={n_estimators: [2, 5], max_depth: [1, 2]}",
]
RECORDS = SimulatedTable(rows=400).read()
TABLE = RECORDS.rows.select("id", "label", *(variable.name for variable in RECORDS.variables)).rename({"label": "hurt"})


def table(folder, rows=TABLE):
    folder.mkdir(exist_ok=True)
    rows.write_csv(folder / "crashes.csv")
    return ["--dataset=table", "--data.root", folder / "crashes.csv", "--data.target=hurt"]


def fars(folder):
    """150 crashes of one driver each."""
    rng = np.random.default_rng(0)
    fixed = {"year": 2019, "veh_no": 1, "per_no": 1, "per_typ": 1, "ve_forms": 1, "permvit": 1}
    for name, fields in FIELDS.items():
        columns = {field: fixed.get(field, rng.integers(0, 5, 150)) for field in fields.split()}
        pl.DataFrame({"st_case": 10_001 + np.arange(150)} | columns).rename(str.upper).write_csv(folder / f"{name}.csv")
    return ["--dataset=fars", "--data.root", folder, "--data.crashes=all"]


def stored(run, name="best"):
    return checkpoints.read(run / f"checkpoints/{name}.ckpt")


@pytest.mark.parametrize("dataset", [stats19, fars, table])
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_runs_on_every_dataset(cli, no_pictures, tmp_path, recipe, dataset):
    options = ["--model.n_estimators=4"] if recipe.endswith(("xgboost", "forest")) else []
    options += ["--model.n_estimators=4", "--model.bags=2"] if recipe == "ensemble" else []
    options += ["--model.reduction=published"] if (recipe, dataset) == ("cnn-xgboost", fars) else []
    options += ["--model.image_size=2", "--model.layers=1"] if recipe == "mobilenet-transformer" else []
    cli("train", recipe, *dataset(tmp_path), *BRIEF, *options, "--out", run := tmp_path / "run")
    assert np.allclose(predictions(run).select("^p_.*$").sum_horizontal(), 1) and metrics(run)["cost"]["flops_per_row"]
    assert {path.name for path in run.glob("checkpoints/*")} == {"best.ckpt", "last.ckpt"}


def test_cnn_xgboost_learns_reports_and_explains(cli, tmp_path):
    names = {"speed_limit": "<b>speed</b> $limit$ " + "as posted " * 12 + "(mph)", "motorcycle": "^moto.*$"}
    rows = SimulatedTable(rows=2500).read().rows.rename({"label": "hurt"}).select(TABLE.columns).rename(names)
    classes = {"_slight": [0], "<i>killed or seriously injured in any way</i>": [1, 2]}
    flags = [*table(tmp_path, rows), f"--data.classes={json.dumps(classes)}"]
    flags += ["--trainer.max_epochs=3", "--model.size_curve=1", "--model.n_estimators=30", "--model.variance=1"]
    cli("train", "cnn-xgboost", *flags, "--wandb=disabled", "--out", run := tmp_path / "run")
    result, page = metrics(run), (run / "report.html").read_text()
    assert result["test"]["auc"] > 0.75 and result["cost"]["trees"] == 30
    small, whole = result["fitting"][0]["sizes"]
    assert whole["rows"] == pytest.approx(3 * small["rows"], abs=3)
    assert whole["val_auc"] == pytest.approx(result["val"]["auc"])
    assert page.count('src="data:image/png') == 6 and "<b>speed" not in page and "<i>" not in page
    torch.testing.assert_close(stored(run, "last")["state_dict"], stored(run)["state_dict"])

    cli("explain", run, "--rows=40", "--background=8", "--out", tmp_path / "why")
    ranking = json.loads((tmp_path / "why/explanation.json").read_text())["ranking"]
    assert {row["title"] for row in ranking[:3]} < {names.get(name, name) for name in RISK}


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_only_the_paper_protocol_lets_scaling_and_pca_see_test_rows(cli, no_pictures, tmp_path, protocol):
    flags = ["cnn-xgboost", *BRIEF, *SEARCHES, f"--protocol={protocol}"]
    cli("train", *flags, *table(tmp_path / "a"), "--out", first := tmp_path / "first")
    tested = pl.col("id").is_in(predictions(first).filter(split="test")["id"].implode())
    changed = TABLE.with_columns(pl.when(tested).then(pl.col("age_of_driver") + 20).otherwise("age_of_driver"))
    cli("train", *flags, *table(tmp_path / "b", changed), "--out", second := tmp_path / "second")
    (found,), (again,) = metrics(first)["fitting"], metrics(second)["fitting"]
    kernels, grid = found["kernel_search"], found["grid_search"]
    assert kernels["chosen"] == min(kernels["results"], key=lambda row: row["mape"])["kernel"]
    assert checkpoints.load(first / "checkpoints/best.ckpt").network.kernel == kernels["chosen"]
    assert len(grid["results"]) == 4 and metrics(first)["cost"]["trees"] == 3 * grid["chosen"]["n_estimators"]
    assert "Grid search" in (first / "report.html").read_text()
    cards = [stored(run)["roadrisk"] for run in (first, second)]
    if protocol == "strict":
        torch.testing.assert_close(stored(first)["state_dict"], stored(second)["state_dict"], atol=0, rtol=0)
        assert found == again and cards[0]["inputs"]["columns"] == cards[1]["inputs"]["columns"]
    else:
        assert found["pca"]["rows"] == 400 and found["pca"] != again["pca"]
        assert cards[0]["inputs"]["columns"] != cards[1]["inputs"]["columns"]
        assert cards[0]["fitted"].items() >= {"scale": 1, "offsets": [0], "rule": [1]}.items()


def test_folds_and_a_start_from_another_run(cli, refused, no_pictures, tmp_path):
    flags = [*BRIEF, "--data.rows=400", "--model.n_estimators=3"]
    cli("train", "xgboost", *flags, "--folds=2", "--model.rebalance=both", "--out", trees := tmp_path / "trees")
    cli("test", trees, "--out", tmp_path / "again", "--wandb=disabled")
    assert_frame_equal(predictions(tmp_path / "again"), predictions(trees).filter(split="test"))
    assert "no weights" in refused("train", "xgboost", "--init", trees / "checkpoints/fold-1/best.ckpt")

    cli("train", "cnn-xgboost", *flags, "--model.kernel=2", "--out", first := tmp_path / "first")
    cli("train", "cnn-xgboost", *flags, "--data.table_seed=1", "--init", first, "--out", second := tmp_path / "second")
    old, new = stored(first)["state_dict"], stored(second)["state_dict"]
    same = {key for key in old if torch.is_tensor(old[key]) and torch.equal(old[key], new[key])}
    assert same == {"network.reduction.weight", "network.reduction.bias"}


def test_two_processes_search_once_and_end_with_one_model(cli, installed, no_pictures, tmp_path):
    flags = [*BRIEF, *SEARCHES, "--model.size_curve=1", "--data.rows=505", "--trainer.devices=2"]
    installed.python("-m", "roadrisk", "train", "cnn-xgboost", *flags, "--out", tmp_path / "two")
    # Each process scored half of the rows with the model that it held, and calibration came from both.
    cli("test", tmp_path / "two", "--out", tmp_path / "one", "--wandb=disabled")
    two = predictions(tmp_path / "two")
    assert_frame_equal(predictions(tmp_path / "one"), two.filter(split="test"))
    val = two.filter(split="val")
    assert val["p_serious"].mean() == pytest.approx((val["label"] == "serious").mean(), abs=1e-3)
    assert metrics(tmp_path / "two")["provenance"]["processes"] == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("xgboost --model.lr=0.3", "unknown option"),
        ("xgboost --model.all_rows=true", "needs --protocol paper"),
        ("xgboost --protocol=paper --data.scaling=rank", "would see the test's classes"),
        ('xgboost --model.grid={"max_depth":[2]}', "the search is off"),
        ('xgboost --protocol=paper --model.grid={"max_dept":[2]}', "Did you mean max_depth?"),
        ('xgboost --protocol=paper --model.grid={"max_depth":[2.5]}', "whole numbers"),
        ("cnn-xgboost --model.reduction=published", "lacks SPEED"),
    ],
)
def test_mistakes(refused, tmp_path, words, message):
    assert message in refused("train", *words.split(), "--data.rows=400", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
