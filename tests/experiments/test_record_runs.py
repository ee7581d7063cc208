"""Runs on a user's table and on FARS, and the scoring of records without an outcome."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from roadrisk.cli.main import main
from roadrisk.core.errors import UserError
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.inference.severity import SeverityPredictor
from tests import stats19_files
from tests.crash_tables import export, fars_year, save, write_fars

pytestmark = pytest.mark.usefixtures("undrawn")
QUICK = ["--trainer.accelerator=cpu", "--wandb=disabled", "--model.size_curve=0"]
ROWS = export().with_columns(id=pl.format("P{}", pl.int_range(300)), lanes=pl.Series(["1", "2", "3+"] * 100))


def train(out, *flags, recipe="logistic"):
    assert main(["train", *map(str, [recipe, *flags, *QUICK, "--out", out])]) == 0
    return out


def scores_of(run):
    return pl.read_parquet(run / "predictions.parquet").filter(split="test").select("id", "predicted", "^p_.*$")


def assert_scores_the_test_rows_alike(run, scores):
    assert_frame_equal(scores.join(scores_of(run), "id", "semi").sort("id"), scores_of(run), abs_tol=1e-6)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    data = {"root": str(save(ROWS, folder / "crashes.csv")), "target": "severity"}
    data["classes"] = {"fatal": "KSI", "serious": "KSI", "slight": "slight"}
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"architecture": "logistic", "data": data}))
    return train(folder / "run", recipe=folder / "recipe.yaml")


def test_a_run_tests_on_the_unseen_rows_of_another_file(cli, run, tmp_path):
    new = export(100, seed=1).with_columns(id=pl.format("Q{}", pl.int_range(100)), lanes=pl.lit("2"))
    new = new.with_columns(pl.col("crash_id").str.replace("C", "D"))
    other = save(pl.concat([new, ROWS.reverse()]).rename(str.upper), tmp_path / "other.xlsx")
    cli("test", run, "--data.root", other, "--out", tmp_path / "out", "--wandb=disabled")
    assert set(scores_of(tmp_path / "out")["id"]) == {*scores_of(run)["id"], *new["id"]}
    assert_scores_the_test_rows_alike(run, scores_of(tmp_path / "out"))


def test_records_are_scored_in_their_order_and_typed_as_in_training(run, tmp_path):
    predictor, rows = SeverityPredictor(RunFolder(run)), ROWS.drop("severity").reverse()
    scores = predictor.predict(rows)
    assert scores.columns == ["id", "predicted", "p_slight", "p_KSI"] and scores["id"].equals(rows["id"])
    assert_scores_the_test_rows_alike(run, scores)
    assert not predictor.notes
    for same in (str(save(rows, tmp_path / "new.csv")), pd.read_csv(tmp_path / "new.csv", parse_dates=["date"])):
        assert_frame_equal(predictor.predict(same), scores)
    one = rows[1].with_columns(pl.col("lanes").cast(float), pl.col("speed").cast(pl.String).str.replace(r"\.", ","))
    assert_frame_equal(predictor.predict(save(one, tmp_path / "one.csv")), scores[1], abs_tol=1e-6)
    assert predictor.predict(rows.head(0)).schema == scores.schema
    odd = (
        rows.head(3).drop("id", "crash_id").with_columns(light=pl.lit("Eclipse"), speed=pl.Series(["fast", None, "9"]))
    )
    assert predictor.predict(odd)["id"].to_list() == ["1", "2", "3"]
    assert "'fast'" in predictor.notes[0] and "light in 3 rows" in predictor.notes[1]
    with pytest.raises(UserError, match="does not have: date, belt"):
        predictor.predict(rows.drop("date", "belt"))


def test_of_hundreds_of_streets_only_a_deadly_one_stands_apart(tmp_path):
    rows, street = export(3000), np.random.default_rng(0).integers(0, 200, 3000)
    street[(rows["severity"] == "fatal").arg_true()[:30]] = 200
    path = save(rows.with_columns(street=pl.format("Street {}", pl.Series(street))), tmp_path / "crashes.csv")
    predictor = SeverityPredictor(RunFolder(train(tmp_path / "run", "--data.root", path, "--data.target=severity")))
    places = predictor.modules[0].inputs.preprocessing.columns[-1]
    assert len(set(places.scaled)) < 6 and places.values[-1] == "street 200"
    three = pl.concat([rows[0]] * 3).with_columns(street=pl.Series(["Street 1", "New Street", "Street 200"]))
    usual, new, worst = predictor.predict(three)["p_fatal"]
    assert usual == pytest.approx(new) and worst > 2 * usual and "street in 1 rows" in predictor.notes[0]


def test_fars_with_folds_gives_their_mean_for_every_occupant(cli, tmp_path):
    run = train(tmp_path / "run", "--dataset=fars", "--data.root", write_fars(tmp_path / "a", fars_year()), "--folds=2")
    new, predictor = fars_year(2022), SeverityPredictor(RunFolder(run))
    cli("test", run, "--data.root", write_fars(tmp_path / "b", new), "--out", tmp_path / "out", "--wandb=disabled")
    new["person"] = new["person"].drop("INJ_SEV").reverse()
    new["accident"] = new["accident"].with_columns(RUR_URB=pl.col("ST_CASE") % 2 + 1)
    scores = predictor.predict(write_fars(tmp_path / "c", new))
    assert scores["id"].to_list() == [f"2022-{case}-{n}-1" for case, n in new["person"]["ST_CASE", "VEH_NO"].rows()]
    assert_scores_the_test_rows_alike(tmp_path / "out", scores)
    assert "40 of 80 rows are of a kind" in predictor.notes[0]
    assert_frame_equal(
        predictor.predict(write_fars(tmp_path / "e", new | {"person": new["person"][3]})), scores[3], abs_tol=1e-6
    )
    with pytest.raises(UserError, match=r"too few vehicle rows.*one download\.$"):
        predictor.predict(write_fars(tmp_path / "f", new | {"vehicle": new["vehicle"][3]}))
    with pytest.raises(UserError, match="give the folder or zip"):
        predictor.predict(save(new["person"], tmp_path / "person.csv"))
    with pytest.raises(UserError, match="do not have: AGE"):
        predictor.predict(write_fars(tmp_path / "d", new | {"person": new["person"].drop("AGE")}))


def test_stats19_without_a_severity(tmp_path):
    tables = stats19_files.tables(count=300)
    run = train(tmp_path / "run", "--dataset=stats19", "--data.root", stats19_files.write(tmp_path / "a", tables))
    predictor = SeverityPredictor(RunFolder(run))
    tables["collision"] = tables["collision"].drop("accident_severity")
    scores = predictor.predict(stats19_files.write(tmp_path / "b", tables))
    assert scores["id"].to_list() == tables["collision"]["accident_index"].to_list()
    assert np.allclose(scores.select("^p_.*$").sum_horizontal(), 1) and "100 of 300" in predictor.notes[0]
    assert_scores_the_test_rows_alike(run, scores)
    tables["vehicle"] = tables["vehicle"].drop("age_of_driver")
    with pytest.raises(UserError, match="do not have: age_of_driver"):
        predictor.predict(stats19_files.write(tmp_path / "c", tables))


def test_unknown_categories_are_named_and_marked_and_a_foreign_column_is_refused(run, refused, tmp_path):
    model = SeverityPredictor(RunFolder(run))
    scores = model.predict(ROWS.head(3).with_columns(belt=pl.Series(["none", "harness", None])))
    assert scores["unknown"].to_list() == [None, "belt", "belt"] and "'harness'" in model.notes[-1]
    recoded = save(ROWS.with_columns(pl.col("belt").replace(["belted", "none"], [1, 2])), tmp_path / "recoded.csv")
    for command in (["predict", run, recoded], ["test", run, "--data.root", recoded]):
        message = refused(*command, "--out", tmp_path / "out")
        assert "belt in 300 rows" in message and "'2'" in message and "'belted'" in message
    assert "<td>category</td><td>light, belt, lanes</td>" in (run / "report.html").read_text()
