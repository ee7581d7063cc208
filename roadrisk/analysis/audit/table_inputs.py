"""The two usual ways to a severity figure that is too good: a leaking input, and SMOTE before the split."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from roadrisk.analysis.audit.findings import Finding, listed
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import Preprocessing, smote
from roadrisk.datamodules.tabular.records import Records, Variable
from roadrisk.datamodules.tabular.table import leaks

STRONGEST, FEWEST_ROWS = 5, 100
SMOTE_ROWS, TEST_SHARE, TREES = 5000, 0.2, 50
INFLATED = 0.05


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
    return Finding(
        "info", f"Too much. {answer} This run did not do that. Do not compare it with such figures.", evidence
    )
