"""What a table run's training and test have in common."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier

from roadrisk.analysis.audit.findings import Finding, listed
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import Preprocessing
from roadrisk.datamodules.tabular.records import Variable
from roadrisk.datamodules.tabular.table.overlap import contents

# For each fold, the rows that were tested, and those that were trained or validated on.
Folds = Sequence[tuple[pl.DataFrame, pl.DataFrame]]
RARE = 3  # Inputs that more training rows have describe a kind of crash, and not one.
FITTING_ROWS, FEWEST_ROWS = 20_000, 20
SURE, MATERIAL = 3, 0.2  # Standard errors, and the share of the twins that must be copies.
CONTENT = " content"  # No variable's name starts with a space.


def shared_crashes(folds: Folds, *, named: bool) -> Finding:
    shared = pl.concat([tested.join(fitted, "group", "semi") for tested, fitted in folds])
    rows, crashes = sum(len(tested) for tested, _ in folds), shared["group"].unique().sort().to_list()
    evidence = {"test_rows": rows, "of_a_crash_in_training": len(shared), "shared_crashes": len(crashes)}
    if not (crashes or named):
        raise UserError("no column names the crash. If several rows can share one, train with --data.group.")
    if not crashes:
        return Finding("clear", "No. Each crash lies on one side of the split.", [evidence])
    answer = (
        f"Yes. {len(shared):,} of the {rows:,} test rows are of crashes that the model has seen other rows of. "
        "Train with --data.split crash."
    )
    return Finding("problem", answer, [evidence | {"such_as": listed(crashes)}])


def _twins(tested: pl.DataFrame, fitted: pl.DataFrame, variables: Sequence[Variable]) -> pl.DataFrame:
    """Test rows with the rare inputs of another crash's training row: whether their outcomes agree, and the chance."""
    names = [variable.name for variable in variables]
    tested, fitted = (rows.with_columns(contents(rows[names]).alias(CONTENT)) for rows in (tested, fitted))
    rare = fitted.filter(pl.len().over(CONTENT) <= RARE).unique(CONTENT, keep="first", maintain_order=True)
    twins = rare.select(CONTENT, **{" id": "id", " group": "group", " label": "label"})
    pairs = tested.join(twins, CONTENT, maintain_order="left").filter(pl.col("group") != pl.col(" group"))
    pairs, chance = pairs.unique(CONTENT, keep="first", maintain_order=True), np.empty(0)
    if len(pairs):
        # The run's own model may have learnt the twins by heart, so a small one is fitted without them.
        others = fitted.join(pairs, CONTENT, "anti", maintain_order="left")
        if len(others) < FEWEST_ROWS or others["label"].n_unique() < 2:
            raise UserError(f"{len(pairs):,} test rows have a twin in training, and too few others to compare with.")
        others = others.sample(min(len(others), FITTING_ROWS), seed=0)
        scale = Preprocessing.fit(others, variables, "rank").apply
        small = HistGradientBoostingClassifier(max_iter=50, max_depth=3, early_stopping=False)
        small.fit(scale(others), others["label"].to_numpy())
        chance = (small.predict_proba(scale(pairs)) * (pairs["label"].to_numpy()[:, None] == small.classes_)).sum(1)
    found = pairs.select("id", twin=" id", agree=pl.col("label") == pl.col(" label"))
    return found.with_columns(chance=pl.Series(chance, dtype=pl.Float64))


def duplicate_records(folds: Folds, variables: Sequence[Variable]) -> Finding:
    """Two crashes can have equal inputs. They then agree in their outcomes by chance, and copies always do."""
    twins = pl.concat([_twins(tested, fitted, variables) for tested, fitted in folds])
    rows, agree, chance = sum(len(t) for t, _ in folds), int(twins["agree"].sum()), twins["chance"].to_numpy()
    expected, error = float(chance.sum()), math.sqrt((chance * (1 - chance)).sum())
    evidence = {"test_rows": rows, "with_a_twin_in_training": len(twins), "same_outcome": agree, "by_chance": expected}
    if twins.is_empty():
        inputs = contents(folds[0][1][[variable.name for variable in variables]])
        if (inputs.unique_counts() > RARE).mean() > 0.5:  # type: ignore[operator]
            raise UserError("the inputs are too coarse: many crashes have the same, so a copy would not show.")
        return Finding("clear", "No. No test row has the rare inputs of a training row.", [evidence])
    words = (
        f"A training row has the same rare inputs for {len(twins):,} of the {rows:,} test rows, and the same outcome "
        f"too for {agree:,}, where chance gives {expected:,.0f}."
    )
    if agree - expected <= max(SURE * error, MATERIAL * (len(twins) - expected)):
        return Finding("clear", f"Not that this test shows. {words}", [evidence])
    unlikeliest = twins.filter("agree").sort("chance", "id").head(5)
    evidence["such_as"] = listed([f"{ours} = {theirs}" for ours, theirs in unlikeliest["id", "twin"].rows()])  # type: ignore[assignment]
    return Finding("problem", f"Yes. {words} Remove the copies, or give them one --data.group.", [evidence])
