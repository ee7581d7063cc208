"""The checks of a table run: what training and test have in common, leaking inputs, and SMOTE before the split."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from roadrisk.analysis.audit.audited import Audited, repeats
from roadrisk.analysis.audit.findings import Finding, listed, once
from roadrisk.analysis.audit.performance import by_slice
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import Preprocessing, smote
from roadrisk.datamodules.tabular.records import Records, Variable
from roadrisk.datamodules.tabular.table import leaks
from roadrisk.datamodules.tabular.table.identity import contents

# For each fold, the rows that were tested, and those that were trained or validated on.
Folds = Sequence[tuple[pl.DataFrame, pl.DataFrame]]
RARE = 3  # Inputs that more training rows have describe a kind of crash, and not one.
FITTING_ROWS, FEWEST_TO_FIT = 20_000, 20
SURE, MATERIAL = 3, 0.2  # Standard errors, and the share of the twins that must be copies.
CONTENT = " content"  # No variable's name starts with a space.

STRONGEST, FEWEST_ROWS = 5, 100
SMOTE_ROWS, TEST_SHARE, TREES = 5000, 0.2, 50
INFLATED = 0.05

CONDITION = re.compile(
    r"weather|(?<![a-z])light|surface|road.?(type|class)|trafficway|^road$|"
    r"(accident|crash|collision).?type|manner|frontal|^front.impact|point.of.impact",
    re.IGNORECASE,
)
ROWS_SCORED_AGAIN = 500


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
        if len(others) < FEWEST_TO_FIT or others["label"].n_unique() < 2:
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


def leaking_inputs(records: Records, variables: Sequence[Variable]) -> Finding:
    classes = {f"class {name}": [label] for label, name in enumerate(records.classes)}
    names = [variable.name for variable in variables]
    found = leaks.examine(records.rows, names, records.rows["label"].to_numpy(), classes, list(records.classes))
    names.sort(key=lambda name: (not found[name].evidence, -found[name].auc))
    leaking = [name for name in names if found[name].evidence]
    evidence = [
        {"input": name, "auc_alone": found[name].auc} | ({"why": found[name].evidence} if leaking else {})
        for name in names[: len(leaking) + STRONGEST]
    ]
    if leaking:
        answer = f"Yes: {listed(leaking)}. Unless that is known before the outcome is, train again without it."
        return Finding("problem", answer, evidence)
    if len(records.rows) < FEWEST_ROWS:
        raise UserError(f"{len(records.rows)} rows are too few to tell a leak from chance.")
    answer = (
        f"None of the {len(names)} does, alone, in a pair or in a sum. The strongest is {names[0]}, with an AUC of "
        f"{found[names[0]].auc:.2f}. A weaker one may still have been recorded after the outcome: only its meaning "
        "can tell."
    )
    return Finding("clear", answer, evidence)


def _forest(x: np.ndarray, label: np.ndarray, test_x: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    p = RandomForestClassifier(TREES, random_state=0, n_jobs=-1).fit(x, label).predict_proba(test_x)
    return {
        "accuracy": float(accuracy_score(truth, p.argmax(axis=1))),
        "macro_f1": float(f1_score(truth, p.argmax(axis=1), average="macro")),
        "auc": float(np.mean([roc_auc_score(truth == index, column) for index, column in enumerate(p.T)])),
    }


def smote_first(records: Records, variables: Sequence[Variable]) -> Finding:
    """One random forest, with SMOTE on each side of the split. The same rows are drawn whatever their order."""
    rng, crashes = np.random.default_rng(0), records.rows["group"].unique().sort()
    place = records.rows["group"].replace_strict(crashes, pl.Series(rng.permutation(len(crashes)) / len(crashes)))
    share = min(1, SMOTE_ROWS / len(place))
    rows, tested = records.rows.filter(place < share), (place.filter(place < share) < share * TEST_SHARE).to_numpy()
    label, kinds = rows["label"].to_numpy().astype(int), [variable.categories is not None for variable in variables]
    if min(np.bincount(label[side], minlength=len(records.classes)).min() for side in (tested, ~tested)) < 2:
        raise UserError(f"a class has too few rows among {len(rows):,} to be on both sides of a split.")
    x = Preprocessing.fit(rows.filter(~tested), variables, "range").apply(rows)
    honest = _forest(*smote(x[~tested], label[~tested], kinds, 0), x[tested], label[tested])
    x, label = smote(x, label, kinds, 0)
    drawn = rng.permutation(len(x)) < TEST_SHARE * len(x)
    leaky = _forest(x[~drawn], label[~drawn], x[drawn], label[drawn])
    evidence = [
        {"smote": "after the split, on training rows", "test_rows": int(tested.sum())} | honest,
        {"smote": "before the split", "test_rows": int(drawn.sum())} | leaky,
    ]
    answer = (
        f"On {len(rows):,} of these rows, a random forest would report accuracy {leaky['accuracy']:.3f} and AUC "
        f"{leaky['auc']:.3f}, where it really has {honest['accuracy']:.3f} and {honest['auc']:.3f}."
    )
    if leaky["auc"] - honest["auc"] < INFLATED:
        return Finding("clear", f"Much the same. {answer}", evidence)
    advice = "This run did not do that. Do not compare it with such figures."
    return Finding("info", f"Too much. {answer} {advice}", evidence)


class TableChecks:
    def __init__(self, run: Audited) -> None:
        self.run, self.records, self.folds = run, once(self._records), once(self._folds)

    def _records(self) -> Records:
        module, stored = self.run.modules()[0], self.run.model.table
        records = self.run.reading(lambda: self.run.source().read_like(module.inputs.schema))
        module.inputs.check(self.run.source(), records)
        now = records.rows.select("id", "group", label=pl.Series(records.classes).gather(records.rows["label"]))
        if changed := len(stored.join(now, now.columns, "anti")):
            raise UserError(f"the data has changed: {changed:,} of the {len(stored):,} test rows are not as they were.")
        return records

    def variables(self) -> list[Variable]:
        """Those that any fold's model reads."""
        used = {column.name for module in self.run.modules() for column in module.inputs.preprocessing.columns}
        return [variable for variable in self.records().variables if variable.name in used]

    def _rows_of(self, stored: pl.DataFrame) -> pl.DataFrame:
        return stored.select("id").join(self.records().rows, "id", maintain_order="left")

    def _folds(self) -> Folds:
        records, folds = self.records(), []
        for fold, module in enumerate(self.run.modules(), 1):
            tested = self._rows_of(self.run.model.table.filter(fold=fold))
            fitted = records.rows.filter(module.inputs.fitted_on(module.seen, self.run.source(), records))
            folds.append((tested, fitted.join(tested, "id", "anti", maintain_order="left")))
        return folds

    def repeat(self) -> Finding:
        table, gaps = self.run.model.table, []
        drawn = table.sample(min(len(table), ROWS_SCORED_AGAIN), seed=0)
        for fold, module in enumerate(self.run.modules(), 1):
            if len(stored := drawn.filter(fold=fold)):
                with module.threads():
                    p = module.score(module.inputs.preprocessing.apply(self._rows_of(stored)))
                gaps.append(abs(p - stored[[f"p_{name}" for name in module.inputs.classes]].to_numpy()).max(axis=1))
        return repeats(pl.Series(np.concatenate(gaps)), "rows")

    def slices(self) -> Finding:
        variables = self.records().variables
        usual = [v.name for v in variables if CONDITION.search(v.name) or CONDITION.search(v.title)]
        conditions = self._rows_of(self.run.model.table)[list(dict.fromkeys(["year", *(v.name for v in variables)]))]
        return by_slice(self.run.model, self.run.chosen(conditions, [*usual, "year"]), "Name an input with --by.")

    def checks(self) -> dict[str, Callable[[], Finding]]:
        return {
            "repeat": self.repeat,
            "shared_crashes": lambda: shared_crashes(self.folds(), named=self.records().knows_crashes),
            "duplicate_records": lambda: duplicate_records(self.folds(), self.records().variables),
            "leaking_inputs": lambda: leaking_inputs(self.records(), self.variables()),
            "smote": lambda: smote_first(self.records(), self.variables()),
            "slices": self.slices,
        }
